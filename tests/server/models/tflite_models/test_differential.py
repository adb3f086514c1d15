"""Every TFLite operator on awkward values, against TFLite Micro.

Each model runs on the reference kernels, on the tuned ones, and with its inputs stored as
constants. To try more seeds than the suite has time for, set NODESTEP_TEST_SEEDS=100.
"""

import itertools
import os
import zlib

import numpy as np
import pytest

from support.awkward_values import awkward_values
from support.tflite_cases import RandomModel
from support.tflite_micro_oracle import FLOAT_TOLERANCE, Oracle
from support.tflite_more_cases import ALL_CASES, listed_types
from support.tflite_stateful_cases import lstm, svdf

SEEDS = range(int(os.environ.get("NODESTEP_TEST_SEEDS", "1")))
NODES_PER_MODEL = 4
INPUT_SETS = 2
LARGEST_RESIZED = 20

CASES = {
    **ALL_CASES,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": lambda model, op: lstm(model),
    "SVDF": lambda model, op: svdf(model),
}
# The order of a float sum is free, and with it the rounding and whether the sum overflows.
SUMS = {
    *("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL"),
    *("AVERAGE_POOL_2D", "L2_POOL_2D", "MEAN", "SUM", "CUMSUM", "ADD_N", "RESIZE_BILINEAR"),
    *("UNIDIRECTIONAL_SEQUENCE_LSTM", "SVDF"),
}
# These make NaNs of an infinity, and not in the same places as TFLite Micro: our activations pass
# a NaN on, and at an image's edge we give the second pixel a weight of 0.
NAN_FROM_INFINITY = {"UNIDIRECTIONAL_SEQUENCE_LSTM", "SVDF", "RESIZE_BILINEAR"}
# These may be a few bits off in each element. All other operators are exact.
FUNCTIONS = {
    *("SIN", "COS", "EXP", "LOG", "TANH", "LOGISTIC", "ELU", "HARD_SWISH"),
    *("SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION"),
}


class AwkwardModel(RandomModel):
    def shape(self, rank):
        """One axis may be long enough for whole vectors and a remainder."""
        shape = super().shape(rank)
        if rank and self.pick(True, False):
            shape[self.between(0, rank - 1)] = self.pick(8, 15, 16, 17, 33)
        return shape

    def length(self, usual_limit):
        return self.between(1, self.pick(usual_limit, usual_limit, 4 * usual_limit))

    def scale(self):
        return super().scale() * self.pick(1, 1, 1, 1 / 8, 4)

    def values(self, shape, dtype):
        return awkward_values(self.rng, shape, dtype, finite=True)

    def awkward_inputs(self, op):
        """The terms of a sum are small or infinite, so that their order decides no overflow."""
        infinite = op not in NAN_FROM_INFINITY and self.pick(True, False, False)

        def draw(index):
            spec, valid = self.builder.tensors[index], self.domains.get(index, np.asarray)
            value = awkward_values(self.rng, spec.shape, spec.dtype, finite=op in SUMS)
            if op in SUMS and infinite and value.dtype.kind == "f":
                value.flat[self.rng.integers(value.size)] = self.pick(np.inf, -np.inf)
            with np.errstate(all="ignore"):
                return np.asarray(valid(value), spec.dtype)

        return [draw(index) for index in self.builder.inputs]

    def store_as_constants(self, inputs):
        for index, value in zip(self.builder.inputs, inputs, strict=True):
            self.builder.tensors[index].data = value.tobytes()
        self.builder.inputs = []


def assert_agree(op, found, expected, inputs, label):
    for (node, outputs), wanted in zip(found, expected, strict=True):
        message = f"{label}: node {node.index} {node.name}"
        for output, right in zip(outputs, wanted, strict=True):
            assert (output.dtype, output.shape) == (right.dtype, right.shape), message
            if right.dtype.kind == "f" and op in SUMS:
                peak = max(
                    np.abs(each[np.isfinite(each)]).max(initial=0) for each in (right, *inputs)
                )
                np.testing.assert_allclose(
                    output, right, 0, FLOAT_TOLERANCE * peak, err_msg=message
                )
            elif right.dtype.kind == "f" and op in FUNCTIONS:
                np.testing.assert_allclose(output, right, FLOAT_TOLERANCE, 1e-30, err_msg=message)
            else:
                np.testing.assert_array_equal(output, right, message)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("op", "dtype"), [(op, t) for op in CASES for t in listed_types(op)])
def test_awkward_values(open_model, op, dtype, seed):
    model = AwkwardModel(zlib.crc32(f"{op} {dtype} {seed}".encode()), dtype)
    for _ in range(NODES_PER_MODEL):
        CASES[op](model, op)
    data = model.build()
    input_sets = [model.awkward_inputs(op) for _ in range(INPUT_SETS)]
    oracle = Oracle(data)
    expected = [oracle.trace(inputs) for inputs in input_sets]
    for kernels in ("tuned", "reference"):
        session = open_model(data, kernels=kernels)
        for inputs, right in zip(input_sets, expected, strict=True):
            assert_agree(op, session.trace(inputs), right, inputs, kernels)
        if all(node.kernel.startswith("reference/") for node in session.nodes):
            break
    model.store_as_constants(input_sets[0])
    assert_agree(op, open_model(model.build()).trace([]), expected[0], input_sets[0], "constants")


@pytest.mark.parametrize(
    ("op", "align_corners", "half_pixel_centers"),
    [
        *(("RESIZE_NEAREST_NEIGHBOR", a, h) for a in (0, 1) for h in (0, 1)),
        *(("RESIZE_BILINEAR", a, h) for a, h in [(0, 0), (0, 1), (1, 0)]),
    ],
)
@pytest.mark.slow
def test_resizing_between_all_small_sizes(open_model, op, align_corners, half_pixel_centers):
    """Ties are common here, and TFLite Micro's arithmetic decides them, not the exact ratio."""
    model, encoding = RandomModel(0, np.int8), {"scale": 1.0}
    options = {"align_corners": align_corners, "half_pixel_centers": half_pixel_centers}
    for a, b in itertools.combinations_with_replacement(range(1, LARGEST_RESIZED + 1), 2):
        inputs = [model.input([1, a, b, 1], encoding), model.integers([b, a])]
        model.node(op, inputs, [1, b, a, 1], encoding, **options)
    data = model.build()
    Oracle(data).check(open_model(data), model.input_sets()[0])
