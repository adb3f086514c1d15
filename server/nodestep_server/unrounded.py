"""What quantized nodes compute before they round, for telling rounding from a fault.

Formulas go by the reference kernel that a node is bound to, so they serve every model format.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from nodestep_server.lowering import load_lowerings
from nodestep_server.lowering.binding import LOWERINGS, Params, Prepared, Unsupported
from nodestep_server.model.graph import Array, Graph, Node, Tensor

_FLOAT32_SLACK = 0.001
"""In steps. Covers engines that scale in float32, and multipliers cut to 31 bits."""


class Unrounded(NamedTuple):
    results: Array
    """In stored units, with the zero point and without clamping."""
    tie_distances: Array
    """How near to a tie a result must lie for sound kernels to round it apart."""


_Fields = Mapping[str, Any]
_Formula = Callable[[Sequence[Any], _Fields, tuple[int, ...]], Unrounded]


def compute_unrounded(graph: Graph, node: Node, values: Mapping[Tensor, Array]) -> Unrounded | None:
    """Both arrays have the output's shape. None if there is no formula for this node."""
    load_lowerings(graph.format)
    if node.problem or (graph.format, node.op) not in LOWERINGS:
        return None
    try:
        binding = LOWERINGS[graph.format, node.op](node)
    except Unsupported:
        return None
    formula = _FORMULAS.get(binding.kernel or "")
    if formula is None or not isinstance(binding.params, Params):
        return None
    operands = [_operand(each, values) for each in binding.inputs]
    shape = node.outputs[0].shape
    results, distances = formula(operands, binding.params.fields, shape)
    distances = np.broadcast_to(distances, results.shape)
    return Unrounded(results.reshape(shape), distances.reshape(shape))


def _operand(given: Tensor | Prepared | None, values: Mapping[Tensor, Array]) -> Array | None:
    if given is None:
        return None
    data = values.get(given, given.data) if isinstance(given, Tensor) else given.data
    return np.asarray(data, np.float64)


def _real(mantissa: Any, shift: Any) -> Any:
    return mantissa * 2.0 ** (shift - 31)


def _tie_distance(shift: Any) -> Array:
    """Rounding before a right shift, as well as in it, moves a result by half of a finer step."""
    return np.where(shift < 0, 2.0 ** (shift - 1), 0) + _FLOAT32_SLACK


def _requantize(sums: Array, operands: Sequence[Any], fields: _Fields) -> Unrounded:
    _, _, bias, table = operands
    mantissas, shifts = table.T
    sums = sums if bias is None else sums + bias.ravel()
    results = sums * _real(mantissas, shifts) + fields["output"]["zero_point"]
    return Unrounded(results, _tie_distance(shifts))


def _taps(x: Array, window: _Fields, shape: tuple[int, ...]) -> Iterator[tuple[int, int, Array]]:
    """For each tap of the window, what it reads at every output position. Padding is zero."""

    def positions(axis: _Fields, outputs: int, inputs: int) -> Iterator[tuple[int, Array, Array]]:
        for tap in range(axis["size"]):
            at = np.arange(outputs) * axis["stride"] - axis["padding"] + tap * axis["dilation"]
            inside = (at >= 0) & (at < inputs)
            if inside.any():
                yield tap, np.where(inside, at, 0), inside

    for i, rows, rows_inside in positions(window["height"], shape[1], x.shape[1]):
        for j, columns, columns_inside in positions(window["width"], shape[2], x.shape[2]):
            inside = np.outer(rows_inside, columns_inside)[:, :, None]
            yield i, j, x[:, rows[:, None], columns] * inside


def _conv(operands: Sequence[Any], fields: _Fields, shape: tuple[int, ...]) -> Unrounded:
    x, weights = operands[0] - fields["input_zero_point"], operands[1]
    channels, _, _, group_inputs = weights.shape
    groups = x.shape[3] // group_inputs
    sums = np.zeros(shape)
    for i, j, read in _taps(x, fields["window"], shape):
        grouped = read.reshape(-1, groups, group_inputs).transpose(1, 0, 2)
        filters = weights[:, i, j].reshape(groups, channels // groups, group_inputs)
        sums += (grouped @ filters.transpose(0, 2, 1)).transpose(1, 0, 2).reshape(shape)
    return _requantize(sums, operands, fields)


def _depthwise(operands: Sequence[Any], fields: _Fields, shape: tuple[int, ...]) -> Unrounded:
    x, weights = operands[0] - fields["input_zero_point"], operands[1]
    x = np.repeat(x, shape[3] // x.shape[3], axis=3)
    sums = np.zeros(shape)
    for i, j, read in _taps(x, fields["window"], shape):
        sums += read * weights[0, i, j]
    return _requantize(sums, operands, fields)


def _dense(operands: Sequence[Any], fields: _Fields, shape: tuple[int, ...]) -> Unrounded:
    x, weights = operands[0] - fields["input_zero_point"], operands[1]
    return _requantize(x.reshape(-1, weights.shape[1]) @ weights.T, operands, fields)


def _add(operands: Sequence[Any], fields: _Fields, shape: tuple[int, ...]) -> Unrounded:
    a, b = (
        (values - fields[name]["zero_point"]) * _real(**fields[name]["multiplier"])
        for values, name in zip(operands, "ab", strict=True)
    )
    output = fields["output_multiplier"]
    results = (a + b) * 2.0 ** fields["left_shift"] * _real(**output)
    return Unrounded(
        np.asarray(results + fields["output"]["zero_point"]), _tie_distance(output["shift"])
    )


def _average_pool(operands: Sequence[Any], fields: _Fields, shape: tuple[int, ...]) -> Unrounded:
    (x,) = operands
    sums = sum(read for _, _, read in _taps(x, fields["window"], shape))
    counts = sum(read for _, _, read in _taps(np.ones_like(x[..., :1]), fields["window"], shape))
    return Unrounded(np.asarray(sums / np.maximum(counts, 1)), np.array(_FLOAT32_SLACK))


_FORMULAS: dict[str, _Formula] = {
    "reference/conv_s8": _conv,
    "reference/depthwise_s8": _depthwise,
    "reference/dense_s8": _dense,
    "reference/add_s8": _add,
    "reference/avg_pool_s8": _average_pool,
}
