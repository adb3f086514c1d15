"""Generates ONNX's float layers, whose images have their channels first."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from nodestep_server.lowering.binding import Unsupported
from nodestep_server.model.graph import Node, Tensor
from nodestep_server.sweep.drafting import (
    BATCH,
    FEW,
    LENGTHS,
    SIZES,
    Choice,
    Draft,
    both_axes,
    constant,
    generates_onnx,
    optional,
)

_IMAGE = (
    BATCH,
    Choice("channels", SIZES, FEW[:6]),
    *both_axes("height", "width", (1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33), 4, 5, 8),
)
_WINDOW = (
    *_IMAGE,
    *both_axes("filter_h", "filter_w", (1, 2, 3, 5, 7), 1, 3),
    *both_axes("stride_h", "stride_w", (1, 2, 3), 1),
    *both_axes("dilation_h", "dilation_w", (1, 2), 1),
    Choice("padding", ("around", "none", "before", "after"), ("around",)),
)
_CORNERS = [{"height": 5, "width": 17, "filter_h": 3, "filter_w": 3, "channels": 5}]
_PRODUCT = (
    Choice("rows", FEW),
    Choice("depth", LENGTHS, SIZES),
    Choice("columns", SIZES),
    optional("second", "constant", "input"),
)
_BIAS = optional("bias", "random", "none")


@generates_onnx(
    "Conv",
    *_WINDOW,
    Choice("filters", SIZES, FEW),
    optional("groups", 1, 2, 3, 8),
    _BIAS,
    corners=[*_CORNERS, _CORNERS[0] | {"channels": 1, "groups": 8}],
)
def _convolution(draft: Draft) -> Node:
    """`channels` and `filters` are those of one group."""
    groups, (options, sizes) = draft["groups"], _window(draft)
    filters = draft["filters"] * groups
    x = _image(draft, draft["channels"] * groups)
    y = draft.tensor("output", (draft["batch"], filters, *sizes))
    weights = _weights(draft, "weights", filters, draft["channels"], *options["kernel_shape"])
    return draft.node([x, weights, *_bias(draft, filters)], y, group=groups, **options)


@generates_onnx("MaxPool", *_WINDOW, corners=_CORNERS)
@generates_onnx("AveragePool", *_WINDOW, Choice("count_include_pad", (0, 1)), corners=_CORNERS)
def _pool(draft: Draft) -> Node:
    options, sizes = _window(draft)
    if max(options["dilations"]) > 1 and any(options["pads"]):
        raise Unsupported("a window could cover only padding")
    if draft.op == "AveragePool":
        options["count_include_pad"] = draft["count_include_pad"]
    y = draft.tensor("output", (draft["batch"], draft["channels"], *sizes))
    return draft.node([_image(draft, draft["channels"])], y, **options)


@generates_onnx("BatchNormalization", *_IMAGE)
def _batch_normalization(draft: Draft) -> Node:
    x = _image(draft, draft["channels"])
    scale, bias, mean = (_weights(draft, each, x.shape[1]) for each in ("scale", "bias", "mean"))
    variance = constant("variance", draft.random.uniform(0.1, 4, x.shape[1]).astype(np.float32))
    return draft.node([x, scale, bias, mean, variance], draft.tensor("output", x.shape))


@generates_onnx("InstanceNormalization LayerNormalization", *_IMAGE)
def _normalization(draft: Draft) -> Node:
    x = _image(draft, draft["channels"])
    size = x.shape[1 if draft.op == "InstanceNormalization" else -1]
    scale, bias = (_weights(draft, each, size) for each in ("scale", "bias"))
    return draft.node([x, scale, bias], draft.tensor("output", x.shape))


@generates_onnx("Erf Relu Sigmoid Tanh Softmax", *_IMAGE)
def _activation(draft: Draft) -> Node:
    x = _image(draft, draft["channels"])
    return draft.node([x], draft.tensor("output", x.shape))


@generates_onnx("Add Sub Mul", *_IMAGE, optional("broadcast", "none", "channel"))
def _arithmetic(draft: Draft) -> Node:
    x = _image(draft, draft["channels"])
    second = draft.tensor("second", x.shape if draft["broadcast"] == "none" else (x.shape[1], 1, 1))
    return draft.node([x, second], draft.tensor("output", x.shape))


@generates_onnx("MatMul", *_PRODUCT)
@generates_onnx(
    "Gemm",
    *_PRODUCT,
    _BIAS,
    optional("transA", 0, 1),
    Choice("transB", (0, 1)),
    optional("alpha", 1.0, 0.5),
    optional("beta", 1.0, 0.5),
)
def _product(draft: Draft) -> Node:
    rows, depth, columns = draft["rows"], draft["depth"], draft["columns"]
    names = ("transA", "transB", "alpha", "beta") if draft.op == "Gemm" else ()
    options = {name: draft[name] for name in names}
    a = draft.tensor("input", (depth, rows) if options.get("transA") else (rows, depth))
    shape = (columns, depth) if options.get("transB") else (depth, columns)
    is_constant = draft["second"] == "constant"
    b = _weights(draft, "second", *shape) if is_constant else draft.tensor("second", shape)
    bias = _bias(draft, columns) if options else []
    return draft.node([a, b, *bias], draft.tensor("output", (rows, columns)), **options)


def _image(draft: Draft, channels: int) -> Tensor:
    return draft.tensor("input", (draft["batch"], channels, draft["height"], draft["width"]))


def _weights(draft: Draft, name: str, *shape: int) -> Tensor:
    return constant(name, (draft.levels(shape, -1000, 1000) / 997).astype(np.float32))


def _bias(draft: Draft, count: int) -> list[Tensor]:
    return [] if draft["bias"] == "none" else [_weights(draft, "bias", count)]


def _window(draft: Draft) -> tuple[dict[str, Any], list[int]]:
    """The attributes, and the output's height and width."""
    kernel, strides, dilations = (
        [draft[f"{name}_{axis}"] for axis in "hw"] for name in ("filter", "stride", "dilation")
    )
    halves = [size // 2 for size in kernel]
    before = halves if draft["padding"] in ("around", "before") else [0, 0]
    after = halves if draft["padding"] in ("around", "after") else [0, 0]
    sizes = [
        math.ceil((size + before[k] + after[k] - (kernel[k] - 1) * dilations[k]) / strides[k])
        for k, size in enumerate((draft["height"], draft["width"]))
    ]
    options = {"kernel_shape": kernel, "strides": strides, "dilations": dilations}
    return options | {"pads": before + after}, sizes
