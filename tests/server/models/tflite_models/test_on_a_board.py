"""The same kernels as firmware, where `long` and pointers have 32 bits and libm is newlib's."""

import numpy as np
import pytest

import nodestep
from support import tflite_stateful_cases as stateful
from support.tflite_micro_oracle import Oracle
from support.tflite_more_cases import ALL_CASES, listed_types, random_model
from support.tools import M4

pytestmark = pytest.mark.needs(M4)


@pytest.mark.parametrize("dtype", ["float32", "int8", "int16"])
def test_one_node_of_every_operator(dtype):
    model = random_model([op for op in ALL_CASES if dtype in listed_types(op)], dtype, 1, seed=3)
    stateful.lstm(model)
    if dtype != "int16":
        stateful.svdf(model)
    data = model.build()
    with nodestep.open(data, M4, kernels="reference") as session:
        Oracle(data).check(session, model.input_sets()[0])


def test_control_flow_and_variables():
    data = stateful.loop("int8")
    oracle, x = Oracle(data), np.int8([[1, -2, 3], [40, 5, -6]])
    with nodestep.open(data, M4) as session:
        for count in (3, 0, 2):
            oracle.check(session, [np.array(count, np.int32), x, -x])
            session.run_individual_node(1, number=2, repeat=1)
