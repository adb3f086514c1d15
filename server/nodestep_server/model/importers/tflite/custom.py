"""Custom operators: the one that we run, and those that we can at least name."""

from __future__ import annotations

import struct
from typing import Any

import tflite
from flatbuffers import flexbuffers

from nodestep_server.model.importers.tflite import schema

DETECTION = "TFLite_Detection_PostProcess"
COMPILED_FOR_ACCELERATORS = {"ethos-u": "Vela", "edgetpu-custom-op": "The Edge TPU compiler"}

_DETECTION_COUNTS = ("max_detections", "max_classes_per_detection", "num_classes")
_DETECTION_REALS = (
    *("nms_score_threshold", "nms_iou_threshold"),
    *("y_scale", "x_scale", "h_scale", "w_scale"),
)


def read_custom_options(op: str, options: bytes) -> tuple[dict[str, Any], str]:
    """Returns the node's attributes, and its problem if it has one."""
    attrs: dict[str, Any] = {"custom_options": options}
    if op == DETECTION:
        try:
            return attrs | _detection_options(options), ""
        except KeyError as error:
            return attrs, f"its options lack {error}"
        except (struct.error, AssertionError, IndexError, OverflowError, TypeError, ValueError):
            return attrs, "its options are not a FlexBuffer map of numbers"
    if compiler := COMPILED_FOR_ACCELERATORS.get(op):
        return attrs, f"{compiler} compiled this model for an accelerator; give the one from before"
    if op.startswith("Flex"):
        return attrs, "it needs TensorFlow itself; convert the model without SELECT_TF_OPS"
    if op in schema.enum_names(tflite.BuiltinOperator).values():
        return attrs, "it is a custom operator with a builtin's name"
    return attrs, ""


def _detection_options(options: bytes) -> dict[str, Any]:
    stored = flexbuffers.GetRoot(options).AsMap
    attrs: dict[str, Any] = {name: stored[name].AsInt for name in _DETECTION_COUNTS}
    attrs |= {name: stored[name].AsFloat for name in _DETECTION_REALS}
    for name, default in (("detections_per_class", 100), ("use_regular_nms", 0)):
        try:
            attrs[name] = int(stored[name].AsInt)
        except KeyError:
            attrs[name] = default
    return attrs
