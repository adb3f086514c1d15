"""The LSTM in all its forms. As for SVDF, the referee keeps its own state."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from nodestep_server.model.graph import Array
from nodestep_server.referee.arithmetic import (
    FUNCTION_NEAR_ONE,
    error_of,
    products,
    sigmoid,
    through,
)
from nodestep_server.referee.bounds import FLOAT_SHARE
from nodestep_server.referee.formulas import (
    EPSILON,
    TIE,
    Call,
    Number,
    Result,
    dequantize,
    encoding,
    formula,
    is_quantized,
    scale_of,
)
from nodestep_server.referee.tflite.options import CLAMPS
from nodestep_server.referee.tflite.recurrent import recall
from nodestep_server.referee.tflite.weighted import hybrid_error, real_bias

# Inputs. The first four are those of the input gate, which the other gates' follow.
_WEIGHTS, _RECURRENT, _BIAS, _NORM = 1, 5, 12, 20
_PROJECTION, _PROJECTION_BIAS, _HIDDEN, _CELL = 16, 17, 18, 19
_INPUT_GATE, _FORGET_GATE, _CANDIDATE, _OUTPUT_GATE = range(4)
_PEEPHOLES = {_INPUT_GATE: 9, _FORGET_GATE: 10, _OUTPUT_GATE: 11}
_SHOWN = 4
"""Among the intermediates, the cells' output. Those before it are the gates' sums."""
_GATE_SUM_STEP = 2.0**-12
_TABLE_ERROR, _SERIES_ERROR = 8 * 2.0**-15, 13 * 2.0**-15
"""Of the int16 sigmoid and tanh: TFLite Micro's, and LiteRT's at their worst."""
_NORM_STEP = 2.0**-10

_Estimate = tuple[Array, Array]
"""A value, and how far a sound kernel's may be from it."""


@formula("tflite", "UNIDIRECTIONAL_SEQUENCE_LSTM")
def lstm(call: Call) -> Result:
    """Each step starts from the output that the judged side gave in the step before.

    So only the cell carries an error from step to step, and the forget gate shrinks that.
    """

    def by_step(values: Array) -> Array:
        return values if call.attrs["time_major"] else values.swapaxes(0, 1)

    x, layer = by_step(call.real(0)), _Layer(call)
    observed = [by_step(dequantize(call.output, each)) for each in call.observed]
    hidden, before = recall(call, _HIDDEN).value.reshape(x.shape[1], -1), recall(call, _CELL)
    cell = before.value.reshape(x.shape[1], -1), np.asarray(error_of(before))
    gates = {k: _Gate(call, k, x) for k in range(4) if _has(call, _WEIGHTS + k)}
    outputs = []
    for step in range(len(x)):
        sums = {k: partial(gate.sums, step, hidden) for k, gate in gates.items()}
        cell, output = layer.advance(sums, cell)
        outputs.append(output)
        hidden = observed[0][step] if observed else output[0]
    call.state[call.tensor(_HIDDEN)], call.state[call.tensor(_CELL)] = Result(hidden), Result(*cell)
    values, errors = (by_step(np.stack(each)) for each in zip(*outputs, strict=True))
    return Result(values, errors)


def _has(call: Call, index: int | None) -> bool:
    return index is not None and call.has(index) and bool(call.raw(index).size)


def _clipped(estimate: _Estimate, low: float, high: float) -> _Estimate:
    return through(lambda each: np.clip(each, low, high), *estimate)


def _float_sums(call: Call, x: Array, weights: Array, bias: Number) -> _Estimate:
    """A vector of weights is a matrix's diagonal."""
    times = np.multiply if weights.ndim == 1 else np.matmul
    result = products(times, x, weights, bias, len(weights))
    return result.value, np.asarray(error_of(result) + hybrid_error(call, times, x, weights))


class _Gate:
    def __init__(self, call: Call, index: int, x: Array) -> None:
        self._call, self._is_fixed = call, is_quantized(call.output)
        self._recurrent = call.real(_RECURRENT + index).T
        has_peephole = _has(call, _PEEPHOLES.get(index))
        self._peephole = call.real(_PEEPHOLES[index]) if has_peephole else None
        self._norm = call.real(_NORM + index) if _has(call, _NORM + index) else None
        self._step = _GATE_SUM_STEP
        if self._norm is None:
            scales = scale_of(call.tensor(0)) * encoding(call.tensor(_WEIGHTS + index))[0].ravel()
            bias = real_bias(call, _BIAS + index, scales)
        else:
            self._norm_step, bias = scale_of(call.tensor(_NORM + index)), 0.0
            self._bias = real_bias(call, _BIAS + index, self._norm_step * _NORM_STEP)
            self._step = scale_of(call.node.intermediates[index]) if self._is_fixed else 0
        self._from_input = self._part(x, call.real(_WEIGHTS + index).T, bias)

    def sums(self, step: int, hidden: Array, cell: _Estimate) -> _Estimate:
        """What its activation reads."""
        first, error = (each[step] for each in self._from_input)
        second, second_error = self._part(hidden, self._recurrent, 0.0)
        sums, error = first + second, error + second_error
        if self._is_fixed:
            # TFLite Micro saturates both parts of the sum, and LiteRT only the first.
            sums = self._saturated(self._saturated(first) + self._saturated(second))
            error = error + np.abs(sums - self._saturated(self._saturated(first) + second))
        if self._peephole is not None:
            seen = self._peephole * cell[0]
            rounding = 0.75 * self._step if self._is_fixed else 4 * EPSILON * np.abs(seen)
            error = error + np.abs(self._peephole) * cell[1] + rounding
            sums = self._saturated(sums + seen) if self._is_fixed else sums + seen
        return (sums, error) if self._norm is None else self._normalized(sums, error, self._norm)

    def _part(self, x: Array, weights: Array, bias: Number) -> _Estimate:
        if not self._is_fixed:
            return _float_sums(self._call, x, weights, bias)
        sums = x @ weights + bias
        return sums, 0.75 * self._step + np.abs(sums) * 2.0**-15

    def _saturated(self, sums: Array) -> Array:
        return np.asarray(np.clip(sums, -(2**15) * self._step, 2**15 * self._step))

    def _normalized(self, sums: Array, error: Array, weights: Array) -> _Estimate:
        def mean(values: Array) -> Array:
            return np.asarray(values.mean(1, keepdims=True))

        count, centred = sums.shape[1], sums - mean(sums)
        spread = np.sqrt(mean(centred**2) + (0 if self._is_fixed else 1e-8))
        normal = np.where(spread > 0, centred / spread, 0)
        if self._is_fixed:
            # The variance loses its fraction, as do the mean and the reciprocal of the count.
            lost = self._step**2 + mean(sums**2) * (2**20 % count) / 2**20
            lost += 2 * np.abs(mean(sums)) * self._step * _NORM_STEP
            rounding = 2 * _NORM_STEP + np.abs(normal) * 2.0**-12
        else:
            lost, rounding = 0 * spread, FLOAT_SHARE * np.abs(normal)
            error = error + 4 * EPSILON * mean(np.abs(sums))
        least = np.sqrt(np.maximum((spread - np.sqrt(mean(error**2))).clip(0) ** 2 - lost, 0))
        moved = (error + mean(error) + np.abs(normal) * (spread - least)) / least + rounding
        value = normal * weights + self._bias
        # Where rounding is all that the sums have for a spread, anything may come out.
        error = np.where(least > 0, moved, 2**15) * np.abs(weights)
        if not self._is_fixed:
            return value, error + 2 * EPSILON * np.abs(value)
        limit = 2**15 * _GATE_SUM_STEP
        return _clipped((value, error + self._norm_step + _GATE_SUM_STEP), -limit, limit)


class _Layer:
    def __init__(self, call: Call) -> None:
        self._call, self._is_fixed = call, is_quantized(call.output)
        extras = *_PEEPHOLES.values(), _PROJECTION, _NORM + _FORGET_GATE
        # TFLite Micro has only the plain form.
        self._is_plain = _has(call, _WEIGHTS) and not any(_has(call, each) for each in extras)
        fixed_error = _TABLE_ERROR if self._is_plain else _SERIES_ERROR
        self._curve_error = fixed_error if self._is_fixed else FUNCTION_NEAR_ONE + FLOAT_SHARE
        self._activation: Callable[[Array], Array] = np.tanh
        if (name := call.attrs["fused_activation_function"]) != "TANH":
            if self._is_fixed or name == "NONE":
                raise NotImplementedError("no engine has that activation")
            self._activation = lambda each: np.clip(each, *CLAMPS[name])

    def advance(
        self, sums: Mapping[int, Callable[[_Estimate], _Estimate]], cell: _Estimate
    ) -> tuple[_Estimate, _Estimate]:
        """The next cell and output. `sums` gives each gate's, from the cell that it sees."""
        f, df = self._through(sigmoid, sums[_FORGET_GATE](cell))
        g, dg = self._through(self._activation, sums[_CANDIDATE](cell))
        i, di = 1 - f, df
        if _INPUT_GATE in sums:
            i, di = self._through(sigmoid, sums[_INPUT_GATE](cell))
        before, inherited = cell
        kept = np.minimum(f + df, 1) * inherited + df * np.abs(before)
        value, drift = f * before + i * g, kept + di * np.abs(g) + (i + di) * dg
        limit, step = self._limit("cell_clip"), 0.0
        if self._is_fixed:
            step = scale_of(self._call.tensor(_CELL))
            limit = min(limit, 2**15 * step)
        value, drift = _clipped((value, drift + 2 * step), -limit, limit)
        cell = value, drift + step

        o, do = self._through(sigmoid, sums[_OUTPUT_GATE](cell))
        squashed, slack = self._through(self._activation, cell)
        return cell, self._output((o * squashed, do * np.abs(squashed) + (o + do) * slack))

    def _through(self, function: Callable[[Array], Array], estimate: _Estimate) -> _Estimate:
        value, error = through(function, *estimate)
        return value, error + self._curve_error

    def _limit(self, option: str) -> float:
        return float(self._call.attrs[option]) if self._call.attrs[option] > 0 else math.inf

    def _output(self, shown: _Estimate) -> _Estimate:
        call = self._call
        if self._is_fixed and not self._is_plain:
            return self._stored_by_litert(shown)
        if not _has(call, _PROJECTION):
            return shown
        weights, limit = call.real(_PROJECTION).T, self._limit("proj_clip")
        bias = call.real(_PROJECTION_BIAS) if _has(call, _PROJECTION_BIAS) else 0.0
        value, error = _float_sums(call, shown[0], weights, bias)
        return _clipped((value, error + shown[1] @ np.abs(weights)), -limit, limit)

    def _stored_by_litert(self, shown: _Estimate) -> _Estimate:
        """It has an encoding of its own for the cells' output, which may then be projected."""
        call = self._call
        inner_step, inner_zero = map(float, encoding(call.node.intermediates[_SHOWN]))
        step, zero = map(float, encoding(call.output))
        steps, error = shown[0] / inner_step, shown[1] / inner_step
        if not _has(call, _PROJECTION):
            return (steps + inner_zero - zero) * step, error * step
        # It subtracts that zero point, and adds it back as it projects.
        ends = np.ceil(steps - error - 0.5 - TIE), np.floor(steps + error + 0.5 + TIE)
        low, high = np.clip(ends, inner_zero - 128, inner_zero + 127)
        steps, error = (low + high) / 2, (high - low) / 2
        weights = call.real(_PROJECTION).T * inner_step
        value = steps @ weights
        if _has(call, _PROJECTION_BIAS):
            scale = inner_step * scale_of(call.tensor(_PROJECTION))
            value = value + real_bias(call, _PROJECTION_BIAS, scale)
        # The limit is on the stored value, whatever its zero point.
        stated = np.float32(max(call.attrs["proj_clip"], 0)) / np.float32(step)
        limit = math.floor(min(float(stated), 127)) or math.inf
        projected = value, error @ np.abs(weights)
        return _clipped(projected, (-limit - zero) * step, (limit - zero) * step)
