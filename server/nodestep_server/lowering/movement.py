"""Binds operators that move elements of any type, whatever the model's format."""

from __future__ import annotations

import math
from collections.abc import Sequence

from nodestep_server.c_runtime import lib
from nodestep_server.lowering.binding import Binding, Params, Prepared, Unsupported
from nodestep_server.lowering.operands import (
    INTEGERS,
    axis_of,
    expect_output_shape,
    shared_type,
)
from nodestep_server.lowering.walk import View, along_axis
from nodestep_server.model.graph import Tensor


def _expect_size(output: Tensor, shape: Sequence[int]) -> None:
    """The caller may add or drop axes of size 1, or regroup them."""
    if output.size != math.prod(shape):
        expect_output_shape(output, shape)


def bind_reshape(x: Tensor, output: Tensor) -> Binding:
    shared_type(x.dtype.name, x, output)
    if x.size != output.size:
        raise Unsupported(f"the input {x} and the output {output} differ in size")
    if x.data is not None:
        # An alias cannot point into the image, and state changes under it.
        return Binding("reference/copy", [x])
    return Binding(None, alias_of=x)


def bind_view(x: Tensor, output: Tensor, view: View) -> Binding:
    shared_type(x.dtype.name, x, output)
    _expect_size(output, view.shape)
    params = Params("ns_strided_params", {"start": view.start, "walk": view.walk()})
    return Binding("reference/strided_copy", [x], params)


def bind_transpose(x: Tensor, output: Tensor, permutation: Sequence[int]) -> Binding:
    axes = [axis_of(x, axis) for axis in permutation]
    if sorted(axes) != list(range(len(x.shape))):
        raise Unsupported(f"{list(permutation)} is not an order of the axes of {x}")
    view = View.of(x.shape).with_axes(axes)
    expect_output_shape(output, view.shape)
    return bind_view(x, output, view)


def bind_slice(x: Tensor, output: Tensor, ranges: Sequence[range]) -> Binding:
    """`ranges` has the positions to take along each axis."""
    for axis, (taken, size) in enumerate(zip(ranges, x.shape, strict=True)):
        if taken and not (0 <= taken[0] < size and 0 <= taken[-1] < size):
            raise Unsupported(f"it takes {taken[0]} to {taken[-1]} along axis {axis} of {x}")
    return bind_view(x, output, View.of(x.shape).sliced(ranges))


def bind_broadcast(x: Tensor, output: Tensor) -> Binding:
    return bind_view(x, output, View.of(x.shape).broadcast_to(output.shape))


def bind_tile(x: Tensor, output: Tensor, repeats: Sequence[int]) -> Binding:
    if len(repeats) != len(x.shape) or min(repeats, default=0) < 0:
        raise Unsupported(f"expected a number of repeats for each axis of {x}, found {repeats}")
    pairs = list(zip(repeats, x.shape, strict=True))
    expect_output_shape(output, [count * size for count, size in pairs])
    # Each axis that repeats gets a new axis before it, along which the input is broadcast.
    source: list[int] = []
    tiled: list[int] = []
    for count, size in pairs:
        source += [size] if count == 1 else [1, size]
        tiled += [size] if count == 1 else [count, size]
    if len(tiled) > lib.NS_MAX_RANK:
        raise Unsupported(f"it repeats too many of the axes of {x}")
    return bind_view(x, output, View.of(source).broadcast_to(tiled))


def _pieces_params(whole: Tensor, pieces: Sequence[Tensor], axis: int) -> Params:
    """A piece without the axis is one element thick."""
    axis = axis_of(whole, axis)
    shared_type(whole.dtype.name, whole, *pieces)
    before, after = whole.shape[:axis], whole.shape[axis + 1 :]
    total = 0
    for piece in pieces:
        thickness = piece.shape[axis : axis + 1] if len(piece.shape) == len(whole.shape) else ()
        if piece.shape != before + thickness + after:
            raise Unsupported(f"{piece} is not a piece of {whole} along axis {axis}")
        total += math.prod(thickness)
    if total != whole.shape[axis]:
        raise Unsupported(f"the pieces add up to {total} along axis {axis} of {whole}")
    return Params("ns_split_params", {"axis": axis})


def bind_concat(inputs: Sequence[Tensor], output: Tensor, axis: int) -> Binding:
    return Binding("reference/concat", list(inputs), _pieces_params(output, inputs, axis))


def bind_split(x: Tensor, outputs: Sequence[Tensor], axis: int) -> Binding:
    return Binding("reference/split", [x], _pieces_params(x, outputs, axis))


def bind_pad(
    x: Tensor,
    output: Tensor,
    before: Sequence[int],
    mode: str = "constant",
    value: Tensor | Prepared | None = None,
) -> Binding:
    """`mode` names an ns_pad_mode. The output's shape implies the padding after each axis."""
    shared_type(x.dtype.name, x, output)
    if not x.shape:
        return bind_reshape(x, output)
    if not x.size and mode != "constant":
        raise Unsupported(f"the input {x} is empty, so it has nothing to pad with")
    if isinstance(value, Tensor) and (value.dtype != x.dtype or value.size != 1):
        raise Unsupported(f"expected one {x.dtype.name} to pad with, found {value}")
    fields = {"mode": getattr(lib, f"NS_PAD_{mode.upper()}"), "before": list(before)}
    return Binding("reference/pad", [x, value], Params("ns_pad_params", fields))


def bind_gather(
    x: Tensor,
    indices: Tensor,
    output: Tensor,
    axis: int,
    from_end: bool = True,
    batch_axes: int = 0,
) -> Binding:
    """`from_end` allows negative indices. The first `batch_axes` axes pair the two inputs."""
    shared_type(x.dtype.name, x, output)
    shared_type(INTEGERS, indices)
    axis = axis_of(x, axis)
    batches, picks = indices.shape[:batch_axes], indices.shape[batch_axes:]
    if not 0 <= batch_axes <= axis or batches != x.shape[:batch_axes]:
        raise Unsupported(f"{x} and {indices} do not share {batch_axes} axes before axis {axis}")
    expect_output_shape(output, x.shape[:axis] + picks + x.shape[axis + 1 :])
    fields = {
        "batches": math.prod(batches),
        "picks": math.prod(picks),
        "along": along_axis(x.shape[batch_axes:], axis - batch_axes),
        "from_end": from_end,
    }
    return Binding("reference/gather", [x, indices], Params("ns_gather_params", fields))


def bind_gather_elements(x: Tensor, indices: Tensor, output: Tensor, axis: int) -> Binding:
    shared_type(x.dtype.name, x, output)
    shared_type(INTEGERS, indices)
    axis = axis_of(x, axis)
    if len(indices.shape) != len(x.shape) or any(
        indices.shape[other] > size for other, size in enumerate(x.shape) if other != axis
    ):
        raise Unsupported(f"{indices} does not fit within {x} on the axes other than {axis}")
    expect_output_shape(output, indices.shape)
    params = Params("ns_gather_elements_params", {"axis": axis})
    return Binding("reference/gather_elements", [x, indices], params)


def slices_shape(x: Tensor, indices: Tensor, batch_axes: int = 0) -> tuple[int, ...]:
    """Of the slices of `x` that the rows of `indices` name, by the axes after the batch's."""
    if not indices.shape or not 1 <= indices.shape[-1] <= len(x.shape) - batch_axes:
        raise Unsupported(f"the rows of {indices} are not positions in {x}")
    if batch_axes < 0 or indices.shape[:-1][:batch_axes] != x.shape[:batch_axes]:
        raise Unsupported(f"{x} and {indices} do not share {batch_axes} leading axes")
    return indices.shape[:-1] + x.shape[batch_axes + indices.shape[-1] :]


def bind_gather_nd(
    x: Tensor, indices: Tensor, output: Tensor, from_end: bool = True, batch_axes: int = 0
) -> Binding:
    shared_type(x.dtype.name, x, output)
    shared_type(INTEGERS, indices)
    expect_output_shape(output, slices_shape(x, indices, batch_axes))
    params = Params("ns_gather_nd_params", {"batch_axes": batch_axes, "from_end": from_end})
    return Binding("reference/gather_nd", [x, indices], params)


def bind_scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, output: Tensor) -> Binding:
    shared_type(x.dtype.name, x, updates, output)
    shared_type(INTEGERS, indices)
    expect_output_shape(output, x.shape)
    if updates.shape != (shape := slices_shape(x, indices)):
        raise Unsupported(f"expected updates of shape {list(shape)}, found {updates}")
    return Binding("reference/scatter_nd", [x, indices, updates])
