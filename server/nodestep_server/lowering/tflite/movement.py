"""Operators that reshape, join, cut or create tensors of any type."""

from __future__ import annotations

import numpy as np

from nodestep_server.lowering.binding import Binding, Params, Prepared, Unsupported, lowers
from nodestep_server.lowering.movement import (
    bind_broadcast,
    bind_concat,
    bind_reshape,
    bind_split,
    bind_tile,
    bind_transpose,
)
from nodestep_server.lowering.operands import (
    axis_of,
    constant_integer,
    constant_integers,
    expect_output_shape,
    expect_same_encoding,
    only_output,
    required_inputs,
    scale_and_zero_point,
    shared_type,
)
from nodestep_server.lowering.tflite import LITERT_NOTE
from nodestep_server.lowering.tflite.activation import expect_no_activation
from nodestep_server.lowering.walk import View, along_axis
from nodestep_server.model.graph import Node, Tensor, value_at_load

_RANGE_TYPES = "float32 int32 int64"


def moved_to(node: Node, *sources: Tensor) -> Tensor:
    """The node's output, which takes the stored values of these tensors."""
    output = only_output(node)
    for source in sources:
        expect_movable(source, output)
    return output


def expect_movable(source: Tensor, output: Tensor) -> None:
    """As in TFLite, stored values pass on whatever the output's scale. The importer notes that."""
    if source.dtype != output.dtype:
        raise Unsupported(f"the input is {source.dtype.name} but the output {output.dtype.name}")
    if source.dtype.kind in "iu" and source.quantization and output.quantization:
        scale_and_zero_point(source)
        scale_and_zero_point(output)


@lowers("tflite", "RESHAPE", note="A shape that depends on the data is taken from the file.")
def lower_reshape(node: Node) -> Binding:
    (x,) = required_inputs(node, 1, optional=1)
    output = moved_to(node, x)
    binding = bind_reshape(x, output)
    _check_requested_shape(node, output)
    return binding


def _check_requested_shape(node: Node, output: Tensor) -> None:
    shape_input = node.input(1)
    if shape_input is None or len(shape_input.shape) != 1:
        requested = node.attrs["new_shape"]
    elif shape_input.is_constant:
        requested = constant_integers(shape_input, "the new shape")
    else:
        # Converters compute it from the batch size. The file's own shapes settle that.
        return
    # Old converters wrote no shape at all, or [0] for a scalar.
    if not requested or (requested == [0] and not output.shape):
        return
    if len(requested) != len(output.shape) or any(
        wanted not in (-1, size) for wanted, size in zip(requested, output.shape, strict=True)
    ):
        raise Unsupported(f"it asks for the shape {requested}, but its output is {output}")


@lowers("tflite", "SQUEEZE", "EXPAND_DIMS")
def lower_unit_axes(node: Node) -> Binding:
    (x,) = required_inputs(node, 1, optional=1)
    output = moved_to(node, x)
    if [size for size in x.shape if size != 1] != [size for size in output.shape if size != 1]:
        raise Unsupported(f"{x} and {output} differ in more than axes of size 1")
    return bind_reshape(x, output)


@lowers("tflite", "TRANSPOSE")
def lower_transpose(node: Node) -> Binding:
    x, order = required_inputs(node, 2)
    return bind_transpose(x, moved_to(node, x), constant_integers(order, "the permutation"))


@lowers("tflite", "CONCATENATION", "PACK")
def lower_join(node: Node) -> Binding:
    pieces = required_inputs(node, max(len(node.inputs), 1))
    if node.op == "CONCATENATION":
        expect_no_activation(node)
        for piece in pieces if only_output(node).dtype.itemsize == 1 else ():
            expect_same_encoding(piece, only_output(node))
    return bind_concat(pieces, moved_to(node, *pieces), node.attrs["axis"])


def _bind_cut(node: Node, x: Tensor, axis: int, pieces: int) -> Binding:
    if pieces != len(node.outputs) or not pieces:
        raise Unsupported(f"it asks for {pieces} pieces, but has {len(node.outputs)} outputs")
    for output in node.outputs:
        expect_movable(x, output)
    return bind_split(x, node.outputs, axis)


@lowers("tflite", "SPLIT")
def lower_split(node: Node) -> Binding:
    axis, x = required_inputs(node, 2)
    if len({output.shape for output in node.outputs}) > 1:
        raise Unsupported("its outputs differ in shape; expected equal parts")
    return _bind_cut(node, x, constant_integer(axis, "the axis"), node.attrs["num_splits"])


@lowers("tflite", "SPLIT_V")
def lower_split_v(node: Node) -> Binding:
    x, sizes_input, axis_input = required_inputs(node, 3)
    axis = axis_of(x, constant_integer(axis_input, "the axis"))
    sizes = constant_integers(sizes_input, "the sizes")
    binding = _bind_cut(node, x, axis, len(sizes))
    for size, output in zip(sizes, node.outputs, strict=True):
        if size != -1:
            expect_output_shape(output, (*x.shape[:axis], size, *x.shape[axis + 1 :]))
    return binding


@lowers("tflite", "UNPACK")
def lower_unpack(node: Node) -> Binding:
    (x,) = required_inputs(node, 1)
    return _bind_cut(node, x, node.attrs["axis"], node.attrs["num"])


@lowers("tflite", "BROADCAST_TO", "FILL")
def lower_broadcast(node: Node) -> Binding:
    x, shape = required_inputs(node, 2)[:: -1 if node.op == "FILL" else 1]
    output = moved_to(node, x)
    expect_output_shape(output, constant_integers(shape, "the shape"))
    return bind_broadcast(x, output)


@lowers("tflite", "TILE", note=LITERT_NOTE)
def lower_tile(node: Node) -> Binding:
    x, repeats = required_inputs(node, 2)
    return bind_tile(x, moved_to(node, x), constant_integers(repeats, "the repeats"))


@lowers("tflite", "ZEROS_LIKE", note="As in TFLite Micro, it stores 0 whatever the zero point.")
def lower_zeros_like(node: Node) -> Binding:
    (x,) = required_inputs(node, 1)
    output = only_output(node)
    expect_output_shape(output, x.shape)
    params = Params("ns_strided_params", {"walk": View.of(()).broadcast_to(x.shape).walk()})
    return Binding("reference/strided_copy", [Prepared(np.zeros(1, output.dtype))], params)


@lowers("tflite", "SHAPE")
@lowers("tflite", "RANK", note=LITERT_NOTE)
def lower_shape(node: Node) -> Binding:
    (x,) = required_inputs(node, 1)
    output = only_output(node)
    shared_type("int32 int64", output)
    value = np.array(x.shape if node.op == "SHAPE" else len(x.shape), output.dtype)
    expect_output_shape(output, value.shape)
    return Binding("reference/copy", [Prepared(value)])


@lowers("tflite", "RANGE", types=_RANGE_TYPES, note=f"{LITERT_NOTE} Its bounds are known at load.")
def lower_range(node: Node) -> Binding:
    bounds, output = required_inputs(node, 3), only_output(node)
    shared_type(_RANGE_TYPES, *bounds, output)
    values = list(map(value_at_load, bounds))
    known = [each.reshape(()) for each in values if each is not None and each.size == 1]
    if len(known) != len(bounds):
        raise Unsupported("expected three numbers that follow from constants and shapes")
    start, limit, step = known
    with np.errstate(all="ignore"):
        if output.shape != (np.ceil((limit - start) / step),):
            raise Unsupported(f"steps of {step} from {start} to {limit} do not give {output}")
    # LiteRT adds the step again and again, which in floats is not the same as multiplying it.
    terms = np.full(output.shape, step)
    terms[:1] = start
    return Binding("reference/copy", [Prepared(np.cumsum(terms, dtype=output.dtype))])


@lowers("tflite", "ONE_HOT", note=f"{LITERT_NOTE} It copies stored values, whatever their scale.")
def lower_one_hot(node: Node) -> Binding:
    indices, depth, on, off = required_inputs(node, 4)
    output = only_output(node)
    shared_type(output.dtype.name, on, off)
    shared_type("int32 int64", indices)
    if on.size != 1 or off.size != 1:
        raise Unsupported(f"expected one value for on and one for off, found {on} and {off}")
    axis, size = axis_of(output, node.attrs["axis"]), constant_integer(depth, "the depth")
    expect_output_shape(output, (*indices.shape[:axis], size, *indices.shape[axis:]))
    params = Params("ns_along_axis", along_axis(output.shape, axis))
    return Binding("reference/one_hot", [indices, on, off], params)


@lowers("tflite", "DENSIFY", note="Done at load, so it does nothing. TFLite Micro lacks it.")
def lower_densify(node: Node) -> Binding:
    if not only_output(node).is_constant:
        raise Unsupported("expected a sparse weight of the output's type and shape")
    return Binding(None)
