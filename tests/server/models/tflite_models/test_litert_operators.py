"""What TFLite Micro lacks is held against LiteRT: integers exactly, floats within rounding."""

import numpy as np
import pytest

import nodestep
from support.tflite_cases import RandomModel
from support.tflite_litert_cases import LITERT_CASES, litert_results
from support.tflite_micro_oracle import FLOAT_TOLERANCE
from support.tools import M4

CASES = [(op, dtype) for op, (_, types) in LITERT_CASES.items() for dtype in types.split()]


def assert_matches_litert(session, data, inputs):
    found, expected = session.run(list(inputs)), litert_results(data, inputs)
    for output, value, right in zip(session.outputs, found, expected, strict=True):
        assert (value.dtype, value.shape) == (right.dtype, right.shape), output.name
        if right.dtype.kind == "f":
            limit = FLOAT_TOLERANCE * np.abs(right).max()
            np.testing.assert_allclose(value, right, 0, limit, err_msg=output.name)
        else:
            np.testing.assert_array_equal(value, right, output.name)


@pytest.mark.parametrize(("op", "dtype"), CASES)
def test_random_cases_match_litert(open_model, op, dtype):
    model = RandomModel(7, dtype)
    for _ in range(10):
        LITERT_CASES[op][0](model, op)
    data = model.build()
    session = open_model(data)
    for inputs in model.input_sets() or [()]:
        assert_matches_litert(session, data, inputs)


@pytest.mark.needs(M4)
def test_one_node_of_each_on_a_board():
    model = RandomModel(3, np.float32)
    for op, dtype in CASES:
        model.dtype = np.dtype(dtype)
        LITERT_CASES[op][0](model, op)
    data = model.build()
    with nodestep.open(data, M4, kernels="reference") as session:
        assert_matches_litert(session, data, model.input_sets()[0])
