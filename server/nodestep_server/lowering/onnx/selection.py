"""TopK and NonMaxSuppression."""

from __future__ import annotations

import numpy as np

from nodestep_server.lowering.binding import Binding, Params, Unsupported
from nodestep_server.lowering.onnx.operands import expect_floats, scalar_setting
from nodestep_server.lowering.onnx.registry import FLOAT, lowers_onnx
from nodestep_server.lowering.operands import NUMBERS, expect_filled, required_inputs
from nodestep_server.lowering.top_k import bind_top_k
from nodestep_server.model.graph import Node


@lowers_onnx("TopK", types=NUMBERS.replace(" bool", ""), note="constant k; always sorted")
def lower_top_k(node: Node) -> Binding:
    (x,) = required_inputs(node, 1, optional=1)
    values, indices = node.outputs
    k, largest = scalar_setting(node, "k", 1, 0), bool(node.attrs.get("largest", 1))
    return bind_top_k(x, values, indices, k, node.attrs["axis"], largest)


@lowers_onnx("NonMaxSuppression", types=FLOAT, note="a constant bound, which sizes the output")
def lower_non_max_suppression(node: Node) -> Binding:
    boxes, scores = required_inputs(node, 2, optional=3)
    expect_filled(scores, 3, "scores")
    batches, _, count = scores.shape
    expect_floats(boxes, (batches, count, 4), "boxes")
    thresholds = [node.input(3), node.input(4)]
    for threshold in filter(None, thresholds):
        if threshold.dtype != np.float32 or threshold.size != 1:
            raise Unsupported(f"expected one float32 as a threshold, found {threshold}")
    fields = {
        "centered": bool(node.attrs["center_point_box"]),
        "must_fill": not node.attrs.get("padded"),
    }
    params = Params("ns_select_boxes_params", fields)
    inputs = [boxes, scores, *thresholds]
    return Binding("reference/select_boxes", inputs, params, scratch_bytes=4 * count)
