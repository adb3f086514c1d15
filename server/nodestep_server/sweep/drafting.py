"""What a generator of nodes is made of: the choices that vary, and a draft of one node."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nodestep_server.lowering.binding import Unsupported
from nodestep_server.model.graph import Array, Node, Quantization, Tensor

_MOST_ACTIVATIONS = 4096
_MOST_WEIGHTS = 16384
_INT8_SCALE = 0.1
"""With this an output reaches past the limits of every fused activation."""


@dataclass(frozen=True)
class Choice:
    name: str
    values: Sequence[Any]
    """The simplest first."""
    usual: Sequence[Any] = ()
    """Those that are drawn most often, since kernels have special paths for them."""
    is_ordered: bool = True
    twin: str = ""
    """An earlier choice that this one often equals, as a width does a height."""


def optional(name: str, *values: Any) -> Choice:
    """A choice that has its first value in most nodes."""
    return Choice(name, values, values[:1])


def both_axes(height: str, width: str, values: Sequence[int], *usual: int) -> list[Choice]:
    return [Choice(height, values, usual), Choice(width, values, usual, twin=height)]


def zero_point(name: str) -> Choice:
    return Choice(f"{name}_zero_point", (0, 3, -128, 127))


SIZES = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 64, 65)
"""On each side of the widths of vectors and of unrolled loops."""
FEW = SIZES[:11]
LENGTHS = (*SIZES, 127, 128, 257, 600, 1025)
"""Long enough to overflow a narrow accumulator."""

TYPE = Choice("type", ("int8", "float32", "int16"), ("int8",), is_ordered=False)
BATCH = optional("batch", 1, 2, 3)
ACTIVATION = Choice("activation", ("NONE", "RELU", "RELU6", "RELU_N1_TO_1"), ("NONE",))


class Draft:
    """One case on its way to a node. `draft["stride_h"]` is the value that the case has."""

    def __init__(self, op: str, values: Mapping[str, Any], random: np.random.Generator) -> None:
        self.op, self.random, self._values = op, random, values
        self.dtype = np.dtype(values.get("type", "float32"))
        self.is_float = self.dtype.kind == "f"
        self.scale = _INT8_SCALE / 256 if self.dtype == np.int16 else _INT8_SCALE
        """One at which a tensor's real values span about -13 to 13."""

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def tensor(
        self, name: str, shape: Sequence[int], scale: float | None = None, zero: int | None = None
    ) -> Tensor:
        """An input or an output. Its zero point is the choice that is named after it."""
        if math.prod(shape) > _MOST_ACTIVATIONS or min(shape, default=1) < 1:
            raise Unsupported("a tensor is empty or too large")
        if self.is_float:
            return Tensor(name, tuple(shape), self.dtype)
        if zero is None:
            zero = self[f"{name}_zero_point"] if self.dtype == np.int8 else 0
        return Tensor(name, tuple(shape), self.dtype, quantization([scale or self.scale], zero))

    def like(self, other: Tensor, name: str, shape: Sequence[int]) -> Tensor:
        """A tensor that is quantized as `other` is."""
        tensor = self.tensor(name, shape, zero=0)
        tensor.quantization = other.quantization
        return tensor

    def levels(self, shape: Sequence[int], low: int, high: int) -> Array:
        if math.prod(shape) > _MOST_WEIGHTS:
            raise Unsupported("the weights are too large")
        return self.random.integers(low, high, shape, endpoint=True)

    def fill(self, tensor: Tensor) -> Tensor:
        """Makes it a constant, of random values."""
        if self.is_float:
            tensor.data = self.random.uniform(-4, 4, tensor.shape).astype(self.dtype)
        else:
            limits = np.iinfo(self.dtype)
            tensor.data = self.levels(tensor.shape, limits.min, limits.max).astype(self.dtype)
        return tensor

    def node(self, inputs: Sequence[Tensor | None], output: Tensor, **options: Any) -> Node:
        if "activation" in self._values:
            options["fused_activation_function"] = self["activation"]
        return Node("", self.op, list(inputs), [output], options)


def quantization(scales: Sequence[float] | Array, zero: int = 0, axis: int = 0) -> Quantization:
    return Quantization(np.asarray(scales, np.float32), np.full(len(scales), zero, np.int64), axis)


def constant(name: str, data: Array, quantized: Quantization | None = None) -> Tensor:
    return Tensor(name, data.shape, data.dtype, quantized, data)


@dataclass(frozen=True)
class Generator:
    format: str
    choices: Sequence[Choice]
    build: Callable[[Draft], Node]
    """May raise Unsupported, for choices that do not go together."""
    corners: Sequence[Mapping[str, Any]]
    """Values that break kernels together, and that random draws would seldom combine."""


GENERATORS: dict[str, Generator] = {}
_Build = Callable[[Draft], Node]


def _generates(
    model_format: str, ops: str, *choices: Choice, corners: Sequence[Mapping[str, Any]] = ()
) -> Callable[[_Build], _Build]:
    if model_format == "tflite":
        choices = (TYPE, *choices)
        corners = [{TYPE.name: dtype, **corner} for corner in corners for dtype in TYPE.values]

    def register(build: _Build) -> _Build:
        generator = Generator(model_format, choices, build, corners)
        GENERATORS.update(dict.fromkeys(ops.split(), generator))
        return build

    return register


generates = functools.partial(_generates, "tflite")
generates_onnx = functools.partial(_generates, "onnx")
