"""Operators that pick elements of any type by position."""

from __future__ import annotations

from nodestep_server.lowering.binding import Binding, Unsupported, lowers
from nodestep_server.lowering.movement import bind_gather, bind_gather_nd, bind_slice
from nodestep_server.lowering.operands import (
    axis_of,
    constant_integers,
    expect_output_shape,
    required_inputs,
    shared_type,
)
from nodestep_server.lowering.tflite.movement import moved_to
from nodestep_server.model.graph import Node, Tensor

_INDEX_NOTE = "An index out of range fails the node."


def _expect_part(x: Tensor, part: Tensor, start: Tensor) -> None:
    shared_type("int32 int64", start)
    if not x.shape or start.shape != (len(x.shape),):
        raise Unsupported(f"expected a position for each axis of {x}, found {start}")
    if len(part.shape) != len(x.shape) or any(map(int.__gt__, part.shape, x.shape)):
        raise Unsupported(f"{part} does not fit in {x}")


@lowers("tflite", "SLICE", note="The start may be computed.")
def lower_slice(node: Node) -> Binding:
    x, start, sizes_input = required_inputs(node, 3)
    output = moved_to(node, x)
    _expect_part(x, output, start)
    sizes = constant_integers(sizes_input, "the sizes")
    if not start.is_constant:
        expect_output_shape(output, [*map(_or_else, sizes, output.shape)])
        return Binding("reference/dynamic_slice", [x, start])
    starts = constant_integers(start, "the start")
    expect_output_shape(output, [*map(_or_else, sizes, map(int.__sub__, x.shape, starts))])
    ranges = [range(first, first + size) for first, size in zip(starts, output.shape, strict=True)]
    return bind_slice(x, output, ranges)


def _or_else(size: int, rest: int) -> int:
    return rest if size == -1 else size


@lowers("tflite", "DYNAMIC_UPDATE_SLICE")
def lower_update_slice(node: Node) -> Binding:
    x, update, start = required_inputs(node, 3)
    expect_output_shape(moved_to(node, x, update), x.shape)
    _expect_part(x, update, start)
    return Binding("reference/update_slice", [x, start, update])


@lowers("tflite", "STRIDED_SLICE")
def lower_strided_slice(node: Node) -> Binding:
    x, *bounds = required_inputs(node, 4)
    begins, ends, strides = (constant_integers(each, "each bound and stride") for each in bounds)
    if not len(begins) == len(ends) == len(strides) or 0 in strides:
        raise Unsupported(f"{begins}, {ends} and {strides} are not the bounds of a slice")

    def has(mask: str, entry: int) -> bool:
        return bool(node.attrs[f"{mask}_mask"] >> entry & 1)

    entries = [i for i in range(len(begins)) if has("ellipsis", i) or not has("new_axis", i)]
    ellipses = [i for i in entries if has("ellipsis", i)]
    unnamed = len(x.shape) - len(entries) + len(ellipses)
    if unnamed < 0 or len(ellipses) > 1:
        raise Unsupported(f"its slice names more axes than {x} has")
    ranges: list[range] = []
    for i in entries:
        if i in ellipses:
            ranges += map(range, x.shape[len(ranges) :][:unnamed])
            continue
        size = x.shape[len(ranges)]
        begin = None if has("begin", i) else begins[i]
        end = ends[i]
        if node.attrs["offset"]:
            end += slice(begin, None, strides[i]).indices(size)[0]
        if has("shrink_axis", i):
            first = (begin or 0) + (size if (begin or 0) < 0 else 0)
            ranges.append(range(first, first + 1))
        else:
            ranges.append(range(size)[begin : None if has("end", i) else end : strides[i]])
    ranges += map(range, x.shape[len(ranges) :])
    return bind_slice(x, moved_to(node, x), ranges)


@lowers("tflite", "REVERSE_V2")
def lower_reverse(node: Node) -> Binding:
    x, axes_input = required_inputs(node, 2)
    axes = {axis_of(x, axis) for axis in constant_integers(axes_input, "the axes")}
    output = moved_to(node, x)
    expect_output_shape(output, x.shape)
    ranges = [range(size)[:: -1 if axis in axes else 1] for axis, size in enumerate(x.shape)]
    return bind_slice(x, output, ranges)


@lowers("tflite", "GATHER", note=_INDEX_NOTE)
def lower_gather(node: Node) -> Binding:
    x, indices = required_inputs(node, 2)
    batch_axes = node.attrs["batch_dims"]
    batch_axes += len(indices.shape) if batch_axes < 0 else 0
    return bind_gather(x, indices, moved_to(node, x), node.attrs["axis"], False, batch_axes)


@lowers("tflite", "EMBEDDING_LOOKUP", note=_INDEX_NOTE)
def lower_embedding_lookup(node: Node) -> Binding:
    indices, table = required_inputs(node, 2)
    return bind_gather(table, indices, moved_to(node, table), axis=0, from_end=False)


@lowers("tflite", "GATHER_ND", note=_INDEX_NOTE)
def lower_gather_nd(node: Node) -> Binding:
    x, indices = required_inputs(node, 2)
    shared_type("int16 int32 int64", indices)
    return bind_gather_nd(x, indices, moved_to(node, x), from_end=False)
