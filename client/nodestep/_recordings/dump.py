"""Every tensor of one pass in an .npz file. docs/internals/formats.md specifies it."""

from __future__ import annotations

import json
import os
import zipfile
from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np

from nodestep._file_kinds import DUMP
from nodestep._model import Array
from nodestep._recordings.diagnosing import diagnosing
from nodestep._reports.cells import node_as_json, tensor_as_json
from nodestep._session import Session
from nodestep_proto.support.files import replacing

FORMAT_VERSION = 1
METADATA_KEY = "nodestep"


def write_dump(path: str | os.PathLike[str], session: Session, inputs: Sequence[Array]) -> None:
    """Traces the current pass, whose inputs these are, holding one node's outputs at a time."""
    model = session.model
    metadata = {
        "format_version": FORMAT_VERSION,
        "model": {"name": model.name, "format": model.format, "digest": model.digest},
        "target": {"name": session.target.name, "facts": dict(session.target.facts)},
        "nodes": [node_as_json(node) for node in model.nodes],
        "tensors": [tensor_as_json(tensor) for tensor in model.tensors],
    }
    with replacing(path, DUMP) as file, zipfile.ZipFile(file, "w") as archive:

        def add(key: str, array: Array) -> None:
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)

        add(METADATA_KEY, np.array(json.dumps(metadata).encode()))
        for index, array in enumerate(inputs):
            add(f"input:{index}", array)
        # An engine's last nodes must be read from the same run as their inputs.
        with diagnosing(session) if model.engine else nullcontext():
            for node, outputs in session.trace():
                for index, array in enumerate(outputs):
                    add(f"{node.index}:{index}", array)
        for index, array in enumerate(session.run()):
            add(f"output:{index}", array)
