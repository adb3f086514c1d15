"""The kernels for microcontrollers, each set on its emulated board, against TFLite Micro.
tests/fuzz runs them under sanitizers."""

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

TARGETS = {"dsp": M4, "helium": "qemu:mps3-an547", "scalar": "qemu:riscv32-virt"}

# For each model: the arena's limit on the M4; its limit elsewhere, which is the reference kernels'
# arena plus CMSIS-NN's scratch; and the instructions on the M4, which must not rise.
BUDGETS = {
    "kws_ref_model": (17_000, 16_056 + 256, 4_262_097),
    "pretrainedResnet_quant": (52_000, 49_212 + 2_304, 16_491_303),
    "vww_96_int8": (57_000, 55_424 + 1_024, 13_954_901),
    "ad01_int8": (1_200, 812 + 12, 422_598),  # No scratch, but a byte for each packed tensor.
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


def deep_dense(model):
    """Depths either side of one and two vectors of bytes."""
    depth, units = model.pick(15, 16, 17, 31, 32, 35), model.between(1, 9)
    model.weighted("FULLY_CONNECTED", ([2, depth], [units, depth], [2, units]), 0)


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


# For each kernel: the sets that have it, and how many nodes of each kind to try.
CASES = {
    "conv_s8": ("dsp helium scalar", {usual("CONV_2D"): 24, wide_conv: 4, dead_channels: 10}),
    "depthwise_s8": ("dsp helium scalar", {usual("DEPTHWISE_CONV_2D"): 30, wide_depthwise: 4}),
    "dense_s8": ("dsp helium scalar", {usual("FULLY_CONNECTED"): 16, deep_dense: 10}),
    "matmul_s8": ("dsp", {usual("BATCH_MATMUL"): 30}),
    "add_s8": ("dsp helium scalar", {large_sum: 16}),
    "mul_s8": ("dsp scalar", {usual("MUL"): 30}),
    "avg_pool_s8": ("dsp", {usual("AVERAGE_POOL_2D"): 30}),
    "max_pool_s8": ("dsp", {usual("MAX_POOL_2D"): 30}),
    "conv_f32": ("dsp helium", {wide_conv: 16}),
    "depthwise_f32": ("dsp helium", {wide_depthwise: 5}),
    "dense_f32": ("dsp helium", {usual("FULLY_CONNECTED"): 16}),
    "matmul_f32": ("dsp", {usual("BATCH_MATMUL"): 30}),
}


@pytest.mark.parametrize(
    ("target", "kernel"),
    [(TARGETS[isa], f"{isa}/{name}") for name, (isas, _) in CASES.items() for isa in isas.split()],
)
def test_odd_shapes_and_extreme_values(target, kernel, open_model):
    model = RandomModel(1, "int8" if kernel.endswith("s8") else "float32")
    for case, count in CASES[kernel.split("/")[1]][1].items():
        for _ in range(count):
            case(model)
    data = model.build()
    reference = open_model(data, kernels="reference")
    with nodestep.open(data, target) as session:
        assert sum(node.kernel == kernel for node in session.nodes) >= 4
        for inputs in model.input_sets()[::3]:
            Oracle(data).check(session, inputs)
            assert traced(reference, list(inputs)) == traced(session, None)  # Floats too.
        assert not session.check_memory().findings


@pytest.mark.parametrize("name", BUDGETS)
@pytest.mark.parametrize("target", TARGETS.values())
def test_instructions_code_and_arena_stay_within_their_limits(shared, monkeypatch, target, name):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    benchmark = importlib.import_module("microcontrollers")
    board, model = target.removeprefix("qemu:"), shared / "models" / f"{name}.tflite"
    goal, cost = benchmark.GOALS[board], benchmark.cost_of(board, model)
    assert cost.instructions <= goal.limit * goal.counts[benchmark.NAMES.index(name)]
    if goal.max_code_bytes:
        assert 0 < benchmark.kernel_code_bytes(board, model) <= goal.max_code_bytes
    m4_arena_bytes, arena_bytes, m4_instructions = BUDGETS[name]
    if target == M4:
        assert cost.instructions <= m4_instructions
    assert cost.arena_bytes <= (m4_arena_bytes if target == M4 else arena_bytes)
