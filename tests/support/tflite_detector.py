"""A model that is one TFLite_Detection_PostProcess, with its inputs."""

import numpy as np
from flatbuffers import flexbuffers

from support.tflite_builder import ModelBuilder

BOXES, CLASSES, MOST = 60, 3, 12
OPTIONS = {
    "max_detections": MOST,
    "max_classes_per_detection": 1,
    "num_classes": CLASSES,
    "nms_score_threshold": 0.5,
    "nms_iou_threshold": 0.3,
    "y_scale": 10.0,
    "x_scale": 8.0,
    "h_scale": 5.0,
    "w_scale": 4.0,
}


def detector(columns=CLASSES + 1, shapes=((),) * 4, options=None, **changes):
    """Converters store no shapes for the outputs. The scores have many ties."""
    rng, model = np.random.default_rng(0), ModelBuilder()
    offsets = rng.normal(size=(1, BOXES, 6)).astype(np.float32)
    scores = np.float32(rng.integers(0, 16, (1, BOXES, columns)) / 16)
    if "max_classes_per_detection" in changes:  # LiteRT leaves the order of equal classes open.
        scores += np.arange(columns, dtype=np.float32) / 128
    inputs = [model.input("offsets", offsets.shape), model.input("scores", scores.shape)]
    anchors = model.constant("anchors", np.float32(rng.uniform(0.3, 0.7, (BOXES, 4))))
    outputs = [model.tensor(f"y{index}", shape) for index, shape in enumerate(shapes)]
    options = options or bytes(flexbuffers.Dumps(OPTIONS | changes))
    model.node("TFLite_Detection_PostProcess", [*inputs, anchors], outputs, custom_options=options)
    return model.build(outputs), [offsets, scores]
