import numpy as np
import pytest

from support.tflite_builder import ModelBuilder


@pytest.fixture
def model_of(open_model):
    def build(shape, dtype, **quantization):
        model = ModelBuilder()
        x = model.input("x", shape, dtype, **quantization)
        y = model.tensor("y", shape, dtype, **quantization)
        model.node("RESHAPE", [x, model.constant("shape", np.int32(shape))], [y])
        return open_model(model.build([y])).model

    return build
