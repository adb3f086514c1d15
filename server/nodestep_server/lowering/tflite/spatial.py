"""Operators that pad, resize or rearrange images."""

from __future__ import annotations

import numpy as np

from nodestep_server.c_runtime import lib
from nodestep_server.lowering.binding import Binding, Params, Prepared, Unsupported, lowers
from nodestep_server.lowering.fixed_point import round_half_away
from nodestep_server.lowering.movement import bind_pad, bind_view
from nodestep_server.lowering.operands import (
    constant_integers,
    expect_elements,
    expect_filled,
    expect_output_shape,
    required_inputs,
    scale_and_zero_point,
    shared_type,
)
from nodestep_server.lowering.resize import bind_resize_linear, bind_resize_nearest
from nodestep_server.lowering.tflite.movement import moved_to
from nodestep_server.lowering.walk import View
from nodestep_server.model.graph import Array, Node, Tensor


def _zero_of(x: Tensor, output: Tensor) -> Prepared:
    encoded = output if output.quantization else x
    is_quantized = encoded.quantization is not None and x.dtype.kind in "iu"
    return Prepared(np.full(1, scale_and_zero_point(encoded)[1] if is_quantized else 0, x.dtype))


def _margins(tensor: Tensor, axes: int) -> tuple[list[int], list[int]]:
    """The amounts before and after each axis."""
    amounts = constant_integers(tensor, "the padding")
    if len(amounts) != 2 * axes or min(amounts, default=0) < 0:
        raise Unsupported(f"expected {axes} pairs of amounts, none negative, found {amounts}")
    return amounts[::2], amounts[1::2]


@lowers("tflite", "PAD", "PADV2", "MIRROR_PAD")
def lower_pad(node: Node) -> Binding:
    x, amounts = required_inputs(node, 2, optional=1)
    value = node.input(2)
    output = moved_to(node, x, value or x)
    before, after = _margins(amounts, len(x.shape))
    expect_output_shape(output, [sum(sizes) for sizes in zip(before, x.shape, after, strict=True)])
    if node.op != "MIRROR_PAD":
        return bind_pad(x, output, before, "constant", value or _zero_of(x, output))
    if node.attrs["mode"] not in ("REFLECT", "SYMMETRIC"):
        raise Unsupported(f"the mode is {node.attrs['mode']}; expected REFLECT or SYMMETRIC")
    return bind_pad(x, output, before, node.attrs["mode"].lower())


@lowers("tflite", "RESIZE_BILINEAR", types="float32 int8 int16")
@lowers("tflite", "RESIZE_NEAREST_NEIGHBOR")
def lower_resize(node: Node) -> Binding:
    x, size = required_inputs(node, 2)
    output = moved_to(node, x)
    expect_filled(x, 4, "an input")
    expect_filled(output, 4, "an output")
    expect_output_shape(output, (x.shape[0], *constant_integers(size, "the size"), x.shape[3]))
    sizes = [(x.shape[axis], output.shape[axis]) for axis in (1, 2)]
    if node.op == "RESIZE_NEAREST_NEIGHBOR":
        rows, columns = (_nearest_positions(node, *each) for each in sizes)
        return bind_resize_nearest(x, output, 1, rows, columns)
    if node.attrs["align_corners"] and node.attrs["half_pixel_centers"]:
        raise Unsupported("align_corners and half_pixel_centers are both set")
    is_float = shared_type("float32 int8 int16", x) == "float32"
    positions = _real_positions if is_float else _fixed_positions
    rows, columns = (positions(node, *each) for each in sizes)
    return bind_resize_linear(x, output, 1, rows, columns, blends_edges=is_float)


def _spans(node: Node, before: int, after: int) -> tuple[int, int]:
    """The lengths in the input and the output that correspond."""
    return (before - 1, after - 1) if node.attrs["align_corners"] and after > 1 else (before, after)


def _scaled_centres(node: Node, before: int, after: int) -> Array:
    source, target = _spans(node, before, after)
    centres = np.arange(after, dtype=np.float32) + np.float32(node.attrs["half_pixel_centers"] / 2)
    return centres * (np.float32(source) / np.float32(target))


def _nearest_positions(node: Node, before: int, after: int) -> Array:
    centres = _scaled_centres(node, before, after)
    return round_half_away(centres) if node.attrs["align_corners"] else np.floor(centres)


def _real_positions(node: Node, before: int, after: int) -> Array:
    return _scaled_centres(node, before, after) - np.float32(node.attrs["half_pixel_centers"] / 2)


def _fixed_positions(node: Node, before: int, after: int) -> Array:
    """TFLite Micro rounds the step itself to 1024ths, so these drift from the real positions."""
    one: int = 1 << lib.NS_RESIZE_FRACTION_BITS
    source, target = _spans(node, before, after)
    step = (one * source + target // 2) // target
    first = step // 2 - one // 2 if node.attrs["half_pixel_centers"] else 0
    return (first + step * np.arange(after)) / one


@lowers("tflite", "SPACE_TO_DEPTH", "DEPTH_TO_SPACE")
def lower_depth(node: Node) -> Binding:
    (x,) = required_inputs(node, 1)
    output = moved_to(node, x)
    expect_filled(x, 4, "an input")
    batches, height, width, depth = x.shape
    block = node.attrs["block_size"]
    to_depth = node.op == "SPACE_TO_DEPTH"
    if block < 1 or (height % block or width % block if to_depth else depth % block**2):
        raise Unsupported(f"the input {x} does not consist of blocks of {block} by {block}")
    if to_depth:
        rows, columns = height // block, width // block
        expect_output_shape(output, (batches, rows, columns, depth * block**2))
        blocks = View.of((batches, rows, block, columns, block, depth))
    else:
        expect_output_shape(output, (batches, height * block, width * block, depth // block**2))
        blocks = View.of((batches, height, width, block, block, depth // block**2))
    return bind_view(x, output, blocks.with_axes((0, 1, 3, 2, 4, 5)))


@lowers("tflite", "SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND", note="One or two spatial axes.")
def lower_batch(node: Node) -> Binding:
    x, block_input, amounts = required_inputs(node, 3)
    output = moved_to(node, x)
    image, batched = (x, output) if node.op == "SPACE_TO_BATCH_ND" else (output, x)
    expect_elements(image)
    block = constant_integers(block_input, "the block's shape")
    if len(block) not in (1, 2) or len(image.shape) != len(block) + 2 or min(block) < 1:
        raise Unsupported(f"blocks of {block} do not suit the image {image}")
    before, after = _margins(amounts, len(block))
    batches, *sizes, channels = image.shape
    padded = np.add(sizes, before) + after
    counts = (padded // block).tolist()
    if (padded % block).any() or batched.shape != (batches * np.prod(block), *counts, channels):
        raise Unsupported(f"{batched} is not {image} padded and cut into blocks of {block}")

    # With one spatial axis, the image is one pixel wide.
    fields = {"batches": batches, "channels": channels}
    fields["height"], fields["width"] = [*sizes, 1][:2]
    fields["block_height"], fields["block_width"] = [*block, 1][:2]
    fields["rows"], fields["columns"] = [*counts, 1][:2]
    fields["top"], fields["left"] = [*before, 0][:2]
    params = Params("ns_space_batch_params", fields)
    if image is x:
        return Binding("reference/space_to_batch", [x, _zero_of(x, output)], params)
    return Binding("reference/batch_to_space", [x], params)
