import numpy as np

from nodestep import Quantization
from support.tflite_builder import ModelBuilder
from support.tflite_micro_oracle import Oracle


def test_the_client_quantizes_ties_and_extremes_as_tflite_micro_does():
    real = np.arange(-80, 80, 0.125, dtype=np.float32)
    model = ModelBuilder()
    stored = model.tensor("stored", real.shape, np.int8, scale=0.5, zero_point=3)
    model.node("QUANTIZE", [model.input("real", real.shape)], [stored])
    ((expected,),) = Oracle(model.build([stored])).trace([real])
    found = Quantization((0.5,), (3,)).quantize(real, expected.dtype)
    np.testing.assert_array_equal(found, expected, strict=True)
