"""Every stateless operator, in every type that it lists, against TFLite Micro or else LiteRT."""

from dataclasses import replace

import numpy as np
import pytest

from nodestep import TargetError
from nodestep_server.lowering import load_lowerings
from nodestep_server.lowering.binding import ANY_TYPE, SUPPORT
from nodestep_server.lowering.operands import INTEGERS, NUMBERS
from nodestep_server.model.graph import COPY
from support.tflite_builder import ModelBuilder
from support.tflite_cases import RandomModel
from support.tflite_litert_cases import ONLY_IN_LITERT, litert_results
from support.tflite_micro_oracle import Oracle
from support.tflite_more_cases import ALL_CASES, listed_types, random_model
from support.tflite_stateful_cases import STATEFUL_OPS

NODES_PER_OPERATOR = 12
WITH_TESTS_OF_THEIR_OWN = {"DENSIFY", "GELU", "TFLite_Detection_PostProcess", "TILE"}
INT8 = np.arange(-128, 128).astype(np.int8)
INT16 = np.arange(-32768, 32768).astype(np.int16)

load_lowerings("tflite")
# These move, compare or convert elements, so small whole numbers fare alike in every type.
TYPE_BLIND = [
    op for op in ALL_CASES if " ".join(SUPPORT["tflite", op].types) in (ANY_TYPE, NUMBERS)
]


def test_every_operator_has_cases():
    lowered = {op for model_format, op in SUPPORT if model_format == "tflite"} - {COPY}
    assert lowered == {*ALL_CASES, *STATEFUL_OPS, *ONLY_IN_LITERT, *WITH_TESTS_OF_THEIR_OWN}
    assert len({*ALL_CASES, *STATEFUL_OPS}) == 100


@pytest.mark.parametrize(
    ("op", "dtype"), [(op, dtype) for op in ALL_CASES for dtype in listed_types(op)]
)
def test_random_cases_match_tflite_micro(open_model, op, dtype):
    model = random_model([op], dtype, NODES_PER_OPERATOR, seed=7)
    data = model.build()
    session, oracle = open_model(data), Oracle(data)
    for inputs in model.input_sets():
        oracle.check(session, inputs)


@pytest.mark.parametrize("dtype", INTEGERS.split())
def test_integers_give_what_the_same_floats_give(open_model, dtype):
    """TFLite Micro lacks many of these, so it gets the same numbers as float32."""
    model = random_model(TYPE_BLIND, "float32", 3, seed=1)
    specs = model.builder.tensors

    def numbers(shape):
        return model.rng.integers(0, 2 if dtype == "bool" else 100, shape)

    constants = {i: numbers(s.shape) for i, s in enumerate(specs) if s.data and s.dtype == "f4"}
    inputs = [numbers(x.shape) if x.dtype == "f4" else x for x in model.input_sets()[0]]

    def model_and_inputs(data_type):
        model.builder.tensors = [
            replace(s, dtype=data_type) if s.dtype == "f4" else s for s in specs
        ]
        for index, value in constants.items():
            model.builder.tensors[index].data = value.astype(data_type).tobytes()
        types = [model.builder.tensors[index].dtype for index in model.builder.inputs]
        return model.build(), [np.asarray(x, t) for x, t in zip(inputs, types, strict=True)]

    data, values = model_and_inputs("float32")
    expected = Oracle(data).trace(values)
    data, values = model_and_inputs(dtype)
    for (node, outputs), wanted in zip(open_model(data).trace(values), expected, strict=True):
        np.testing.assert_equal(list(outputs), wanted, f"{node.op} {node.name}")


@pytest.mark.parametrize("op", ["ABS", "LEAKY_RELU", "LOGISTIC", "RELU", "RELU6", "TANH"])
def test_int16_activations_on_every_value(open_model, op):
    model = RandomModel(0, np.int16)
    for scale in [2**-12, 2**-11, 2**-10, *(2 ** model.rng.uniform(-16, -8, 8))]:
        output_scale = {"LOGISTIC": 2**-15, "TANH": 2**-15, "RELU6": scale}.get(op)
        output = {"scale": output_scale or scale * model.rng.uniform(0.5, 2)}
        options = {"alpha": model.rng.uniform(0.1, 1)} if op == "LEAKY_RELU" else {}
        model.node(op, [model.input(INT16.shape, {"scale": scale})], INT16.shape, output, **options)
    data = model.build()
    Oracle(data).check(open_model(data), [INT16] * len(model.builder.inputs))


@pytest.mark.parametrize("op", ["ELU", "HARD_SWISH", "LOGISTIC", "TANH"])
def test_int8_tables_on_every_value(open_model, op):
    model = RandomModel(0, np.int8)
    fixed = {"LOGISTIC": {"scale": 1 / 256, "zero_point": -128}, "TANH": {"scale": 1 / 128}}
    for scale in 2 ** model.rng.uniform(-12, 2, 100):
        output = fixed.get(op) or model.encoding(scale * model.rng.uniform(0.1, 2))
        model.node(op, [model.input(INT8.shape, model.encoding(scale))], INT8.shape, output)
    data = model.build()
    Oracle(data).check(open_model(data), [INT8] * len(model.builder.inputs))


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("op", ["ADD", "SUB", "MUL", "SQUARED_DIFFERENCE", "PRELU", "BATCH_MATMUL"])
def test_enough_pairs_to_tell_a_float32_multiplier_from_a_double(open_model, op, dtype):
    model = RandomModel(0, dtype)
    for _ in range(12):
        a, b, output = (model.encoding(model.rng.uniform(0.1, 0.2)) for _ in range(3))
        if op == "PRELU":
            b = {"dtype": np.int8, "scale": model.rng.uniform(0.005, 0.01)}
        elif op not in ("ADD", "SUB"):
            output["scale"] *= 16
        inputs = [model.input((256, 256 if op == "PRELU" else 1), a), model.input((1, 256), b)]
        options = {"adj_x": False} if op == "BATCH_MATMUL" else {}
        model.node(op, inputs, (256, 256), output, **options)
    data = model.build()
    Oracle(data).check(open_model(data), model.input_sets()[0])


@pytest.mark.parametrize(
    ("op", "dtype", "output"),
    [
        ("SOFTMAX", "int8", {"dtype": "int16", "scale": 2**-16, "zero_point": -32768}),
        ("SOFTMAX", "int16", {"scale": 2**-15}),
        ("LOG_SOFTMAX", "int8", {"scale": 1 / 16, "zero_point": 127}),
        ("L2_NORMALIZATION", "int8", {"scale": 1 / 128}),
    ],
)
def test_many_rows(open_model, op, dtype, output):
    model = RandomModel(0, dtype)
    for depth in (1, 2, 5, 12, 40, 1000):
        shape = (30_000 // depth, depth)
        options = {"beta": 1.0} if op == "SOFTMAX" else {}
        model.node(op, [model.input(shape, model.encoding())], shape, output, **options)
    data = model.build()
    Oracle(data).check(open_model(data), model.input_sets()[0])


def test_small_int8_quotients_which_tflite_micro_leaves_undefined(open_model):
    divisors = INT8[INT8 != 0]
    model = RandomModel(0, np.int8)
    inputs = [model.input((256, 1), {"scale": 0.3}), model.input((255,), {"scale": 1.0})]
    model.node("DIV", inputs, (256, 255), {"scale": 1.0})
    (found,) = open_model(model.build()).run([INT8[:, None], divisors])
    assert np.abs(found - 0.3 * INT8[:, None] / divisors).max() < 0.501


@pytest.mark.parametrize("option", [None, "align_corners", "half_pixel_centers"])
def test_bilinear_resize_of_an_infinity_in_each_pixel(open_model, option):
    model = RandomModel(0, np.float32)
    x = np.where(np.eye(12), np.inf, 1).astype(np.float32).reshape(12, 3, 4, 1)
    inputs = [model.input(x.shape, {}), model.integers([7, 9])]
    options = {"align_corners": False, **({option: True} if option else {})}
    model.node("RESIZE_BILINEAR", inputs, (12, 7, 9, 1), {}, **options)
    data = model.build()
    ((expected,),) = Oracle(data).trace([x])
    np.testing.assert_allclose(open_model(data).run([x])[0], expected, rtol=1e-6)


def test_space_to_batch_pads_with_the_zero_point(open_model):
    model, encoding = RandomModel(0, np.int8), {"scale": 1.0, "zero_point": -7}
    x, amounts = INT8[:120].reshape(2, 5, 4, 3), [[1, 0], [3, 2]]
    inputs = [model.input(x.shape, encoding), model.integers([2, 3]), model.integers(amounts)]
    model.node("SPACE_TO_BATCH_ND", inputs, (12, 3, 3, 3), encoding)
    padded = np.pad(x, [[0, 0], *amounts, [0, 0]], constant_values=-7)
    expected = np.concatenate([padded[:, i::2, j::3] for i in range(2) for j in range(3)])
    np.testing.assert_array_equal(open_model(model.build()).run([x])[0], expected)


def test_strided_slice_with_an_ellipsis_a_new_axis_and_offsets(open_model):
    x = np.arange(120, dtype=np.float32).reshape(2, 3, 4, 5)
    model = RandomModel(0, np.float32)
    expected = [x[1:2, None, ..., 4:0:-2], x[1:2, 1:3]]
    source = model.input(x.shape, {})
    bounds = map(model.integers, ([1, 0, 0, 4], [2, 0, 0, 0], [1, 1, 1, -2]))
    masks = {"new_axis_mask": 2, "ellipsis_mask": 4}
    model.node("STRIDED_SLICE", [source, *bounds], expected[0].shape, {}, **masks)
    bounds = map(model.integers, ([1, 1], [1, 2], [1, 1]))
    model.node("STRIDED_SLICE", [source, *bounds], expected[1].shape, {}, offset=True)
    np.testing.assert_equal(open_model(model.build()).run([x]), expected)


def test_a_reshape_to_a_computed_shape(open_model):
    model = ModelBuilder()
    x, like = model.input("x", (6,)), model.input("like", (2, 3))
    shape, y = model.tensor("shape", (2,), np.int32), model.tensor("y", (2, 3))
    model.node("SHAPE", [like], [shape], out_type="INT32")
    model.node("RESHAPE", [x, shape], [y])
    data = model.build([y])
    Oracle(data).check(open_model(data), [np.arange(6, dtype="f4"), np.ones((2, 3), "f4")])


@pytest.mark.parametrize(
    ("op", "second", "constants", "shape", "cause"),
    [
        ("GATHER", [4], [], (1,), "out of range"),
        ("GATHER", [-1], [], (1,), "out of range"),
        ("GATHER_ND", [4], [], (), "out of range"),
        ("SLICE", [3], [[2]], (2,), "outside the input"),
        ("DIV", [0], [], (4,), "division by zero"),
        ("BROADCAST_ARGS", [7], [], (4,), "do not broadcast"),
    ],
)
def test_bad_data_fails_the_node(open_model, op, second, constants, shape, cause):
    model = RandomModel(0, np.int32)
    inputs = [model.input((4,), {}), model.input((1,), {}), *map(model.integers, constants)]
    model.node(op, inputs, shape, {})
    with pytest.raises(TargetError, match=cause):
        open_model(model.build()).run([np.int32([2, 3, 4, 5]), np.int32(second)])


@pytest.mark.parametrize("dtype", ["float32", "int8", "uint8", "int32", "int64", "bool"])
def test_tile_matches_litert(open_model, dtype):
    model = RandomModel(0, dtype)
    for _ in range(NODES_PER_OPERATOR):
        shape, encoding = model.shape(model.between(1, 4)), model.encoding()
        repeats = np.array(model.shape(len(shape)), model.pick(np.int32, np.int64))
        inputs = [model.input(shape, encoding), model.builder.constant("repeats", repeats)]
        model.node("TILE", inputs, (repeats * shape).tolist(), encoding)
    data, inputs = model.build(), list(model.input_sets()[0])
    np.testing.assert_equal(open_model(data).run(inputs), litert_results(data, inputs))


@pytest.mark.parametrize("approximate", [False, True])
@pytest.mark.parametrize("dtype", SUPPORT["tflite", "GELU"].types)
def test_gelu_matches_litert_on_every_value(open_model, dtype, approximate):
    model = RandomModel(0, dtype)
    floats = np.linspace(-12, 12, 1001, dtype=np.float32)
    x = {"float32": floats, "int8": INT8, "uint8": INT8.view(np.uint8), "int16": INT16}[dtype]
    for scale in 2 ** model.rng.uniform(-8, 0, 20):
        source, target = (
            {"scale": each, "zero_point": model.between(0, 255)}
            if dtype == "uint8"
            else model.encoding(each)
            for each in (scale, scale * model.rng.uniform(0.3, 2))
        )
        model.node("GELU", [model.input(x.shape, source)], x.shape, target, approximate=approximate)
    data, inputs = model.build(), [x] * len(model.builder.inputs)
    found, expected = open_model(data).run(inputs), litert_results(data, inputs)
    if dtype == "float32":
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)
    elif dtype == "int16" and approximate:
        # The C library's tanhf is not correctly rounded, which moves a rare point of the table.
        np.testing.assert_allclose(found, expected, rtol=0, atol=1)
        assert np.not_equal(found, expected).mean() < 1e-3
    else:
        np.testing.assert_array_equal(found, expected)
