"""Layers with state: UNIDIRECTIONAL_SEQUENCE_LSTM and SVDF."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from nodestep_server.lowering.binding import Binding, Params, Unsupported, lowers
from nodestep_server.lowering.fixed_point import multiplier
from nodestep_server.lowering.operands import (
    expect_filled,
    expect_output_shape,
    expect_same_encoding,
    expect_state,
    only_output,
    required_inputs,
    scale_and_zero_point,
    shared_type,
    symmetric_scale,
)
from nodestep_server.lowering.tflite.activation import float_range, unclamped_output
from nodestep_server.lowering.tflite.lstm_variants import bind_variant, is_variant
from nodestep_server.lowering.weighted import expect_bias
from nodestep_server.model.graph import Node, Tensor

# Where TFLite keeps the kernel's operands: the input, 8 weights, 4 biases and 2 states.
_LSTM_OPERANDS = (*range(9), *range(12, 16), 18, 19)
# For each type of activation, those of the weights, the biases and the cell.
_LSTM_TYPES = {
    "float32": ("float32", "float32", "float32"),
    "int8": ("int8", "int32", "int16"),
    "int16": ("int8", "int64", "int16"),
}
_GATE_SUM_SCALE = 2.0**-12
_GATE_SCALE = 2.0**-15


@lowers(
    "tflite",
    "UNIDIRECTIONAL_SEQUENCE_LSTM",
    types=" ".join(_LSTM_TYPES),
    note="Coupled gates, peepholes, projection and layer normalization as in LiteRT, not in int16. "
    "RELU in floats only.",
)
def lower_lstm(node: Node) -> Binding:
    if is_variant(node):
        return bind_variant(node)
    operands = _lstm_operands(node)
    x, *weights, hidden, cell = operands[:9] + operands[13:]
    output = only_output(node)
    dtype = shared_type(" ".join(_LSTM_TYPES), x, hidden, output)
    weight_type, bias_type, cell_type = _LSTM_TYPES[dtype]
    shared_type(weight_type, *weights)
    shared_type(cell_type, cell)
    expect_filled(x, 3, "an input")
    expect_filled(weights[0], 2, "weights")
    time_major, units = node.attrs["time_major"], weights[0].shape[0]
    if [each.shape for each in weights] != [(units, x.shape[2])] * 4 + [(units, units)] * 4:
        raise Unsupported(f"its weights do not all fit {units} units and the input {x}")
    for bias in operands[9:13]:
        expect_bias(bias, bias_type, units)
    for state in (hidden, cell):
        expect_state(state, x.shape[1 if time_major else 0] * units)
    expect_output_shape(output, (*x.shape[:2], units))

    clip = node.attrs["cell_clip"] if node.attrs["cell_clip"] > 0 else math.inf
    if dtype == "float32":
        fields = {"time_major": time_major, "cell_range": (-clip, clip)}
        kernel, params = "lstm_f32", Params("ns_lstm_float_params", fields)
    else:
        expect_same_encoding(hidden, output)
        fields = {"time_major": time_major, **_lstm_scaling(x, weights, hidden, cell, clip)}
        kernel, params = "lstm_quantized", Params("ns_lstm_quantized_params", fields)
    return Binding(f"reference/{kernel}", operands, params, updates=[hidden, cell])


def _lstm_operands(node: Node) -> list[Tensor]:
    operands = list(filter(None, map(node.input, _LSTM_OPERANDS)))
    if len(operands) < len(_LSTM_OPERANDS):
        raise Unsupported("it lacks some of the weights, biases or state of four separate gates")
    return operands


def _lstm_scaling(
    x: Tensor, weights: list[Tensor], hidden: Tensor, cell: Tensor, clip: float
) -> dict[str, Any]:
    def to_gate(source: Tensor, matrix: Tensor) -> dict[str, int]:
        sum_scale = scale_and_zero_point(source)[0] * symmetric_scale(matrix)
        return multiplier(sum_scale / _GATE_SUM_SCALE)

    cell_scale = symmetric_scale(cell)
    shift = math.log2(cell_scale / _GATE_SUM_SCALE)
    if abs(shift - round(shift)) > 1e-3 or not -31 <= shift <= 14:
        raise Unsupported(f"the cell's scale is {cell_scale:g}; expected a small power of two")
    limit = int(min(clip / cell_scale, 32767))
    return {
        "input_zero_point": scale_and_zero_point(x)[1],
        "from_input": [to_gate(x, matrix) for matrix in weights[:4]],
        "from_hidden": [to_gate(hidden, matrix) for matrix in weights[4:]],
        "to_cell": multiplier(_GATE_SCALE**2 / cell_scale),
        "to_hidden": multiplier(_GATE_SCALE**2 / scale_and_zero_point(hidden)[0]),
        "cell_to_tanh": {"factor": 3 << max(round(shift), 0), "shift": max(-round(shift), 0)},
        "cell_range": (-32768 if clip == math.inf else -limit, limit),
        "hidden": unclamped_output(hidden),
    }


@lowers(
    "tflite",
    "SVDF",
    types="float32 int8",
    note="State may be int16. As in TFLite Micro, int8 state can wrap, and an int8 output has no "
    "fused activation.",
)
def lower_svdf(node: Node) -> Binding:
    x, feature_weights, time_weights = required_inputs(node, 3, optional=2)
    bias, state, output = node.input(3), node.input(4), only_output(node)
    if state is None:
        raise Unsupported("its state is left out")
    is_float = shared_type("float32 int8", x, feature_weights, output) == "float32"
    shared_type("float32" if is_float else "int8 int16", time_weights, state)
    expect_filled(x, 2, "an input")
    expect_filled(time_weights, 2, "time weights")
    (batches, depth), filters, rank = x.shape, time_weights.shape[0], node.attrs["rank"]
    if feature_weights.shape != (filters, depth) or rank < 1 or filters % rank:
        raise Unsupported(f"{feature_weights} and {time_weights} do not fit {x} with rank {rank}")
    expect_bias(bias, "float32" if is_float else "int32", filters // rank)
    expect_state(state, batches * time_weights.size)
    expect_output_shape(output, (batches, filters // rank))

    inputs = [x, feature_weights, time_weights, bias, state]
    if is_float:
        params = Params("ns_svdf_float_params", {"range": float_range(node)})
        return Binding("reference/svdf_f32", inputs, params, updates=[state])
    scale, zero_point = scale_and_zero_point(x)
    state_scale = (
        symmetric_scale(state) if state.dtype == np.int16 else scale_and_zero_point(state)[0]
    )
    sum_scale = state_scale * symmetric_scale(time_weights)
    # TFLite Micro saturates before it adds the state's zero point, and lets the result wrap.
    stored = unclamped_output(state)
    stored["range"] = {end: stored["zero_point"] + limit for end, limit in stored["range"].items()}
    fields = {
        "input_zero_point": zero_point,
        "to_state": multiplier(scale * symmetric_scale(feature_weights) / state_scale),
        "state": stored,
        "to_output": multiplier(sum_scale / scale_and_zero_point(output)[0]),
        "output": unclamped_output(output),
    }
    params = Params("ns_svdf_quantized_params", fields)
    return Binding("reference/svdf_s8", inputs, params, updates=[state])
