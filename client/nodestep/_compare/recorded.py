"""A dump or a log as either side of a comparison."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from nodestep._compare.sides import Difference, Outputs, Side
from nodestep._inputs.samples import Sample
from nodestep._model import Array, Model, TensorInfo
from nodestep._recordings.input_mistakes import explain_input
from nodestep._recordings.recording import Digest, Recording, digest
from nodestep_proto.errors import UsageError
from nodestep_proto.support.rounding import differing


class Recorded(Side):
    def __init__(self, model: Model, recording: Recording) -> None:
        self.name, self.notes, self.model = recording.name, recording.notes, model
        kernels = recording.kernels or ["(firmware)"] * len(model.nodes)
        pairs = zip(model.nodes, kernels, strict=True)
        self.nodes = [replace(node, kernel=kernel, problem="") for node, kernel in pairs]
        self.is_another_model = recording.is_of_another_file
        self.recording = recording
        if recording.start is not None:
            self.start = recording.start
            self.notes = (*self.start.notes(), *self.notes)
        self._current = recording.passes[0]
        self._tensors = self._current.tensors
        self.own_inputs = self._current.inputs

    def samples(self) -> Iterator[Sample]:
        """One for each recorded pass, which is the current pass until the next is asked for."""
        for recorded in self.recording.passes:
            self._current = recorded
            yield Sample(recorded.name, list(recorded.inputs).copy)

    @property
    def carries(self) -> bool:
        return self._current.carries

    def begin(self, inputs: Sequence[Array], *, carry: bool = False) -> None:
        if carry and not self.carries:
            self._tensors = {}  # It recorded no pass that began with this state.
            return
        self._tensors = self._current.tensors
        for index, (given, own) in enumerate(zip(inputs, self._current.inputs, strict=True)):
            if count := int(differing(given, own).sum()):
                explained = explain_input(self.model.inputs[index], [given], own)
                why = f" (there, {explained.cause.description})" if explained else ""
                raise UsageError(
                    f"{self.name} was made from other inputs: {count:,} of the {own.size:,} values "
                    f"of input {index} differ{why}. Give no inputs, and its own are used"
                )

    def advance(self, first: int, expected: Sequence[Outputs]) -> Difference | None:
        for node, outputs in enumerate(expected, first):
            pairs = list(zip(self.model.nodes[node].outputs, outputs, strict=True))
            found = [self._held(tensor, wanted) for tensor, wanted in pairs]
            if any(a is None or a is not b for a, b in zip(found, outputs, strict=True)):
                return Difference(node, found)
        return None

    def compute(self, first: int, end: int) -> list[Outputs]:
        return [list(map(self._whole, node.outputs)) for node in self.model.nodes[first:end]]

    def trace(self) -> list[Outputs]:
        return self.compute(0, len(self.nodes))

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        self.begin(inputs)
        held = [self._current.outputs.get(t.index, self._whole(t)) for t in self.model.outputs]
        outputs = [each for each in held if each is not None]
        if len(outputs) != len(self.model.outputs):
            raise UsageError(f"{self.name} lacks an output of the graph")
        return outputs

    def _whole(self, tensor: TensorInfo) -> Array | None:
        held = self._tensors.get(tensor.index)
        return None if isinstance(held, Digest) else held

    def _held(self, tensor: TensorInfo, wanted: Array | None) -> Array | Digest | None:
        """`wanted` itself, if the recording has that value or its digest."""
        held = self._tensors.get(tensor.index)
        if held is None or wanted is None:
            return held
        crc32 = held.crc32 if isinstance(held, Digest) else digest(held)
        return wanted if crc32 == digest(wanted) else held
