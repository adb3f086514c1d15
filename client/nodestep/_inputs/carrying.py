"""State that a model hands from one frame to the next through its outputs and inputs."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence

import numpy as np

from nodestep._model import Array, Model, TensorInfo
from nodestep._reports.tensor_names import find_port
from nodestep._rpc.events import notice
from nodestep_proto.errors import UsageError
from nodestep_proto.names import Names


class Carry:
    """Which outputs become which inputs of the next frame. There may be none."""

    def __init__(self, model: Model, pairs: Iterable[tuple[int | str, int | str]] = ()) -> None:
        self._model = model
        self.sources: dict[int, int] = {}
        """The output that each carried input comes from."""
        for output_key, input_key in pairs:
            output, index = (
                find_port(model, "output", output_key),
                find_port(model, "input", input_key),
            )
            if index in self.sources:
                raise UsageError(f"two outputs are carried to input {model.inputs[index].name!r}")
            _require_alike(model.outputs[output], model.inputs[index])
            self.sources[index] = output
        self.fed_model = fed = copy.copy(model)
        """The model as a data set sees it, without the carried inputs."""
        fed.inputs = tuple(each for k, each in enumerate(model.inputs) if k not in self.sources)
        fed.input_names = Names("input", [each.name for each in fed.inputs])

    def __bool__(self) -> bool:
        return bool(self.sources)

    @property
    def converts(self) -> bool:
        """Whether an output has another scale than the input that it is carried to."""
        inputs, outputs = self._model.inputs, self._model.outputs
        return any(
            inputs[k].quantization != outputs[o].quantization for k, o in self.sources.items()
        )

    def inputs(self, frame: Sequence[Array], before: Sequence[Array] | None) -> list[Array]:
        """All the inputs of a frame. `before` is the last frame's outputs, or None at the start."""
        given, inputs = iter(frame), []
        for index, tensor in enumerate(self._model.inputs):
            if index not in self.sources:
                inputs.append(next(given))
            elif before is None:
                inputs.append(_stored(tensor, np.zeros(tensor.shape)))
            else:
                source, value = self._model.outputs[k := self.sources[index]], before[k]
                if source.quantization and source.quantization != tensor.quantization:
                    value = _stored(tensor, source.quantization.dequantize(value))
                inputs.append(value)
        return inputs


def _require_alike(source: TensorInfo, tensor: TensorInfo) -> None:
    if str(source) != str(tensor) or bool(source.quantization) != bool(tensor.quantization):
        raise UsageError(
            f"output {source.name!r} ({source}) cannot be carried to input {tensor.name!r} "
            f"({tensor}): they need the same shape and type, and a scale on both or neither"
        )
    if source.quantization != tensor.quantization:
        notice(f"output {source.name!r} is converted to the scale of input {tensor.name!r}")


def _stored(tensor: TensorInfo, real: Array) -> Array:
    if tensor.quantization:
        return tensor.quantization.quantize(real, tensor.dtype)
    return real.astype(tensor.dtype)
