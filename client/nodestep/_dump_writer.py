"""Writes one pass to an .npz file. docs/internals/formats.md specifies it."""

from __future__ import annotations

import json
import os
import zipfile
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import asdict
from typing import Any

import numpy as np

from nodestep._file_kinds import DUMP
from nodestep._model import Array
from nodestep._reports.summary import details_as_json
from nodestep._rpc.diagnosing import diagnosing
from nodestep._rpc.remote_session import RemoteSession
from nodestep_proto.errors import UsageError
from nodestep_proto.support.files import replacing

FORMAT_VERSION = 2
METADATA_KEY = "nodestep"


def write_dump(path: str | os.PathLike[str], remote: RemoteSession) -> None:
    """Traces the current pass, holding one node's outputs at a time."""
    inputs, state = remote.get_inputs(), _starting_state(remote)
    metadata = _metadata(remote, state)
    with replacing(path, DUMP) as file, zipfile.ZipFile(file, "w") as archive:

        def add(key: str, array: Array) -> None:
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)

        add(METADATA_KEY, np.array(json.dumps(metadata).encode()))
        for index, array in inputs.items():
            add(f"input:{index}", array)
        for index, array in enumerate(state.values()):
            add(f"state:{index}", array)
        # An engine's last nodes must be read from the same run as their inputs.
        with diagnosing(remote) if remote.model.engine else nullcontext():
            for node, outputs in remote.trace({}):
                for index, array in enumerate(outputs):
                    add(f"{node.index}:{index}", array)
        for index, array in enumerate(remote.run({})):
            add(f"output:{index}", array)


def _starting_state(remote: RemoteSession) -> dict[int, Array]:
    try:
        return remote.get_state(at_start=True) if remote.model.has_state else {}
    except UsageError as error:
        raise UsageError(f"a dump holds the state that its pass began with, but {error}") from error


def _metadata(remote: RemoteSession, state: Mapping[int, Array]) -> dict[str, Any]:
    replaced, details = remote.replaced(), details_as_json(remote.model)
    for node, described in zip(remote.model.nodes, details["nodes"], strict=True):
        described["traits"] = asdict(node.traits)
    return {
        # Readers of version 1 would misjudge a pass with either, and can read any other.
        "format_version": FORMAT_VERSION if state or replaced else 1,
        **details,
        "target": {"name": remote.target.name, "facts": dict(remote.target.facts)},
        "replaced": replaced,
        "is_first_state": not state or _is_first(remote, state),
    }


def _is_first(remote: RemoteSession, state: Mapping[int, Array]) -> bool:
    first = remote.first_state()
    return all(first[index].tobytes() == array.tobytes() for index, array in state.items())
