"""The forms of UNIDIRECTIONAL_SEQUENCE_LSTM that LiteRT has and TFLite Micro lacks."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from nodestep_server.c_runtime import lib
from nodestep_server.lowering.binding import Binding, Params, Unsupported
from nodestep_server.lowering.fixed_point import multiplier
from nodestep_server.lowering.operands import (
    expect_filled,
    expect_output_shape,
    expect_same_encoding,
    expect_state,
    only_output,
    scale_and_zero_point,
    shared_type,
    symmetric_scale,
)
from nodestep_server.lowering.tflite.activation import activation_bounds, unclamped_output
from nodestep_server.model.graph import Node, Tensor

_INPUT, _PROJECTION, _PROJECTION_BIAS, _HIDDEN, _CELL = 0, 16, 17, 18, 19
_PEEPHOLES = (9, 10, None, 11)
_SHOWN = 4
"""Among the intermediates, the cells' output. Those before it are the gates' sums."""
# For each type of activations and matrices, those of the biases and of the other vectors.
_TYPES = {"float32": ("float32", "float32"), "int8": ("int32", "int16")}
_GATE_SUM_SCALE = 2.0**-12


class _Gate(NamedTuple):
    """In the kernel's order."""

    input_weights: Tensor | None
    recurrent_weights: Tensor | None
    bias: Tensor | None
    peephole: Tensor | None
    norm: Tensor | None


def _operand(node: Node, index: int | None) -> Tensor | None:
    """Old converters wrote an empty tensor for one that is left out."""
    tensor = None if index is None else node.input(index)
    return tensor if tensor and tensor.size else None


def _gates(node: Node) -> list[_Gate]:
    return [
        _Gate(*(_operand(node, index) for index in (1 + k, 5 + k, 12 + k, peephole, 20 + k)))
        for k, peephole in enumerate(_PEEPHOLES)
    ]


def is_variant(node: Node) -> bool:
    def is_plain(gate: _Gate) -> bool:
        has_matrix = gate.recurrent_weights is not None and len(gate.recurrent_weights.shape) != 1
        return has_matrix and not (gate.peephole or gate.norm)

    return (
        not all(map(is_plain, _gates(node)))
        or _operand(node, _PROJECTION) is not None
        or node.attrs["fused_activation_function"] != "TANH"
    )


def bind_variant(node: Node) -> Binding:
    gates, output = _gates(node), only_output(node)
    x, hidden, cell = (_required(node.input(index)) for index in (_INPUT, _HIDDEN, _CELL))
    projection, bias = _operand(node, _PROJECTION), _operand(node, _PROJECTION_BIAS)
    dtype = shared_type(" ".join(_TYPES), x, hidden, output)
    bias_type, vector_type = _TYPES[dtype]
    expect_filled(x, 3, "an input")
    cells = _required(gates[1].bias).size
    width = projection.shape[0] if projection and projection.shape else cells
    _expect(projection, dtype, width, cells)
    _expect(bias, bias_type, width)
    shared_type(vector_type, cell)
    batches = x.shape[1 if node.attrs["time_major"] else 0]
    expect_state(hidden, batches * width)
    expect_state(cell, batches * cells)
    expect_output_shape(output, (*x.shape[:2], width))

    inputs: list[Tensor | None] = [x, hidden, cell, projection, bias]
    if gates[0].input_weights is None:
        inputs += [None] * len(_Gate._fields)
    for gate in gates if gates[0].input_weights else gates[1:]:
        _expect(_required(gate.input_weights), dtype, cells, x.shape[2])
        _expect(_required(gate.bias), bias_type, cells)
        _expect(gate.peephole, vector_type, cells)
        _expect(gate.norm, vector_type, cells)
        recurrent = _recurrent_weights(_required(gate.recurrent_weights), dtype, cells, width)
        inputs += [gate.input_weights, recurrent, *gate[2:]]

    if dtype == "float32":
        kernel, params = "f32", Params("ns_lstm_variant_float_params", _float_fields(node))
    else:
        expect_same_encoding(hidden, output)
        fields = _quantized_fields(node, x, hidden, cell)
        kernel, params = "s8", Params("ns_lstm_variant_quantized_params", fields)
    scratch = cells * lib.NS_VARIANT_BYTES_PER_CELL
    kernel = f"reference/lstm_variant_{kernel}"
    return Binding(kernel, inputs, params, scratch, updates=[hidden, cell])


def _required(tensor: Tensor | None) -> Tensor:
    if tensor is None:
        raise Unsupported("it lacks its input, its state, or a gate's weights or bias")
    return tensor


def _expect(tensor: Tensor | None, dtype: str, *shape: int) -> None:
    if tensor and (tensor.dtype.name, tensor.shape) != (dtype, shape):
        raise Unsupported(f"expected {tensor.name!r} to be {dtype}{list(shape)}, found {tensor}")


def _recurrent_weights(weights: Tensor, dtype: str, cells: int, width: int) -> Tensor:
    """A float layer in which each cell sees only its own output stores just the diagonal."""
    is_diagonal = dtype == "float32" and len(weights.shape) == 1 and cells == width
    _expect(weights, dtype, *([cells] if is_diagonal else [cells, width]))
    return weights


def _limit(node: Node, option: str) -> float:
    return float(node.attrs[option]) if node.attrs[option] > 0 else math.inf


def _float_fields(node: Node) -> dict[str, Any]:
    activation = node.attrs["fused_activation_function"]
    if activation == "NONE":
        raise Unsupported("it has no activation; expected TANH or a kind of RELU")
    return {
        "time_major": node.attrs["time_major"],
        "uses_tanh": activation == "TANH",
        "activation_range": (0, 0) if activation == "TANH" else activation_bounds(node),
        "cell_range": (-_limit(node, "cell_clip"), _limit(node, "cell_clip")),
        "projection_range": (-_limit(node, "proj_clip"), _limit(node, "proj_clip")),
    }


def _scale(tensor: Tensor) -> np.float32:
    """LiteRT works its multipliers out in float32."""
    return np.float32(scale_and_zero_point(tensor)[0])


def _intermediate(node: Node, index: int) -> Tensor:
    if len(node.intermediates) != _SHOWN + 1:
        raise Unsupported(
            f"expected {_SHOWN + 1} intermediate tensors, which hold its inner scales, "
            f"found {len(node.intermediates)}"
        )
    if not (tensor := node.intermediates[index]).is_known:
        raise Unsupported(tensor.problem)
    return tensor


def _clipped_range(node: Node, option: str, tensor: Tensor) -> tuple[int, int]:
    """As in LiteRT, it limits the stored values, whatever their zero point."""
    limits = np.iinfo(tensor.dtype)
    steps = int(np.minimum(np.float32(_limit(node, option)) / _scale(tensor), limits.max))
    is_clipped = steps and node.attrs[option] > 0
    return (-steps, steps) if is_clipped else (limits.min, limits.max)


@np.errstate(all="ignore")
def _quantized_fields(node: Node, x: Tensor, hidden: Tensor, cell: Tensor) -> dict[str, Any]:
    if (activation := node.attrs["fused_activation_function"]) != "TANH":
        raise Unsupported(f"its activation is {activation}; expected TANH for int8")
    bits = 15 + math.log2(symmetric_scale(cell))
    if abs(bits - round(bits)) > 1e-3 or not 0 <= round(bits) <= lib.NS_MAX_CELL_INTEGER_BITS:
        raise Unsupported(
            f"the cell's scale is {_scale(cell):g}; expected a power of two from 2^-15 to 2^-9"
        )
    sources = _scale(x), _scale(hidden), np.float32(2.0 ** (round(bits) - 15))
    shown, projection = _intermediate(node, _SHOWN), _operand(node, _PROJECTION)
    shared_type("int8", shown)
    fields: dict[str, Any] = {
        "time_major": node.attrs["time_major"],
        "input_zero_point": scale_and_zero_point(x)[1],
        "hidden_zero_point": scale_and_zero_point(hidden)[1],
        "gates": [_gate_scaling(node, k, gate, *sources) for k, gate in enumerate(_gates(node))],
        "cell_integer_bits": round(bits),
        "cell_range": _clipped_range(node, "cell_clip", cell),
        "to_shown": multiplier(float(np.float32(2.0**-30) / _scale(shown))),
        "shown": unclamped_output(shown),
    }
    if projection:
        # LiteRT subtracts this zero point, and adds it back as it projects.
        fields["shown"]["zero_point"] *= -1
        fields["to_projected"] = _product(projection, _scale(shown), _scale(hidden))
        limits = _clipped_range(node, "proj_clip", hidden)
        fields["projected"] = {"zero_point": fields["hidden_zero_point"], "range": limits}
    return fields


def _product(weights: Tensor, source: np.float32, target: np.float32) -> dict[str, int]:
    return multiplier(float(np.float32(symmetric_scale(weights)) * source / target))


def _gate_scaling(
    node: Node, index: int, gate: _Gate, x: np.float32, hidden: np.float32, cell: np.float32
) -> dict[str, Any]:
    if gate.input_weights is None:
        return {}
    step = _scale(_intermediate(node, index)) if gate.norm else np.float32(_GATE_SUM_SCALE)
    fields: dict[str, Any] = {
        "from_input": _product(gate.input_weights, x, step),
        "from_hidden": _product(_required(gate.recurrent_weights), hidden, step),
    }
    if gate.peephole:
        fields["from_cell"] = _product(gate.peephole, cell, step)
    if gate.norm:
        scale = symmetric_scale(gate.norm)
        fields["from_norm"] = multiplier(scale / _GATE_SUM_SCALE, max_shift=20)
        fields["least_variance"] = max(1, int(10000 * np.float32(scale)))
    return fields
