"""TFLite's SAME and VALID padding."""

from __future__ import annotations

from nodestep_server.lowering.binding import Unsupported
from nodestep_server.lowering.operands import expect_output_shape
from nodestep_server.lowering.window import WindowAxis, window_fields
from nodestep_server.model.graph import Node, Tensor


def padded_window(
    node: Node, x: Tensor, output: Tensor, size: tuple[int, int], channels: int
) -> dict[str, dict[str, int]]:
    """The node's ns_window, once the output is known to have the shape that it implies."""
    batches, height, width, _ = x.shape
    rows, output_height = padded_axis(node, "h", size[0], height)
    columns, output_width = padded_axis(node, "w", size[1], width)
    expect_output_shape(output, (batches, output_height, output_width, channels))
    return window_fields(rows, columns)


def transposed_window(
    node: Node, x: Tensor, output: Tensor, size: tuple[int, int]
) -> dict[str, dict[str, int]]:
    """The window of the convolution that would take the output to the input."""
    rows, height = padded_axis(node, "h", size[0], output.shape[1])
    columns, width = padded_axis(node, "w", size[1], output.shape[2])
    if x.shape[:3] != (output.shape[0], height, width):
        raise Unsupported(f"its window and strides do not take the input {x} to {output}")
    return window_fields(rows, columns)


def padded_axis(node: Node, letter: str, size: int, input_size: int) -> tuple[WindowAxis, int]:
    dilation = node.attrs.get(f"dilation_{letter}_factor", 1)
    axis = WindowAxis(size, node.attrs[f"stride_{letter}"], dilation)
    padding = node.attrs["padding"]
    if padding == "SAME":
        return axis.padded_to_same(input_size)
    if padding == "VALID":
        return axis, axis.unpadded_output_size(input_size)
    raise Unsupported(f"the padding is {padding}; expected SAME or VALID")
