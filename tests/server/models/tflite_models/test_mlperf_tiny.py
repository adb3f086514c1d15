"""Every node of real models against TFLite Micro."""

import numpy as np
import pytest

from support.tflite_cases import varied_inputs
from support.tflite_micro_oracle import Oracle

INT8_MODELS = [
    "kws_ref_model",
    "pretrainedResnet_quant",
    "vww_96_int8",
    "ad01_int8",
    "micro_speech_quantized",
]


def smooth_pattern(rng, shape):
    """Unlike noise, large shapes of varied contrast reach the late channels of a network."""
    values = rng.normal(size=shape)
    for axis in range(len(shape)):
        values = values.cumsum(axis)
    values = (values - values.mean()) / values.std()
    return np.clip(values * rng.uniform(5, 90) + rng.uniform(-60, 60), -128, 127)


@pytest.mark.parametrize("name", INT8_MODELS)
def test_int8_model_is_bit_exact(open_model, shared, name):
    path = shared / "models" / f"{name}.tflite"
    session, oracle = open_model(path), Oracle(path.read_bytes())
    rng = np.random.default_rng(0)
    shape = session.inputs[0].shape
    inputs = [
        *varied_inputs(rng, shape, np.int8),
        np.zeros(shape),
        *(rng.integers(-128, 128, shape) for _ in range(10)),
        *(smooth_pattern(rng, shape) for _ in range(25)),
    ]
    for x in inputs:
        oracle.check(session, [x.astype(np.int8)])


def test_float_resnet_agrees(open_model, shared):
    path = shared / "models" / "pretrainedResnet.tflite"
    session, oracle = open_model(path), Oracle(path.read_bytes())
    rng = np.random.default_rng(0)
    shape = session.inputs[0].shape
    inputs = [
        np.zeros(shape),
        np.full(shape, 255),
        rng.uniform(0, 255, shape),
        *(smooth_pattern(rng, shape) + 128 for _ in range(8)),
    ]
    for x in inputs:
        oracle.check(session, [x.astype(np.float32)])
