"""Generates convolutions, pooling, dense layers and matrix products."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nodestep_server.model.graph import Array, Node, Tensor
from nodestep_server.sweep.drafting import (
    ACTIVATION,
    BATCH,
    FEW,
    LENGTHS,
    SIZES,
    Choice,
    Draft,
    both_axes,
    constant,
    generates,
    optional,
    quantization,
    zero_point,
)

_WINDOW = (
    BATCH,
    *both_axes("height", "width", (1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 17), 1, 4, 5, 6),
    *both_axes("filter_h", "filter_w", (1, 2, 3, 4, 5, 7), 1, 3),
    *both_axes("stride_h", "stride_w", (1, 2, 3), 1),
    Choice("padding", ("SAME", "VALID")),
    Choice("channels", SIZES, FEW),
    ACTIVATION,
    zero_point("input"),
)
_DILATION = both_axes("dilation_h", "dilation_w", (1, 2, 3), 1)
_WEIGHTS = (
    zero_point("output"),
    optional("bias", "random", "none"),
    Choice("scales", ("per_tensor", "per_channel")),
    optional("weights", "random", "extreme", "highest", "lowest"),
    optional("multiplier", "fitted", "saturating", "above_1"),
)
_PADDED = {"height": 4, "width": 5, "filter_h": 3, "filter_w": 3, "input_zero_point": 3}
_WINDOW_CORNERS = [
    _PADDED | {"channels": 5},
    _PADDED | {"channels": 8, "stride_h": 2, "stride_w": 2},
    _PADDED | {"channels": 4, "height": 1, "filter_h": 1},
    # Over an even width, this stride has padding on the right only.
    _PADDED | {"channels": 4, "height": 1, "filter_h": 1, "width": 8, "stride_w": 2},
    {"height": 3, "width": 3, "channels": 17},
]
_LARGEST_SUMS = {"input_zero_point": -128, "weights": "highest"}


@generates(
    "CONV_2D",
    *_WINDOW,
    *_DILATION,
    Choice("filters", SIZES, FEW),
    optional("groups", 1, 2, 3),
    *_WEIGHTS,
    corners=[*_WINDOW_CORNERS, _PADDED | _LARGEST_SUMS | {"channels": 65}],
)
def _convolution(draft: Draft) -> Node:
    """`channels` and `filters` are those of one group."""
    filters, channels = draft["filters"] * draft["groups"], draft["channels"]
    options = _window_options(draft, dilated=True)
    x = draft.tensor("input", _image(draft, channels * draft["groups"]))
    y = draft.tensor("output", _windowed(draft, options, filters))
    shape = filters, draft["filter_h"], draft["filter_w"], channels
    return draft.node([x, *_weights_and_bias(draft, shape, 0)], y, **options)


@generates(
    "DEPTHWISE_CONV_2D",
    *_WINDOW,
    *_DILATION,
    optional("depth_multiplier", 1, 2, 3, 4, 8),
    *_WEIGHTS,
    corners=[*_WINDOW_CORNERS, _PADDED | _LARGEST_SUMS],
)
def _depthwise(draft: Draft) -> Node:
    filters = draft["channels"] * draft["depth_multiplier"]
    options = _window_options(draft, dilated=True) | {"depth_multiplier": draft["depth_multiplier"]}
    x = draft.tensor("input", _image(draft, draft["channels"]))
    y = draft.tensor("output", _windowed(draft, options, filters))
    shape = 1, draft["filter_h"], draft["filter_w"], filters
    return draft.node([x, *_weights_and_bias(draft, shape, 3)], y, **options)


@generates(
    "TRANSPOSE_CONV", *_WINDOW, Choice("filters", SIZES, FEW), *_WEIGHTS, corners=_WINDOW_CORNERS
)
def _transposed_convolution(draft: Draft) -> Node:
    """`height` and `width` are those of the output, over which the window slides."""
    options = _window_options(draft, dilated=False)
    x = draft.tensor("input", _windowed(draft, options, draft["channels"]))
    y = draft.tensor("output", _image(draft, draft["filters"]))
    shape = draft["filters"], draft["filter_h"], draft["filter_w"], draft["channels"]
    weights, *bias = _weights_and_bias(draft, shape, 0)
    sizes = constant("sizes", np.array(y.shape, np.int32))
    return draft.node([sizes, weights, x, *bias], y, **options)


@generates("AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D", *_WINDOW, corners=_WINDOW_CORNERS)
def _pool(draft: Draft) -> Node:
    options = _window_options(draft, dilated=False)
    x = draft.tensor("input", _image(draft, draft["channels"]))
    y = draft.like(x, "output", _windowed(draft, options, draft["channels"]))
    sizes = {"filter_height": draft["filter_h"], "filter_width": draft["filter_w"]}
    return draft.node([x], y, **options, **sizes)


@generates(
    "FULLY_CONNECTED",
    optional("batch", 1, 2, 3, 4, 5, 9),
    Choice("depth", LENGTHS),
    Choice("units", SIZES, FEW),
    ACTIVATION,
    zero_point("input"),
    *_WEIGHTS,
    corners=[_LARGEST_SUMS | {"depth": 1025}, {"depth": 65, "units": 17, "scales": "per_channel"}],
)
def _dense(draft: Draft) -> Node:
    x = draft.tensor("input", (draft["batch"], draft["depth"]))
    y = draft.tensor("output", (draft["batch"], draft["units"]))
    return draft.node([x, *_weights_and_bias(draft, (draft["units"], draft["depth"]), 0)], y)


@generates(
    "BATCH_MATMUL",
    BATCH,
    Choice("rows", FEW),
    Choice("depth", LENGTHS[:-2], FEW),
    Choice("columns", SIZES, FEW),
    Choice("second", ("input", "constant")),
    optional("second_batch", "same", "broadcast"),
    optional("adj_x", False, True),
    optional("adj_y", False, True),
    zero_point("input"),
    zero_point("second"),
    zero_point("output"),
)
def _matrix_product(draft: Draft) -> Node:
    batch, rows, depth, columns = (draft[each] for each in ("batch", "rows", "depth", "columns"))
    first = (depth, rows) if draft["adj_x"] else (rows, depth)
    second = (columns, depth) if draft["adj_y"] else (depth, columns)
    a = draft.tensor("input", (batch, *first))
    b = draft.tensor("second", (batch if draft["second_batch"] == "same" else 1, *second))
    y = draft.tensor("output", (batch, rows, columns), draft.scale * 16 * math.sqrt(depth))
    if draft["second"] == "constant":
        draft.fill(b)
    return draft.node([a, b], y, adj_x=draft["adj_x"], adj_y=draft["adj_y"])


def _image(draft: Draft, channels: int) -> tuple[int, ...]:
    return draft["batch"], draft["height"], draft["width"], channels


def _window_options(draft: Draft, dilated: bool) -> dict[str, Any]:
    options = {name: draft[name] for name in ("padding", "stride_h", "stride_w")}
    if dilated:
        options |= {f"dilation_{axis}_factor": draft[f"dilation_{axis}"] for axis in "hw"}
    return options


def _windowed(draft: Draft, options: dict[str, Any], channels: int) -> tuple[int, ...]:
    sizes = []
    for axis, size in zip("hw", (draft["height"], draft["width"]), strict=True):
        if draft["padding"] == "VALID":
            size -= (draft[f"filter_{axis}"] - 1) * options.get(f"dilation_{axis}_factor", 1)
        sizes.append(math.ceil(size / draft[f"stride_{axis}"]))
    return draft["batch"], *sizes, channels


def _weights_and_bias(draft: Draft, shape: Sequence[int], axis: int) -> list[Tensor | None]:
    """For an input and an output that both have `draft.scale`."""
    channels = shape[axis]
    levels = _weight_levels(draft, shape)
    # Random inputs then give sums that spread over the output's range, and few beyond it.
    multiplier = 1 / (160 * math.sqrt(levels.size / channels))
    if draft["multiplier"] == "saturating":
        multiplier *= 8
    elif draft["multiplier"] == "above_1":
        multiplier, levels = 2.5, np.sign(levels)
    count = channels if draft["scales"] == "per_channel" else 1
    scales = multiplier * draft.random.uniform(0.5, 1.0, count)
    bias = draft.random.uniform(-2, 2, channels)

    if draft.is_float:
        weights = constant("weights", (levels * multiplier).astype(np.float32))
        biases = constant("bias", bias.astype(np.float32))
    else:
        weights = constant("weights", levels.astype(np.int8), quantization(scales, axis=axis))
        stored = np.rint(bias / (scales * draft.scale))
        dtype = np.int32 if draft.dtype == np.int8 else np.int64
        biases = constant("bias", stored.astype(dtype), quantization(scales * draft.scale))
    return [weights, None if draft["bias"] == "none" else biases]


def _weight_levels(draft: Draft, shape: Sequence[int]) -> Array:
    levels = draft.levels(shape, -127, 127)
    # A lone weight near zero would hide most faults.
    levels.flat[0] = 101
    if draft["weights"] == "random":
        return levels
    if draft["weights"] == "extreme":
        return np.where(levels < 0, -127, 127)
    return np.full(shape, 127 if draft["weights"] == "highest" else -127)
