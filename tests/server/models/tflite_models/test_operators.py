"""Each operator against TFLite Micro, and against numpy where TFLite Micro cannot judge."""

import numpy as np
import pytest

from support.tflite_builder import ModelBuilder
from support.tflite_cases import CASES, RandomModel
from support.tflite_micro_oracle import Oracle

NODES_PER_MODEL = 40


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("dtype", ["int8", "float32"])
@pytest.mark.parametrize("op", CASES)
@pytest.mark.slow
def test_random_cases_match_tflite_micro(open_model, op, dtype, seed):
    model = RandomModel(seed, dtype)
    for _ in range(NODES_PER_MODEL):
        CASES[op](model)
    data = model.build()
    session, oracle = open_model(data), Oracle(data)
    for inputs in model.input_sets():
        oracle.check(session, inputs)


def softmax_model(shape, scale):
    model = ModelBuilder()
    x = model.input("x", shape, np.int8, scale=scale)
    y = model.tensor("y", shape, np.int8, scale=1 / 256, zero_point=-128)
    model.node("SOFTMAX", [x], [y], beta=1.0)
    return model.build([y])


@pytest.mark.parametrize("scale", [0.011, 0.047, 0.17])
def test_softmax_is_exact_on_enough_values_to_tell_it_from_a_float_one(open_model, scale):
    shape = (150_000, 6)
    data = softmax_model(shape, scale)
    x = np.random.default_rng(0).integers(-128, 128, shape, np.int8)
    Oracle(data).check(open_model(data), [x])


@pytest.mark.parametrize("depth", [400, 511, 513, 5000])
def test_softmax_of_rows_whose_sum_overflows_tflite_micro(open_model, depth):
    (y,) = open_model(softmax_model((1, depth), 0.1)).run([np.zeros((1, depth), np.int8)])
    np.testing.assert_array_equal(y, np.full((1, depth), round(256 / depth) - 128))


@pytest.mark.parametrize("output_scale", [0.3, 0.9, 1.0, 2.0**40])
def test_multipliers_above_one_and_too_small_to_represent(open_model, output_scale):
    model = ModelBuilder()
    x = model.input("x", (256, 1), np.int8, scale=1.0)
    weights = model.constant("weights", np.int8([[1], [-1], [3]]), scale=1.0)
    y = model.tensor("y", (256, 3), np.int8, scale=output_scale, zero_point=5)
    model.node("FULLY_CONNECTED", [x, weights, None], [y])
    data = model.build([y])
    Oracle(data).check(open_model(data), [np.arange(-128, 128).astype(np.int8).reshape(256, 1)])


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [((), ()), ((), (3, 2)), ((2, 1, 2, 1, 2, 1, 2, 1), (3, 1, 3, 1, 3, 1, 3))],
)
def test_add_broadcasts_scalars_and_eight_dimensions(open_model, a_shape, b_shape):
    rng = np.random.default_rng(0)
    a, b = (np.asarray(rng.normal(size=shape), np.float32) for shape in (a_shape, b_shape))
    model = ModelBuilder()
    y = model.tensor("y", (a + b).shape)
    model.node("ADD", [model.input("a", a_shape), model.input("b", b_shape)], [y])
    np.testing.assert_array_equal(open_model(model.build([y])).run([a, b])[0], a + b)


def test_a_nan_passes_through_a_fused_activation(open_model):
    model = ModelBuilder()
    x, y = model.input("x", (3,)), model.tensor("y", (3,))
    model.node("ADD", [x, x], [y], fused_activation_function="RELU6")
    (found,) = open_model(model.build([y])).run([np.float32([np.nan, np.inf, -1])])
    np.testing.assert_array_equal(found, [np.nan, 6, 0])


def test_reshape_of_state_gives_its_initial_value(open_model):
    model = ModelBuilder()
    state = model.tensor("state", (2, 2), np.int8, scale=1.0, zero_point=-7, is_variable=True)
    flat = model.tensor("flat", (4,), np.int8, scale=1.0, zero_point=-7)
    x = model.input("x", (4,), np.int8, scale=1.0)
    y = model.tensor("y", (4,), np.int8, scale=1.0)
    model.node("RESHAPE", [state], [flat], new_shape=[4])
    model.node("ADD", [x, flat], [y])
    data = model.build([y])
    Oracle(data).check(open_model(data), [np.int8([1, 2, 3, 4])])


def float_node(op, operands, output_type=np.float32):
    model = ModelBuilder()
    y = model.tensor("y", operands[0].shape, output_type)
    model.node(op, [model.input(f"x{i}", x.shape) for i, x in enumerate(operands)], [y])
    return model.build([y])


@pytest.mark.parametrize(
    ("op", "operands", "right"),
    [
        ("FLOOR_DIV", [[0.5, 1, 2, 3], [0.1] * 4], np.float32([4, 9, 19, 29])),
        ("SQUARED_DIFFERENCE", [[np.inf, 1e30], [0, 0]], np.float32([np.inf, np.inf])),
        ("CAST", [[200.5, -200.5, -1.9, np.inf, np.nan]], np.int8([127, -128, -1, 127, 0])),
        ("CAST", [[2**31, -(2**31), -np.inf]], np.int32([2**31 - 1, -(2**31), -(2**31)])),
        ("CAST", [[-1, 3e9, 2**32]], np.uint32([0, 3_000_000_000, 2**32 - 1])),
    ],
)
def test_floats_at_the_limits_of_precision_and_range(open_model, op, operands, right):
    operands = list(np.float32(operands))
    data = float_node(op, operands, right.dtype)
    np.testing.assert_array_equal(Oracle(data).trace(operands)[0][0], right)
    np.testing.assert_array_equal(open_model(data).run(operands)[0], right)
