"""RNN, GRU and LSTM."""

from __future__ import annotations

import math

import numpy as np

from nodestep_server.c_runtime import lib
from nodestep_server.lowering.binding import Binding, Params, Unsupported
from nodestep_server.lowering.onnx.operands import choice, expect_floats
from nodestep_server.lowering.onnx.registry import FLOAT, lowers_onnx
from nodestep_server.lowering.operands import expect_filled, required_inputs, shared_type
from nodestep_server.model.graph import Node

_QUANTIZED_LSTM = "com.microsoft.DynamicQuantizeLSTM"
_LSTM = lib.NS_CELL_LSTM, "Sigmoid Tanh Tanh"
_GATES_AND_ACTIVATIONS = {
    "RNN": (lib.NS_CELL_RNN, "Tanh"),
    "GRU": (lib.NS_CELL_GRU, "Sigmoid Tanh"),
    "LSTM": _LSTM,
    _QUANTIZED_LSTM: _LSTM,
}
_ACTIVATIONS = {"sigmoid": lib.NS_GATE_SIGMOID, "tanh": lib.NS_GATE_TANH, "relu": lib.NS_GATE_RELU}
_NOTE = "the activations Sigmoid, Tanh and Relu"


@lowers_onnx("GRU", "LSTM", "RNN", types=FLOAT, note=_NOTE)
@lowers_onnx(_QUANTIZED_LSTM, types=FLOAT, note=f"{_NOTE}; no sequence lengths")
def lower_recurrent(node: Node) -> Binding:
    x, weights, recurrence = required_inputs(node, 3, optional=9)
    expect_filled(x, 3, "an input")
    expect_filled(recurrence, 3, "recurrent weights")
    gates, _ = _GATES_AND_ACTIVATIONS[node.op]
    direction = choice(node, "direction", ("forward", "reverse", "bidirectional"), "forward")
    directions = 2 if direction == "bidirectional" else 1
    batch_first = bool(node.attrs.get("layout"))
    steps, batches = x.shape[1::-1] if batch_first else x.shape[:2]
    depth, units = x.shape[2], node.attrs.get("hidden_size", recurrence.shape[2])
    width = gates * units

    if node.op == _QUANTIZED_LSTM:
        _expect_quantized(node, 1, 8, (directions, depth, width))
        _expect_quantized(node, 2, 10, (directions, units, width))
    else:
        expect_floats(weights, (directions, width, depth), "weights")
        expect_floats(recurrence, (directions, width, units), "recurrent weights")
    expect_floats(node.input(3), (directions, 2 * width), "a bias")
    if (lengths := node.input(4)) and (lengths.dtype != np.int32 or lengths.shape != (batches,)):
        raise Unsupported(f"expected sequence lengths of int32[{batches}], found {lengths}")
    state = (batches, directions, units) if batch_first else (directions, batches, units)
    for tensor in (node.input(5), node.input(6), *node.outputs[1:]):
        expect_floats(tensor, state, "a state")
    expect_floats(node.input(7), (directions, 3 * units), "peepholes")

    fields = {
        "gates": gates,
        "steps": steps,
        "batches": batches,
        "depth": depth,
        "units": units,
        "directions": directions,
        "last_goes_backwards": direction != "forward",
        "batch_first": batch_first,
        "resets_after_product": bool(node.attrs.get("linear_before_reset")),
        "couples_gates": bool(node.attrs.get("input_forget")),
        "clip": node.attrs.get("clip", math.inf),
        "activations": _activations(node, directions),
    }
    return Binding(
        "reference/sequence_f32",
        [node.input(index) for index in range(lib.NS_SEQUENCE_OPERANDS)],
        Params("ns_sequence_params", fields),
        scratch_bytes=4 * 2 * (batches + gates) * units,
    )


def _activations(node: Node, directions: int) -> list[list[int]]:
    defaults = _GATES_AND_ACTIVATIONS[node.op][1].split()
    names, each = node.attrs.get("activations", "").split() or defaults * 2, len(defaults)
    if len(names) < each * directions or any(name.lower() not in _ACTIVATIONS for name in names):
        raise Unsupported(f"expected {each * directions} of {_NOTE}, found {', '.join(names)}")
    codes = [_ACTIVATIONS[name.lower()] for name in names]
    return [codes[k * each : (k + 1) * each] for k in range(directions)]


def _expect_quantized(node: Node, index: int, scale_index: int, shape: tuple[int, ...]) -> None:
    weights, scale, zero_point = map(node.input, (index, scale_index, scale_index + 1))
    if not (weights and scale and zero_point) or node.input(4):
        raise Unsupported("expected scales and zero points, and no sequence lengths")
    shared_type("int8 uint8", weights, zero_point)
    shared_type(FLOAT, scale)
    if weights.shape != shape:
        raise Unsupported(f"expected weights of shape {list(shape)}, found {weights}")
    if scale.shape not in (shape[:1], shape[::2]) or zero_point.shape != scale.shape:
        raise Unsupported(f"the scale {scale} and zero point {zero_point} do not suit {weights}")
