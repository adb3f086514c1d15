"""Operators that choose the best scores or boxes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from nodestep_server.c_runtime import lib
from nodestep_server.lowering.binding import Binding, Params, Unsupported, lowers
from nodestep_server.lowering.operands import (
    NUMBERS,
    constant_integer,
    expect_elements,
    expect_filled,
    expect_output_shape,
    required_inputs,
    shared_type,
)
from nodestep_server.lowering.tflite import LITERT_NOTE
from nodestep_server.lowering.tflite.movement import expect_movable
from nodestep_server.lowering.top_k import bind_top_k
from nodestep_server.model.graph import Node


def _expect_outputs(node: Node, shapes: Sequence[Sequence[int]]) -> None:
    if len(node.outputs) != len(shapes):
        raise Unsupported(f"expected {len(shapes)} outputs, found {len(node.outputs)}")
    for output, shape in zip(node.outputs, shapes, strict=True):
        expect_output_shape(output, shape)


def _scratch_bytes(boxes: int, choices: int) -> int:
    return int(boxes * lib.NS_DETECTION_BYTES_PER_BOX + choices * lib.NS_DETECTION_BYTES_PER_CHOICE)


@lowers("tflite", "TOPK_V2", types=NUMBERS, note=LITERT_NOTE)
def lower_top_k(node: Node) -> Binding:
    x, count = required_inputs(node, 2)
    k = constant_integer(count, "k")
    _expect_outputs(node, [(*x.shape[:-1], k)] * 2)
    values, indices = node.outputs
    expect_movable(x, values)
    return bind_top_k(x, values, indices, k)


@lowers(
    "tflite",
    "TFLite_Detection_PostProcess",
    types="float32",
    note="Zeros follow the last detection.",
)
def lower_detection(node: Node) -> Binding:
    offsets, scores, anchors = required_inputs(node, 3)
    options = node.attrs
    shared_type("float32", offsets, scores, anchors, *node.outputs)
    expect_filled(offsets, 3, "box offsets")
    batches, boxes, coordinates = offsets.shape
    classes = options["num_classes"]
    if batches != 1 or coordinates < 4 or anchors.shape != (boxes, 4):
        raise Unsupported(
            f"expected one image's boxes and their anchors, found {offsets}, {anchors}"
        )
    if scores.shape not in ((1, boxes, classes), (1, boxes, classes + 1)):
        raise Unsupported(f"expected scores of {classes} classes for {boxes} boxes, found {scores}")
    counts = "num_classes", "max_detections", "max_classes_per_detection", "detections_per_class"
    for name in counts if options["use_regular_nms"] else counts[:-1]:
        if options[name] < 1:
            raise Unsupported(f"{name} is {options[name]}; the least is 1")
    detections, per_detection = options["max_detections"], options["max_classes_per_detection"]
    places = detections * per_detection
    _expect_outputs(node, [(1, places, 4), (1, places), (1, places), (1,)])
    per_class = min(options["detections_per_class"], detections)
    fields = {
        "scales": [options[f"{axis}_scale"] for axis in "yxhw"],
        "least_score": options["nms_score_threshold"],
        "most_overlap": options["nms_iou_threshold"],
        "classes": classes,
        "detections": detections,
        "classes_per_detection": per_detection,
        "detections_per_class": per_class if options["use_regular_nms"] else 0,
    }
    params = Params("ns_detect_params", fields)
    return Binding("reference/detect", node.inputs, params, _scratch_bytes(boxes, detections))


@lowers(
    "tflite", "NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5", types="float32", note=LITERT_NOTE
)
def lower_suppression(node: Node) -> Binding:
    gives_scores = node.op.endswith("V5")
    boxes, scores, most, *limits = required_inputs(node, 6 if gives_scores else 5)
    count = constant_integer(most, "the most boxes to choose")
    _expect_outputs(node, [(count,), (count,), ()] if gives_scores else [(count,), ()])
    shared_type("float32", boxes, scores, *limits, *node.outputs[1:-1])
    shared_type("int32", node.outputs[0], node.outputs[-1])
    expect_filled(scores, 1, "scores")
    expect_elements(node.outputs[0])
    if boxes.shape != (scores.size, 4) or any(limit.size != 1 for limit in limits):
        raise Unsupported(f"expected a box for each of {scores}, and one number for each limit")
    inputs = [boxes, scores, *limits]
    if gives_scores and (not limits[2].is_constant or np.asarray(limits[2].data).any()):
        scratch = scores.size * lib.NS_SOFT_BYTES_PER_BOX
        return Binding("reference/choose_boxes_softly", inputs, scratch_bytes=scratch)
    scratch = _scratch_bytes(scores.size, count)
    return Binding("reference/choose_boxes", inputs[:4], scratch_bytes=scratch)
