"""A formula gives a node's true result, and how far from it a sound kernel may be."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nodestep_server.model.graph import Array, Node, Tensor

EPSILON = 2.0**-23
"""The spacing of float32 values, as a share of their size."""
TIE = 0.001
"""In steps. Covers kernels that scale in float32, and multipliers cut to 31 bits."""
ROUNDS_TWICE = 0.25 + TIE
"""In steps. The most that rounding before a right shift, as well as in it, moves a result."""

Number = Array | float


@dataclass(frozen=True)
class Result:
    """One output, in real numbers. A NaN in `value` or `error` leaves that element undefined."""

    value: Array
    error: Number | None = None
    """How far arithmetic may move each element before it is stored. None if nothing is computed."""
    steps: Number = ROUNDS_TWICE
    """The same, for the fixed-point arithmetic that leads to a quantized output."""
    clamp: tuple[float, float] = (-math.inf, math.inf)
    alternatives: Sequence[Array] = ()
    """Other values that are as right, where the operator chooses between two at a tie."""


@dataclass(frozen=True)
class Call:
    """One execution of a node."""

    node: Node
    stored: Sequence[Array | None]
    """Its inputs as they are stored, weights included."""
    state: dict[Tensor, Result] = field(default_factory=dict)
    """What earlier passes left. A formula updates it."""
    observed: Sequence[Array] = ()
    """The outputs of the side that is judged, for a formula that feeds its outputs back."""
    may_quantize: bool = False
    """Whether that side may quantize the float input of a node whose weights are int8."""

    @property
    def attrs(self) -> dict[str, Any]:
        return self.node.attrs

    @property
    def output(self) -> Tensor:
        return self.node.outputs[0]

    def has(self, index: int) -> bool:
        return index < len(self.stored) and self.stored[index] is not None

    def tensor(self, index: int) -> Tensor:
        if (tensor := self.node.inputs[index]) is None:
            raise NotImplementedError(f"input {index} is left out")
        return tensor

    def raw(self, index: int) -> Array:
        if (value := self.stored[index]) is None:
            raise NotImplementedError(f"input {index} has no value")
        return value

    def wide(self, index: int) -> Array:
        """Floats as float64, and any other type as it is."""
        value = self.raw(index)
        return value.astype(np.float64) if value.dtype.kind == "f" else value

    def real(self, index: int) -> Array:
        """As `wide`, but quantized values become the real numbers that they stand for."""
        tensor = self.tensor(index)
        return dequantize(tensor, self.raw(index)) if is_quantized(tensor) else self.wide(index)

    def integers(self, index: int) -> list[int]:
        return [int(each) for each in self.raw(index).ravel()]


Formula = Callable[[Call], Result | list[Result]]
"""Raises NotImplementedError for a form of the operator that it does not cover."""

FORMULAS: dict[tuple[str, str], Formula] = {}


def formula(model_format: str, ops: str) -> Callable[[Formula], Formula]:
    def register(function: Formula) -> Formula:
        FORMULAS.update({(model_format, op): function for op in ops.split()})
        return function

    return register


def is_quantized(tensor: Tensor) -> bool:
    """Kernels take wider integers as they are, whatever scale the file gives them."""
    return bool(tensor.quantization) and tensor.dtype.kind in "iu" and tensor.dtype.itemsize <= 2


def encoding(tensor: Tensor) -> tuple[Array, Array]:
    """Scales and zero points, shaped to broadcast against the tensor."""
    given = tensor.quantization
    if given is None:
        return np.ones(()), np.zeros(())
    axes = range(len(tensor.shape) if given.per_channel else 0)
    shape = [-1 if axis == given.axis else 1 for axis in axes]
    return given.scales.astype(np.float64).reshape(shape), given.zero_points.reshape(shape)


def scale_of(tensor: Tensor) -> float:
    return float(encoding(tensor)[0])


def dequantize(tensor: Tensor, stored: Array) -> Array:
    scales, zero_points = encoding(tensor)
    return np.asarray((stored.astype(np.float64) - zero_points) * scales)
