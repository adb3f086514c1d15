"""Faults that the explainer was not made for: their cause may be unknown, but never wrong."""

from pathlib import Path

import numpy as np
import pytest

import nodestep
from support.tflite_builder import ModelBuilder

KERNEL = Path(__file__).with_name("blind_faults.c")
TRUE_CAUSES = {
    "PADS_WITH_ONE": {"padding_value"},
    "PADS_AFTER_ONLY": {"padding_side"},
    "REPEATS_THE_EDGE": {"padding_value"},
    "LAST_INPUT_CHANNELS": {"dropped_terms"},
    "LAST_FILTER_ROW": {"dropped_terms"},
    "NO_BIAS": {"bias"},
    "NEXT_CHANNELS_BIAS": {"bias"},
    "BIAS_TWICE": {"bias"},
    "ADDS_INPUT_ZERO_POINT": {"input_zero_point"},
    "NO_OUTPUT_ZERO_POINT": {"output_offset"},
    "LAST_CHANNELS_SCALE": {"one_scale"},
    "SHIFT_OFF_BY_ONE": set(),
    "SHIFTS_WITHOUT_ROUNDING": {"truncation"},
    "SATURATES_AT_16_BITS": {"narrow_accumulator"},
    "WRAPS_AT_OUTPUT": {"missing_clamp"},
    "FILTER_TRANSPOSED": {"transposed_layout"},
    "FILTER_MIRRORED": {"transposed_layout"},
    "UNSIGNED_WEIGHTS": set(),
    "PLANAR_OUTPUT": {"transposed_layout"},
    "SUM_NOT_CLEARED": set(),
    "LAST_ROW_UNWRITTEN": {"unwritten_output", "dropped_pixels"},
}


def convolution():
    model, rng = ModelBuilder(), np.random.default_rng(0)
    scales = np.float32(rng.uniform(0.002, 0.004, 5))
    x = model.input("x", (1, 7, 6, 6), np.int8, scale=0.02, zero_point=-19)
    weights = model.constant("w", rng.integers(-127, 128, (5, 3, 3, 6), np.int8), scale=scales)
    bias = model.constant("b", rng.integers(-9000, 9000, 5, np.int32), scale=0.02 * scales)
    y = model.tensor("y", (1, 7, 6, 5), np.int8, scale=0.03, zero_point=11)
    steps = {"stride_h": 1, "stride_w": 1, "dilation_h_factor": 1, "dilation_w_factor": 1}
    model.node("CONV_2D", [x, weights, bias], [y], padding="SAME", **steps)
    return model.build([y])


def compared(server, fault):
    options = {"kernels": KERNEL, "cflags": f"-DFAULT={fault}"}
    with nodestep.open(convolution(), server.url, **options) as session:
        return nodestep.compare(session)


def test_the_kernel_is_right_without_a_fault(trusting_server):
    assert not compared(trusting_server, "HEALTHY").wrong


@pytest.mark.slow
@pytest.mark.parametrize("fault", TRUE_CAUSES)
def test_the_node_is_blamed_and_no_wrong_cause_is_given(trusting_server, fault):
    found = compared(trusting_server, fault)
    cause = found.nodes[0].cause
    assert [node.index for node in found.wrong] == [0]
    assert cause is None or cause.kind in TRUE_CAUSES[fault]
