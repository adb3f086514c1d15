"""The Cortex-M kernels on the emulated M4, against TFLite Micro. tests/fuzz runs them under
sanitizers."""

import importlib

import numpy as np
import pytest

import nodestep
from support.boards import traced
from support.servers import ROOT
from support.tflite_cases import RandomModel
from support.tflite_micro_oracle import Oracle
from support.tflite_more_cases import ALL_CASES
from support.tools import M4

pytestmark = pytest.mark.needs(M4)

ARENA_LIMITS = {
    "kws_ref_model": 17_000,
    "pretrainedResnet_quant": 52_000,
    "vww_96_int8": 57_000,
    "ad01_int8": 1_200,
}


def large_sum(model):
    """Enough elements for tables, with either input broadcast along either axis."""
    full = [model.between(16, 19), model.between(16, 19)]
    shapes = model.pick(list, reversed)([full, model.pick(full, [1], full[1:], [full[0], 1])])
    inputs = [model.input(shape, model.encoding()) for shape in shapes]
    options = {"fused_activation_function": model.pick("NONE", "RELU")}
    model.node(model.pick("ADD", "SUB"), inputs, full, model.encoding(4 * model.scale()), **options)


def wide_conv(model):
    before, size, after, options = model.window(dilated=True)
    depth, channels = model.between(1, 9), model.between(5, 18)
    shapes = [2, *before, depth], [channels, *size, depth], [2, *after, channels]
    model.weighted("CONV_2D", shapes, 0, **options)


def wide_depthwise(model):
    before, size, after, options = model.window(dilated=True)
    channels = model.pick(8, 16, 24)
    shapes = [2, *before, channels], [1, *size, channels], [2, *after, channels]
    model.weighted("DEPTHWISE_CONV_2D", shapes, 3, depth_multiplier=1, **options)


def usual(op):
    return lambda model: ALL_CASES[op](model, op)


def dead_channels(model):
    """As converters leave them: a tiny scale, and a bias that nearly fills an int32."""
    scales = 2.0 ** model.rng.uniform(-33, -24, 9)
    weights = model.builder.constant("w", np.full((9, 1, 1, 8), 127, np.int8), scale=scales)
    bias = np.int32(model.rng.choice([-1, 1], 9) * model.rng.uniform(2**29, 2**30.9, 9))
    inputs = [model.input([1, 1, 3, 8], model.encoding(1.0)), weights]
    inputs.append(model.builder.constant("b", bias, scale=scales))
    options = {"padding": "VALID", "stride_h": 1, "stride_w": 1}
    options |= {"dilation_h_factor": 1, "dilation_w_factor": 1}
    model.node("CONV_2D", inputs, [1, 1, 3, 9], {"scale": 1.0, "zero_point": 3}, **options)


@pytest.mark.parametrize(
    ("kernel", "case", "count"),
    [
        ("conv_s8", usual("CONV_2D"), 30),
        ("conv_s8", dead_channels, 10),
        ("depthwise_s8", usual("DEPTHWISE_CONV_2D"), 50),
        ("dense_s8", usual("FULLY_CONNECTED"), 20),
        ("matmul_s8", usual("BATCH_MATMUL"), 30),
        ("add_s8", large_sum, 16),
        ("mul_s8", usual("MUL"), 30),
        ("avg_pool_s8", usual("AVERAGE_POOL_2D"), 30),
        ("max_pool_s8", usual("MAX_POOL_2D"), 30),
        ("conv_f32", wide_conv, 16),
        ("depthwise_f32", wide_depthwise, 10),
        ("dense_f32", usual("FULLY_CONNECTED"), 16),
        ("matmul_f32", usual("BATCH_MATMUL"), 30),
    ],
)
def test_odd_shapes_and_extreme_values(kernel, case, count, open_model):
    model = RandomModel(1, "int8" if kernel.endswith("s8") else "float32")
    for _ in range(count):
        case(model)
    data = model.build()
    reference = open_model(data, kernels="reference")
    with nodestep.open(data, M4) as session:
        assert sum(node.kernel == f"dsp/{kernel}" for node in session.nodes) >= 4
        for inputs in model.input_sets()[::3]:
            Oracle(data).check(session, inputs)
            assert traced(reference, list(inputs)) == traced(session, None)  # Floats too.
        assert not session.check_memory().findings


@pytest.mark.parametrize("name", ARENA_LIMITS)
def test_instructions_and_code_stay_below_cmsis_nn_within_the_arena(shared, monkeypatch, name):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    benchmark = importlib.import_module("cortex_m")
    cost = benchmark.cost_of(shared / "models" / f"{name}.tflite")
    assert cost.instructions <= 0.9 * benchmark.CMSIS_NN_INSTRUCTIONS[name]
    assert 0 < cost.code_bytes <= benchmark.CMSIS_NN_CODE_BYTES
    assert cost.arena_bytes <= ARENA_LIMITS[name]
