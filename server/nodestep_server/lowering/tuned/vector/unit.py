"""What packing needs to know of a vector unit, and what all its tuners share."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nodestep_server.lowering.binding import Binding, Params, Prepared
from nodestep_server.lowering.tuning import Machine
from nodestep_server.lowering.window import WindowAxis
from nodestep_server.model.graph import Array, Node, Tensor

CACHE_LINE = 64
MOST_BYTES = 1 << 30
"""Of packed weights or scratch. A node that would need more keeps its reference kernel."""


@dataclass(frozen=True)
class VectorUnit:
    """Mirrors runtime_c/kernels/tuned/<isa>/instructions.h, whose checks refuse a mismatch."""

    isa: str
    lanes: int
    operand_bytes: int
    """Of an int8 input or weight, in the form in which the unit multiplies it."""
    block_bytes: int
    """How much of a thread's second-level cache a block of inputs may take."""

    @property
    def vector_bytes(self) -> int:
        return 4 * self.lanes


def same_operands(unit: VectorUnit, node: Node, binding: Binding, machine: Machine) -> Binding:
    kernel = str(binding.kernel).replace("reference", unit.isa)
    return replace(binding, kernel=kernel, alignment=CACHE_LINE)


def fields_of(binding: Binding) -> Mapping[str, Any]:
    assert isinstance(binding.params, Params)
    return binding.params.fields


def window_of(fields: Mapping[str, Any]) -> tuple[WindowAxis, WindowAxis]:
    return WindowAxis(**fields["window"]["height"]), WindowAxis(**fields["window"]["width"])


def tensor_at(binding: Binding, index: int) -> Tensor:
    operand = binding.inputs[index]
    assert isinstance(operand, Tensor)
    return operand


def known_value(operand: Tensor | Prepared | None) -> Array | None:
    """A constant's value. None if it is not one, or if it would turn padding's zeros into NaNs."""
    if operand is None or (isinstance(operand, Tensor) and operand.is_state):
        return None
    value = operand.data
    if value is None or (value.dtype.kind == "f" and not np.isfinite(value).all()):
        return None
    return value if isinstance(operand, Prepared) else value.reshape(operand.shape)
