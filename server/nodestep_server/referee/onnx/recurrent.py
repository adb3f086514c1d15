"""RNN, GRU and LSTM. Each step starts from the output that the judged side gave in the step before.

So rounding does not add up, except in an LSTM's cell, where the forget gate shrinks it.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from nodestep_server.model.graph import Array
from nodestep_server.referee.arithmetic import (
    FUNCTION_NEAR_ONE,
    added,
    error_of,
    multiplied,
    products,
    sigmoid,
    through,
)
from nodestep_server.referee.bounds import FLOAT_SHARE
from nodestep_server.referee.formulas import TIE, Call, Result, formula
from nodestep_server.referee.onnx.integers import dynamic_scale

_QUANTIZED_LSTM = "com.microsoft.DynamicQuantizeLSTM"
_WEIGHTS, _RECURRENCE, _BIAS, _LENGTHS, _HIDDEN, _CELL, _PEEPHOLES = range(1, 8)
_SCALES = {_WEIGHTS: 8, _RECURRENCE: 10}
_DEFAULT_ACTIVATIONS = {"RNN": "Tanh", "GRU": "Sigmoid Tanh"}
_CURVES: dict[str, Callable[[Array], Array]] = {
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": sigmoid,
    "tanh": np.tanh,
}


@formula("onnx", f"GRU LSTM RNN {_QUANTIZED_LSTM}")
def recurrent(call: Call) -> list[Result]:
    directions = [_Direction(call, k).run() for k in range(len(call.raw(_WEIGHTS)))]
    results = []
    for parts in zip(*directions, strict=True):
        # Each is [steps,] batches, units. The directions go before the batches.
        value = np.stack([each.value for each in parts], -3)
        error = np.stack([error_of(each) + np.zeros(each.value.shape) for each in parts], -3)
        if call.attrs.get("layout"):
            value, error = np.moveaxis(value, -2, 0), np.moveaxis(error, -2, 0)
        results.append(Result(value, error))
    return results[: len(call.node.outputs)]


def _part(whole: Result, key: int | tuple[slice | Array, ...]) -> Result:
    return Result(whole.value[key], np.asarray(whole.error)[key])


def _complement(gate: Result) -> Result:
    return Result(1 - gate.value, gate.error)


def _either(condition: Array, chosen: Result, other: Result) -> Result:
    value = np.where(condition, chosen.value, other.value)
    return Result(value, np.where(condition, error_of(chosen), error_of(other)))


class _Direction:
    def __init__(self, call: Call, index: int) -> None:
        self._call, self._index, attrs = call, index, call.attrs
        self._weights = {k: self._matrix(k) for k in (_WEIGHTS, _RECURRENCE)}
        self._units, width = self._weights[_RECURRENCE].shape
        biases = call.wide(_BIAS)[index] if call.has(_BIAS) else np.zeros(2 * width)
        self._biases = {_WEIGHTS: biases[:width], _RECURRENCE: biases[width:]}
        defaults = _DEFAULT_ACTIVATIONS.get(call.node.op, "Sigmoid Tanh Tanh").split()
        names = attrs.get("activations", "").split()[index * len(defaults) :] or defaults
        self._activations = [name.lower() for name in names]

    def run(self) -> tuple[Result, Result, Result]:
        """Every step's output, the last one, and the last cell."""
        call, x = self._call, self._batches_last(self._call.wide(0))
        steps, batches = len(x), np.arange(x.shape[1])
        lengths = call.raw(_LENGTHS) if call.has(_LENGTHS) else np.full(len(batches), steps)
        is_backwards = call.attrs.get("direction") == "reverse" or self._index == 1
        from_input = self._project(self._as_multiplied(x), _WEIGHTS)
        last, cell = (Result(self._first(k, lengths)) for k in (_HIDDEN, _CELL))
        hidden = last.value
        values, errors = np.zeros((2, steps, *hidden.shape))
        for done in range(steps):
            is_live = done < lengths
            now = np.where(is_live & is_backwards, lengths - 1 - done, done), batches
            output, next_cell = self._step(_part(from_input, now), hidden, cell)
            live = is_live[:, None]
            last, cell = _either(live, output, last), _either(live, next_cell, cell)
            values[now] = np.where(live, output.value, 0)
            errors[now] = np.where(live, error_of(output), 0)
            given = (
                self._batches_last(call.observed[0])[:, self._index] if call.observed else values
            )
            hidden = np.where(live, given[now], hidden)
        return Result(values, errors), last, cell

    def _batches_last(self, values: Array) -> Array:
        """Before the units or features, as in the default layout."""
        return np.moveaxis(values, 0, -2) if self._call.attrs.get("layout") else values

    def _first(self, index: int, lengths: Array) -> Array:
        """An empty sequence ends in zeros."""
        if not self._call.has(index):
            return np.zeros((len(lengths), self._units))
        given = self._batches_last(self._call.wide(index))[self._index]
        return np.where(lengths[:, None] > 0, given, 0)

    def _matrix(self, index: int) -> Array:
        """With a column for each gate and unit."""
        call = self._call
        if call.node.op != _QUANTIZED_LSTM:
            return np.asarray(call.wide(index)[self._index].T)
        operands = index, _SCALES[index], _SCALES[index] + 1
        stored, scale, zero_point = (call.raw(k)[self._index].astype(float) for k in operands)
        return np.asarray((stored - zero_point) * scale)

    def _as_multiplied(self, x: Array) -> Result:
        """8-bit weights take a vector that has been rounded to 8 bits."""
        if self._call.node.op != _QUANTIZED_LSTM:
            return Result(x)
        scale = dynamic_scale(x)
        if self._call.may_quantize:  # ONNX Runtime gives each thread's rows a scale of their own.
            return Result(x, scale * (0.5 + TIE))
        low, high = (np.rint(x / scale + nudge) * scale for nudge in (-TIE, TIE))
        return Result((low + high) / 2, (high - low) / 2)

    def _project(self, x: Result, index: int) -> Result:
        weights = self._weights[index]
        sums = products(np.matmul, x.value, weights, self._biases[index], len(weights))
        inherited = np.broadcast_to(error_of(x), x.value.shape) @ np.abs(weights)
        return Result(sums.value, error_of(sums) + inherited)

    def _gates(self, sums: Result) -> list[Result]:
        starts = range(0, sums.value.shape[1], self._units)
        return [_part(sums, np.s_[:, start : start + self._units]) for start in starts]

    def _activate(self, which: int, x: Result, clips: bool = True) -> Result:
        name = self._activations[which]
        limit = self._call.attrs.get("clip", math.inf) if clips else math.inf
        value, error = through(
            lambda each: _CURVES[name](np.clip(each, -limit, limit)), x.value, error_of(x)
        )
        return Result(value, error + (0 if name == "relu" else FUNCTION_NEAR_ONE + FLOAT_SHARE))

    def _step(self, from_input: Result, hidden: Array, cell: Result) -> tuple[Result, Result]:
        """The next output and cell."""
        from_hidden = self._project(self._as_multiplied(hidden), _RECURRENCE)
        if self._call.node.op == "RNN":
            return self._activate(0, added(from_input, from_hidden)), cell
        if self._call.node.op == "GRU":
            return self._gru_step(from_input, from_hidden, Result(hidden)), cell
        return self._lstm_step(added(from_input, from_hidden), cell)

    def _gru_step(self, from_input: Result, from_hidden: Result, hidden: Result) -> Result:
        sums = self._gates(added(from_input, from_hidden))
        update, reset = (self._activate(0, each) for each in sums[:2])
        if self._call.attrs.get("linear_before_reset"):
            recalled = multiplied(reset, self._gates(from_hidden)[2])
        else:
            recalled = self._gates(self._project(multiplied(reset, hidden), _RECURRENCE))[2]
        candidate = self._activate(1, added(self._gates(from_input)[2], recalled))
        return added(multiplied(_complement(update), candidate), multiplied(update, hidden))

    def _lstm_step(self, sums: Result, cell: Result) -> tuple[Result, Result]:
        """The gates are input, output, forget and candidate."""
        call, gates = self._call, self._gates(sums)

        def gate(index: int, seen: Result) -> Result:
            if not call.has(_PEEPHOLES):
                return self._activate(0, gates[index])
            peephole = call.wide(_PEEPHOLES)[self._index].reshape(3, -1)[index]
            return self._activate(0, added(gates[index], multiplied(Result(peephole), seen)))

        entering = gate(0, cell)
        kept = _complement(entering) if call.attrs.get("input_forget") else gate(2, cell)
        cell = added(multiplied(kept, cell), multiplied(entering, self._activate(1, gates[3])))
        return multiplied(gate(1, cell), self._activate(2, cell, clips=False)), cell
