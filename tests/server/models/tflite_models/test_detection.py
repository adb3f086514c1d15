"""TFLite_Detection_PostProcess, against both of TFLite's runtimes."""

import numpy as np
import pytest
from flatbuffers import flexbuffers

import nodestep
from support.tflite_detector import CLASSES, MOST, detector
from support.tflite_litert_cases import litert_results
from support.tflite_micro_oracle import Oracle
from support.tools import M4


@pytest.mark.parametrize("columns", [CLASSES, CLASSES + 1])
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"nms_iou_threshold": 0.9},
        {"nms_score_threshold": 2.0},
        {"max_classes_per_detection": 2},
        {"use_regular_nms": True},
        {"use_regular_nms": True, "detections_per_class": 2},
    ],
    ids=str,
)
def test_matches_litert(open_model, columns, changes):
    data, inputs = detector(columns, **changes)
    found, expected = open_model(data).run(inputs), litert_results(data, inputs)
    assert found[3] == expected[3]
    used = int(expected[3][0]) * changes.get("max_classes_per_detection", 1)
    for value, right in zip(found[:3], expected[:3], strict=True):
        assert value.shape == right.shape
        np.testing.assert_array_equal(value[:, :used], right[:, :used])
        assert not value[:, used:].any()


@pytest.mark.parametrize("target", ["local", pytest.param(M4, marks=pytest.mark.needs(M4))])
def test_matches_tflite_micro(target):
    shapes = [(1, MOST, 4), (1, MOST), (1, MOST), (1,)]
    data, inputs = detector(shapes=shapes, use_regular_nms=True)
    with nodestep.open(data, target) as session:
        Oracle(data).check(session, inputs)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"options": b"\x07"}, "not a FlexBuffer map"),
        ({"options": bytes(flexbuffers.Dumps({"num_classes": 3}))}, "lack 'max_detections'"),
        ({"num_classes": 7}, "expected scores of 7 classes"),
        ({"max_detections": 0}, "max_detections is 0"),
    ],
)
def test_refusals(open_model, changes, cause):
    with pytest.raises(nodestep.ModelError, match=cause):
        open_model(detector(**changes)[0])
