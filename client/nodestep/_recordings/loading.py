"""`nodestep.load`: a dump on its own, with no model file and no target."""

from __future__ import annotations

import json
import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nodestep._dump_writer import FORMAT_VERSION, METADATA_KEY
from nodestep._inputs.numpy_files import read_arrays
from nodestep._inspection import Statistics
from nodestep._model import Array, Model, Node, TensorInfo
from nodestep._recordings.dump_model import model_of
from nodestep._recordings.pass_start import PassStart
from nodestep._recordings.structure import mismatch, require_correspondence
from nodestep._reports.tensor_names import (
    NodeKey,
    TensorKey,
    find_node_output,
    find_port,
    find_tensor,
)
from nodestep._session import Key, Session, statistics_of
from nodestep_proto.errors import UsageError
from nodestep_proto.tensors import describe


class Dump:
    """Made by `nodestep.load`. It is read like a session, and no tensor of it is ever stale."""

    def __init__(self, name: str, metadata: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
        self.name, self.metadata = name, metadata
        self.model = model = model_of(metadata, arrays)
        """For nodestep's own modules, as `metadata` and `tensors` are."""
        self.target_name: str = str(metadata["target"]["name"])
        self.nodes: tuple[Node, ...] = model.nodes
        self.inputs: tuple[TensorInfo, ...] = model.inputs
        self.outputs: tuple[TensorInfo, ...] = model.outputs
        self.states: tuple[TensorInfo, ...] = model.states
        self.replaced: tuple[TensorInfo, ...] = tuple(
            model.tensors[index] for index in metadata.get("replaced", ())
        )
        """The outputs of nodes that were replaced in the pass."""
        self.tensors: dict[int, Array] = {}
        groups = {"output": model.outputs, "input": model.inputs, "state": model.states}
        groups |= {str(node.index): node.outputs for node in model.nodes}
        for group, tensors in groups.items():
            for position, tensor in enumerate(tensors):
                if (array := arrays.get(key := f"{group}:{position}")) is None:
                    continue
                if (held := describe(array.dtype, array.shape)) != str(tensor):
                    raise UsageError(f"{name} is damaged: its {key!r} is {held}, not {tensor}")
                self.tensors[tensor.index] = array
        self._arrays = arrays

    def __repr__(self) -> str:
        return f"<nodestep.Dump of {self.model.name!r}, {len(self.nodes)} nodes>"

    def get_input(self, input: Key = 0) -> Array:
        return self.read(self.inputs[find_port(self.model, "input", input)])

    def get_output(self, output: Key = 0) -> Array:
        """As the pass left it, which a stray write or an engine's fusion can set apart from what
        its node gave."""
        index = find_port(self.model, "output", output)
        final = self._arrays.get(f"output:{index}")
        return self.read(self.outputs[index]) if final is None else final.copy()

    def get_node_output(self, node: NodeKey, output: int = 0) -> Array:
        return self.read(self._output(node, output))

    def get_node_statistics(self, node: NodeKey, output: int = 0) -> Statistics:
        return self.statistics(self._output(node, output))

    def find_tensor(self, tensor: TensorKey) -> TensorInfo:
        return find_tensor(self.model, tensor)

    def get_tensor(self, tensor: TensorKey) -> Array:
        """State is as the pass began."""
        return self.read(self.find_tensor(tensor))

    def get_statistics(self, tensor: TensorKey) -> Statistics:
        return self.statistics(self.find_tensor(tensor))

    def get_state(self) -> dict[str, Array]:
        """The state that the pass began with. Empty in a dump of version 1: the first state."""
        return dict(zip(self.model.state_names.keys, map(self.read, self.states), strict=True))

    def restore(self, session: Session) -> None:
        """Starts this pass in a session: its inputs, its state and its replacements."""
        start = self.start_for(session.model)
        _require_alike(session.model, self.name, session.inputs, self.inputs, "inputs")
        start.begin(session, [*map(self.read, self.inputs)])

    def read(self, tensor: TensorInfo) -> Array:
        if tensor.index not in self.tensors:
            why = ": a dump holds no weights" if tensor.kind == "weight" else ""
            raise UsageError(f"{self.name} has no value for {tensor.name!r}{why}")
        return self.tensors[tensor.index].copy()

    def statistics(self, tensor: TensorInfo) -> Statistics:
        return statistics_of(tensor, self.read(tensor))

    def start_for(self, model: Model) -> PassStart:
        """For nodestep's own modules. The model may be another file with the same graph."""
        state: list[Array] = []
        if self.states and not self.metadata.get("is_first_state"):
            _require_alike(model, self.name, model.states, self.states, "state")
            state = [*map(self.read, self.states)]
        replaced = {
            (node.index, output): self.read(tensor)
            for node in self.nodes
            for output, tensor in enumerate(node.outputs)
            if tensor in self.replaced
        }
        if replaced:
            require_correspondence(model, self.metadata, self.name)
            ours = tuple(model.nodes[node].outputs[output] for node, output in replaced)
            theirs = tuple(self.nodes[node].outputs[output] for node, output in replaced)
            _require_alike(model, self.name, ours, theirs, "replaced tensors")
        return PassStart(self.name, state, replaced)

    def _output(self, node: NodeKey, output: int) -> TensorInfo:
        found, output = find_node_output(self.model, node, output)
        return found.outputs[output]


def _require_alike(
    model: Model, name: str, ours: tuple[TensorInfo, ...], theirs: tuple[TensorInfo, ...], what: str
) -> None:
    # An input that a dump of 0.1.0 does not identify has no scale there.
    if list(map(str, ours)) != list(map(str, theirs)) or any(
        their.quantization not in (None, our.quantization)
        for our, their in zip(ours, theirs, strict=True)
    ):
        raise mismatch(model, name, f"they differ in the shapes, types or scales of their {what}")


def is_dump(path: str | os.PathLike[str]) -> bool:
    """Whether it is a file that nodestep wrote as a dump, and so describes its model."""
    if not os.path.isfile(path):  # Looking into a pipe would use it up.
        return False
    try:
        with zipfile.ZipFile(path) as archive:
            return f"{METADATA_KEY}.npy" in archive.namelist()
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile):
        return False


def load(path: str | os.PathLike[str]) -> Dump:
    """Reads what `Session.dump` or `nodestep run --dump` wrote."""
    path = Path(path)
    arrays = {str(key): array for key, array in read_arrays(path).items()}
    if METADATA_KEY not in arrays:
        raise UsageError(
            f"{path} does not describe its model, as a dump from `nodestep run --dump` does. To "
            f"use its tensors, give the model: nodestep compare MODEL --against {path}"
        )
    return dump_of(path, arrays)


def dump_of(path: Path, arrays: Mapping[str, Array]) -> Dump:
    try:
        metadata = json.loads(arrays[METADATA_KEY].item())
        if metadata["format_version"] > FORMAT_VERSION:
            raise UsageError(f"{path} is a dump in a later format: upgrade nodestep")
        return Dump(path.name, metadata, arrays)
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        raise UsageError(f"the description in the dump {path} is damaged: {error!r}") from error
