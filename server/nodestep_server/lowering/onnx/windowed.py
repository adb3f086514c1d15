"""Convolution and pooling."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from nodestep_server.c_runtime import lib
from nodestep_server.lowering.binding import Binding, Params, Unsupported
from nodestep_server.lowering.onnx.operands import choice, expect_floats
from nodestep_server.lowering.onnx.registry import FLOAT, lowers_onnx
from nodestep_server.lowering.operands import expect_elements, expect_filled, required_inputs
from nodestep_server.lowering.window import MAX_REACH, WindowAxis, window_fields
from nodestep_server.model.graph import Node, Tensor

_LIMITS = "one or two spatial axes"


@lowers_onnx("Conv", types=FLOAT, note=_LIMITS)
def lower_conv(node: Node) -> Binding:
    x, weights = required_inputs(node, 2, optional=1)
    params = conv_params(node, x, weights)
    expect_floats(node.input(2), node.outputs[0].shape[1:2], "a bias")
    return Binding(
        "reference/conv_nchw_f32",
        [x, weights, node.input(2)],
        params,
        scratch_bytes=4 * lib.NS_CONV_NCHW_TAPS * lib.NS_CONV_NCHW_PIXELS,
    )


def conv_params(node: Node, x: Tensor, weights: Tensor) -> Params:
    _expect_filters(node, x, weights)
    if weights.shape[1] * node.attrs["group"] != x.shape[1]:
        raise Unsupported(f"the weights {weights} do not fit the groups of its input {x}")
    window, _ = _window(node, x, weights.shape[2:])
    return Params("ns_conv_nchw_params", {"window": window})


@lowers_onnx("ConvTranspose", types=FLOAT, note=f"{_LIMITS}; no SAME output beyond the windows")
def lower_conv_transpose(node: Node) -> Binding:
    x, weights = required_inputs(node, 2, optional=1)
    output, kernel = node.outputs[0], weights.shape[2:]
    _expect_filters(node, x, weights)
    expect_floats(node.input(2), output.shape[1:2], "a bias")
    if weights.shape[0] != x.shape[1]:
        raise Unsupported(f"the weights {weights} do not fit the channels of its input {x}")
    mode, pads = _padding(node, len(kernel))
    extra = node.attrs.get("output_padding", [0] * len(kernel))
    if len(extra) != len(kernel):
        raise Unsupported(f"expected {len(kernel)} values in its output_padding")
    axes = [WindowAxis(1, 1)]
    for k, axis in enumerate(_unpadded_axes(node, kernel)):
        start = pads[k]
        if mode.startswith("SAME") or "output_shape" in node.attrs:
            full = (x.shape[2 + k] - 1) * axis.stride + axis.extent + extra[k]
            cropped = full - output.shape[2 + k]
            start = (cropped + (mode != "SAME_UPPER")) // 2
            is_open = start < 0 or (cropped < 0 and "output_shape" not in node.attrs)
            if mode.startswith("SAME") and is_open:
                raise Unsupported(
                    f"its auto_pad {mode} asks for {output.shape[2 + k]} outputs along axis "
                    f"{2 + k}, but its windows span only {full}. ONNX Runtime and ONNX's "
                    "reference disagree on the result: export it with explicit pads"
                )
            start = max(start, 0)
        axes.append(replace(axis, padding=start))
    params = Params("ns_conv_nchw_params", {"window": window_fields(*axes[-2:])})
    return Binding("reference/conv_transpose_nchw_f32", [x, weights, node.input(2)], params)


@lowers_onnx("AveragePool", "GlobalAveragePool", "GlobalMaxPool", types=FLOAT, note=_LIMITS)
@lowers_onnx("MaxPool", types="float32 int8 uint8", note=f"{_LIMITS}; no indices")
def lower_pool(node: Node) -> Binding:
    (x,) = required_inputs(node, 1)
    if len(node.outputs) > 1:
        raise Unsupported("its second output, the indices, is not supported")
    _expect_image(x, node.outputs[0])
    window, (below, right) = _window(node, x, node.attrs.get("kernel_shape", x.shape[2:]))
    fields = {
        "window": window,
        "counts_padding": bool(node.attrs.get("count_include_pad")),
        "padding_below": below,
        "padding_right": right,
    }
    kernel = "max_pool_nchw_f32" if "Max" in node.op else "avg_pool_nchw_f32"
    return Binding(f"reference/{kernel}", [x], Params("ns_pool_nchw_params", fields))


def _expect_filters(node: Node, x: Tensor, weights: Tensor) -> None:
    output, groups, kernel = node.outputs[0], node.attrs["group"], weights.shape[2:]
    _expect_image(x, output)
    expect_filled(weights, len(x.shape), "weights")
    if groups < 1 or weights.shape[0] % groups:
        raise Unsupported(f"the weights {weights} do not make {groups} groups")
    if tuple(node.attrs.get("kernel_shape", kernel)) != kernel:
        raise Unsupported(f"its kernel_shape is not that of the weights {weights}")


def _expect_image(x: Tensor, output: Tensor) -> None:
    if len(x.shape) not in (3, 4):
        raise Unsupported(f"expected {_LIMITS}, found the input {x}")
    expect_elements(x)
    expect_filled(output, len(x.shape), "an output")


def _unpadded_axes(node: Node, kernel: Sequence[int]) -> list[WindowAxis]:
    ones = [1] * len(kernel)
    strides, dilations = node.attrs.get("strides", ones), node.attrs.get("dilations", ones)
    if not len(kernel) == len(strides) == len(dilations):
        raise Unsupported(f"expected {len(kernel)} strides and dilations")
    return list(map(WindowAxis, kernel, strides, dilations))


def _padding(node: Node, count: int) -> tuple[str, list[int]]:
    mode = choice(node, "auto_pad", ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"), "NOTSET")
    pads = node.attrs.get("pads", [0] * 2 * count)
    if mode != "NOTSET" and any(pads):
        raise Unsupported(f"it has both pads and the auto_pad {mode}")
    if len(pads) != 2 * count or not all(0 <= size < MAX_REACH for size in pads):
        raise Unsupported(f"its pads {pads} are out of range")
    return mode, pads


def _window(node: Node, x: Tensor, kernel: Sequence[int]) -> tuple[dict[str, Any], list[int]]:
    """The fields of an ns_window, and the padding after each of its two axes."""
    mode, pads = _padding(node, len(kernel))
    axes, after = [WindowAxis(1, 1)], [0]
    for k, axis in enumerate(_unpadded_axes(node, kernel)):
        size, start, end = x.shape[2 + k], pads[k], pads[len(kernel) + k]
        if mode.startswith("SAME"):
            total = max((size - 1) // axis.stride * axis.stride + axis.extent - size, 0)
            start = (total + (mode == "SAME_LOWER")) // 2
            end = total - start
        axes.append(replace(axis, padding=start))
        after.append(end)
    return window_fields(*axes[-2:]), after[-2:]
