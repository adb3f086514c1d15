"""Reads what ONNX gives as an attribute in one opset, and as a constant input in another."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from nodestep_server.lowering.binding import Unsupported
from nodestep_server.lowering.operands import axis_of
from nodestep_server.model.graph import Node, Tensor


def setting(node: Node, name: str, index: int) -> list[Any] | None:
    """The attribute `name`, or else the values of input `index`. None if both are left out."""
    if name in node.attrs:
        return list(np.ravel(node.attrs[name]).tolist())
    tensor = node.input(index)
    if tensor is None:
        return None
    if tensor.data is None:
        raise Unsupported(f"its {name} must be constant, but {tensor.name!r} is computed in a run")
    return list(tensor.data.ravel().tolist())


def scalar_setting(node: Node, name: str, index: int, default: Any) -> Any:
    values = setting(node, name, index)
    if values is not None and len(values) != 1:
        raise Unsupported(f"expected one value for its {name}, found {len(values)}")
    return values[0] if values else default


def distinct_axes(tensor: Tensor, axes: Iterable[int]) -> list[int]:
    found = [axis_of(tensor, axis) for axis in axes]
    if len(set(found)) != len(found):
        raise Unsupported(f"its axes {found} name one axis twice")
    return found


def choice(node: Node, name: str, allowed: Iterable[str], default: str = "") -> str:
    value, choices = node.attrs.get(name, default), list(allowed)
    if value not in choices:
        raise Unsupported(f"its {name} is {value!r}; expected {' or '.join(choices)}")
    return str(value)


def expect_floats(tensor: Tensor | None, shape: tuple[int, ...], role: str) -> None:
    """For an optional input too."""
    if tensor and (tensor.dtype != np.float32 or tensor.shape != shape):
        raise Unsupported(f"expected {role} of float32{list(shape)}, found {tensor}")
