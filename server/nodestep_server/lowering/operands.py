"""What a lowering demands of a node's operands. Each function raises Unsupported, saying why."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from nodestep_server.lowering.binding import Unsupported
from nodestep_server.model.graph import Node, Tensor, value_at_load
from nodestep_server.model.relabelling import encodings_differ

_KERNEL_SUFFIXES = {"float32": "f32", "int8": "s8", "int16": "s16"}

INTEGERS = "bool int8 uint8 int16 uint16 int32 uint32 int64"
"""The types of ns_is_integer."""
NUMBERS = f"float32 {INTEGERS}"


def required_inputs(node: Node, count: int, optional: int = 0) -> list[Tensor]:
    """The first `count` inputs. Up to `optional` more may follow: get those with Node.input."""
    if not count <= len(node.inputs) <= count + optional:
        expected = f"{count} to {count + optional}" if optional else f"{count}"
        raise Unsupported(f"expected {expected} inputs, found {len(node.inputs)}")
    present = [tensor for tensor in node.inputs[:count] if tensor is not None]
    if len(present) < count:
        raise Unsupported(f"input {node.inputs.index(None)} is required, but is left out")
    return present


def only_output(node: Node) -> Tensor:
    if len(node.outputs) != 1:
        raise Unsupported(f"expected 1 output, found {len(node.outputs)}")
    return node.outputs[0]


def kernel_suffix(*tensors: Tensor) -> str:
    """Names the type that these tensors share, as kernel names do: "f32", "s8" or "s16"."""
    return _KERNEL_SUFFIXES[shared_type(" ".join(_KERNEL_SUFFIXES), *tensors)]


def mapped_operands(node: Node, types: str) -> tuple[Tensor, Tensor]:
    """The only input and the only output, which have one shape and one of these types."""
    (x,) = required_inputs(node, 1)
    output = only_output(node)
    shared_type(types, x, output)
    expect_output_shape(output, x.shape)
    return x, output


def shared_type(allowed: str, *tensors: Tensor) -> str:
    """The type that these tensors all have, which must be among the words of `allowed`."""
    names = [tensor.dtype.name for tensor in tensors]
    if len(set(names)) > 1 or names[0] not in allowed.split():
        expected = " or ".join(allowed.split())
        subject = f"operands that are all {expected}" if len(names) > 1 else expected
        raise Unsupported(f"expected {subject}, found {', '.join(names)}")
    return names[0]


def axis_of(tensor: Tensor, axis: int) -> int:
    """A negative axis counts from the end."""
    rank = len(tensor.shape)
    if not -rank <= axis < rank:
        raise Unsupported(f"{tensor} has no axis {axis}")
    return axis % rank


def expect_elements(tensor: Tensor) -> None:
    if not tensor.size:
        raise Unsupported(f"expected at least one element, found {tensor}")


def expect_filled(tensor: Tensor, rank: int, role: str) -> None:
    if len(tensor.shape) != rank or not tensor.size:
        raise Unsupported(f"expected {role} with {rank} dimensions, none empty, found {tensor}")


def expect_state(tensor: Tensor, size: int) -> None:
    if not tensor.is_state or tensor.size != size:
        raise Unsupported(f"expected {tensor.name!r} to be a variable of {size} elements")


def expect_output_shape(output: Tensor, shape: Sequence[int]) -> None:
    if output.shape != tuple(shape):
        raise Unsupported(f"expected an output of shape {list(shape)}, found {list(output.shape)}")


def constant_integers(tensor: Tensor, role: str) -> list[int]:
    if (values := value_at_load(tensor)) is None or tensor.dtype.kind != "i":
        raise Unsupported(f"{role} must be an integer constant, which {tensor.name!r} is not")
    return [int(value) for value in values.flat]


def constant_integer(tensor: Tensor, role: str) -> int:
    values = constant_integers(tensor, role)
    if len(values) != 1:
        raise Unsupported(f"{role} must be one number, found {values}")
    return values[0]


def scale_and_zero_point(tensor: Tensor) -> tuple[float, int]:
    """Of an integer tensor that has one of each."""
    if tensor.quantization is None or tensor.dtype.kind not in "iu":
        raise Unsupported(f"{tensor.name!r} is {tensor.dtype.name} but has no quantization")
    if tensor.quantization.per_channel:
        raise Unsupported(f"{tensor.name!r} has per-channel quantization; expected one scale")
    scale = float(tensor.quantization.scales[0])
    zero_point = int(tensor.quantization.zero_points[0])
    if not 0 < scale < math.inf:
        raise Unsupported(f"{tensor.name!r} has the scale {scale:g}; expected a positive number")
    limits = np.iinfo(tensor.dtype)
    if not limits.min <= zero_point <= limits.max:
        raise Unsupported(f"{tensor.name!r} has the zero point {zero_point}, outside its type")
    return scale, zero_point


def symmetric_scale(tensor: Tensor) -> float:
    scale, zero_point = scale_and_zero_point(tensor)
    if zero_point:
        raise Unsupported(f"{tensor.name!r} has the zero point {zero_point}; expected 0")
    return scale


def expect_encoding(output: Tensor, steps: int, zero_point: int) -> None:
    """For operators whose output always has a scale of 1 / `steps`."""
    scale, found = scale_and_zero_point(output)
    if found != zero_point or not math.isclose(scale, 1 / steps, rel_tol=1e-3):
        raise Unsupported(
            f"expected an output with scale 1/{steps} and zero point {zero_point}, "
            f"found {scale:g} and {found}"
        )


def expect_same_encoding(source: Tensor, output: Tensor) -> None:
    """For operators that pass stored values on, which must then mean the same."""
    if source.dtype != output.dtype:
        raise Unsupported(f"the input is {source.dtype.name} but the output {output.dtype.name}")
    if source.dtype.kind not in "iu" or source.quantization is None or output.quantization is None:
        return
    scale, zero_point = scale_and_zero_point(source)
    output_scale, output_zero_point = scale_and_zero_point(output)
    if encodings_differ(source, output):
        raise Unsupported(
            f"it cannot change quantization, but the input has scale {scale:g} and zero point "
            f"{zero_point}, and the output {output_scale:g} and {output_zero_point}"
        )
