"""A saved pass as the other side."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nodestep._compare.rules import differing
from nodestep._compare.sides import Other, Outputs
from nodestep._compare.structure import mismatch, require_correspondence
from nodestep._inputs.numpy_files import read_arrays
from nodestep._model import Array, Model, Quantization, TensorInfo
from nodestep._recordings.dump import FORMAT_VERSION, METADATA_KEY
from nodestep_proto.errors import UsageError
from nodestep_proto.tensors import describe


class Recording(Other):
    def __init__(
        self,
        model: Model,
        name: str,
        arrays: Mapping[str | None, Array],
        encodings: Mapping[int, Quantization | None] | None = None,
    ) -> None:
        """`arrays` has a dump's keys. `encodings` has their quantization, by our tensors."""
        self.name, self.notes = name, ()
        self._model, self._arrays, self._encodings = model, arrays, encodings or {}
        self._unused = {key for key in arrays if key != METADATA_KEY}
        inputs = [self._take(f"input:{k}", each) for k, each in enumerate(model.inputs)]
        self._nodes: list[Outputs] = [
            [self._take(f"{node.index}:{k}", each) for k, each in enumerate(node.outputs)]
            for node in model.nodes
        ]
        self._outputs = [self._take(f"output:{k}", each) for k, each in enumerate(model.outputs)]
        for tensor, value in zip(model.outputs, self._outputs, strict=True):
            if tensor.producer is not None and value is not None:
                pairs = zip(
                    model.nodes[tensor.producer].outputs, self._nodes[tensor.producer], strict=True
                )
                self._nodes[tensor.producer] = [
                    value if each == tensor and held is None else held for each, held in pairs
                ]
        if self._unused:
            raise mismatch(
                model, name, f"nothing here matches its key {min(map(str, self._unused))!r}"
            )
        self.own_inputs = [each for each in inputs if each is not None]
        if len(self.own_inputs) != len(inputs):
            raise UsageError(f"{name} lacks an input, so what it was run on is unknown")

    def trace(self, inputs: Sequence[Array], *, carry: bool = False) -> list[Outputs]:
        assert not carry, "a recording has one pass"
        self._require_own(inputs)
        return self._nodes

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        self._require_own(inputs)
        outputs = [each for each in self._outputs if each is not None]
        if len(outputs) != len(self._outputs):
            raise UsageError(f"{self.name} lacks an output of the graph")
        return outputs

    def _require_own(self, inputs: Sequence[Array]) -> None:
        for index, (given, own) in enumerate(zip(inputs, self.own_inputs or (), strict=True)):
            if count := int(differing(given, own).sum()):
                raise UsageError(
                    f"{self.name} was made from other inputs: {count:,} of the {own.size:,} values "
                    f"of input {index} differ. Give no inputs, and its own are used"
                )

    def _take(self, key: str, tensor: TensorInfo) -> Array | None:
        if key not in self._arrays:
            return None
        self._unused.discard(key)
        array = self._arrays[key]
        if (held := describe(array.dtype, array.shape)) != str(tensor):
            raise mismatch(self._model, self.name, f"its {key!r} is {held}, not {tensor}")
        theirs, ours = self._encodings.get(tensor.index, tensor.quantization), tensor.quantization
        if theirs == ours:
            return np.asarray(array, tensor.dtype)
        if not theirs or not ours or len(ours.scales) > 1 or tensor.dtype.kind not in "iu":
            raise mismatch(self._model, self.name, f"its {key!r} is quantized in another way")
        self.notes = (
            f"{self.name} has other scales, so its tensors were converted to this model's.",
        )
        limits = np.iinfo(tensor.dtype)
        stored = np.rint(theirs.dequantize(array) / ours.scales[0]) + ours.zero_points[0]
        return np.asarray(np.clip(stored, limits.min, limits.max), tensor.dtype)


def read_dump(model: Model, path: Path) -> Recording:
    arrays = read_arrays(path)
    if not any(key and key.startswith("input:") for key in arrays) and METADATA_KEY not in arrays:
        raise UsageError(f"{path} is not a dump: `nodestep run --dump FILE.npz` writes one")
    if METADATA_KEY not in arrays:
        return Recording(model, path.name, arrays)
    try:
        metadata = json.loads(arrays[METADATA_KEY].item())
        if metadata["format_version"] > FORMAT_VERSION:
            raise UsageError(f"{path} is a dump in a later format: upgrade nodestep")
        require_correspondence(model, metadata, path.name)
        encodings = _encodings(model, metadata)
        source, digest = metadata["model"]["name"], metadata["model"]["digest"]
    except (ValueError, TypeError, LookupError, RecursionError) as error:
        raise UsageError(f"the description in the dump {path} is damaged: {error!r}") from error
    recording = Recording(model, path.name, arrays, encodings)
    if digest != model.digest:
        note = f"{path.name} is of another file, {source}: a node whose weights differ is wrong."
        recording.notes = (note, *recording.notes)
    return recording


def _encodings(model: Model, metadata: Any) -> dict[int, Quantization | None]:
    encodings: dict[int, Quantization | None] = {}
    for node, theirs in zip(model.nodes, metadata["nodes"], strict=True):
        ours = [each for each in (*node.inputs, *node.outputs) if each]
        indices = [each for each in (*theirs["inputs"], *theirs["outputs"]) if each is not None]
        for tensor, index in zip(ours, indices, strict=True):
            given = metadata["tensors"][index]["quantization"]
            encodings[tensor.index] = given and Quantization(
                tuple(map(float, given["scales"])),
                tuple(map(int, given["zero_points"])),
                int(given["axis"]),
            )
    return encodings
