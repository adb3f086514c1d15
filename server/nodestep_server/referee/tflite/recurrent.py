"""Layers with state. The referee keeps its own, so a kernel may lay out its state as it likes."""

from __future__ import annotations

import math

import numpy as np

from nodestep_server.model.graph import Array
from nodestep_server.referee.arithmetic import (
    FUNCTION_NEAR_ONE,
    error_of,
    products,
    sigmoid,
    through,
    tie_distance,
)
from nodestep_server.referee.bounds import FLOAT_SHARE
from nodestep_server.referee.formulas import (
    Call,
    Number,
    Result,
    dequantize,
    encoding,
    formula,
    is_quantized,
    scale_of,
)
from nodestep_server.referee.tflite.options import activated
from nodestep_server.referee.tflite.weighted import hybrid_error, real_bias

_HIDDEN, _CELL = 18, 19
_LSTM_EXTRAS = (9, 10, 11, 16, 17, 20, 21, 22, 23)
_GATE_SUM_STEP, _GATE_SUM_LIMIT = 2.0**-12, 8
_GATE_ERROR = 8 * 2.0**-15
"""Of the int16 sigmoid and tanh."""


def _recall(call: Call, index: int) -> Result:
    return call.state.get(call.tensor(index)) or Result(call.real(index), 0.0)


@formula("tflite", "SVDF")
def svdf(call: Call) -> Result:
    x, features, taps = call.real(0), call.real(1).T, call.real(2)
    shape, state = (len(x), *taps.shape), call.tensor(4)
    newest = products(np.matmul, x, features, 0.0, len(features))
    value, error = newest.value, error_of(newest) + hybrid_error(call, np.matmul, x, features)
    if is_quantized(state):
        value, error = _stored_activations(call, value)
    before = _recall(call, 4)
    past, past_error = (
        np.concatenate(
            [(old + np.zeros(before.value.shape)).reshape(shape)[..., 1:], new[..., None]], 2
        )
        for old, new in ((before.value, value), (error_of(before), np.asarray(error)))
    )
    call.state[state] = Result(past, past_error)

    def filtered(values: Array, weights: Array) -> Array:
        return np.asarray((values * weights).sum(2).reshape(len(x), -1, call.attrs["rank"]).sum(2))

    scale = scale_of(state) * scale_of(call.tensor(2)) if is_quantized(state) else 1
    sums = products(filtered, past, taps, real_bias(call, 3, scale), shape[2] * call.attrs["rank"])
    inherited = filtered(past_error, np.abs(taps))
    if is_quantized(state):  # TFLite Micro applies no activation to it.
        return Result(sums.value, inherited, tie_distance(scale / scale_of(call.output)))
    return activated(call, Result(sums.value, error_of(sums) + inherited))


def _stored_activations(call: Call, value: Array) -> tuple[Array, Array]:
    """The middle of what sound kernels store, and how far the ends are from it."""
    state = call.tensor(4)
    scale, zero_point, limits = scale_of(state), encoding(state)[1], np.iinfo(state.dtype)
    slack = 0.5 + tie_distance(scale_of(call.tensor(0)) * scale_of(call.tensor(1)) / scale)
    ends = np.ceil(value / scale - slack), np.floor(value / scale + slack)
    # TFLite Micro saturates before it adds the zero point, and lets the result wrap.
    low, high = (
        dequantize(
            state,
            (np.clip(end, limits.min, limits.max) + zero_point).astype(int).astype(state.dtype),
        )
        for end in ends
    )
    return (low + high) / 2, np.abs(high - low) / 2


@formula("tflite", "UNIDIRECTIONAL_SEQUENCE_LSTM")
def lstm(call: Call) -> Result:
    """Each step starts from the output that the judged side gave in the step before.

    So only the cell carries an error from step to step, and the forget gate shrinks that.
    """
    extras = [k for k in _LSTM_EXTRAS if call.has(k) and call.raw(k).size]
    if extras or call.attrs["fused_activation_function"] != "TANH":
        raise NotImplementedError("peepholes, a projection, normalization or another activation")
    is_fixed = is_quantized(call.output)

    def by_step(values: Array) -> Array:
        return values if call.attrs["time_major"] else values.swapaxes(0, 1)

    x = by_step(call.real(0))
    observed = [by_step(dequantize(call.output, each)) for each in call.observed]
    forward, backward = (np.concatenate([*map(call.real, range(k, k + 4))]).T for k in (1, 5))
    scales = [scale_of(call.tensor(0)) * encoding(call.tensor(1 + k))[0].ravel() for k in range(4)]
    bias = np.concatenate([np.asarray(real_bias(call, 12 + k, scales[k])) for k in range(4)])
    from_input = _gate_sums(call, x, forward, bias)
    hidden = _recall(call, _HIDDEN).value.reshape(x.shape[1], -1)
    cell = _recall(call, _CELL)
    outputs = []
    for step in range(len(x)):
        from_hidden = _gate_sums(call, hidden, backward, 0.0)
        sums, error = (a[step] + b for a, b in zip(from_input, from_hidden, strict=True))
        if is_fixed:
            sums, error = _saturated(from_input[0][step], from_hidden[0], error)
        cell, output = _lstm_step(call, sums, error, cell)
        outputs.append(output)
        hidden = observed[0][step] if observed else output.value
    call.state[call.tensor(_HIDDEN)], call.state[call.tensor(_CELL)] = Result(hidden), cell
    errors = np.stack([error_of(each) for each in outputs])
    return Result(by_step(np.stack([each.value for each in outputs])), by_step(errors))


def _gate_sums(call: Call, x: Array, weights: Array, bias: Number) -> tuple[Array, Array]:
    if is_quantized(call.output):
        sums = x @ weights + bias
        return sums, 0.75 * _GATE_SUM_STEP + np.abs(sums) * 2.0**-15
    result = products(np.matmul, x, weights, bias, len(weights))
    return result.value, np.asarray(error_of(result) + hybrid_error(call, np.matmul, x, weights))


def _saturated(from_input: Array, from_hidden: Array, error: Array) -> tuple[Array, Array]:
    """TFLite Micro saturates both parts of a gate's sum, and LiteRT only the first."""

    def clip(values: Array) -> Array:
        return np.asarray(np.clip(values, -_GATE_SUM_LIMIT, _GATE_SUM_LIMIT))

    both, first = (clip(clip(from_input) + each) for each in (clip(from_hidden), from_hidden))
    return both, error + np.abs(both - first)


def _lstm_step(call: Call, sums: Array, error: Array, cell: Result) -> tuple[Result, Result]:
    """The next cell and output. The gates are input, forget, candidate and output."""
    is_fixed, units = is_quantized(call.output), sums.shape[1] // 4
    curve_error = _GATE_ERROR if is_fixed else FUNCTION_NEAR_ONE + FLOAT_SHARE
    gates, errors = through(sigmoid, sums, error)
    third = np.s_[:, 2 * units : 3 * units]
    gates[third], errors[third] = through(np.tanh, sums[third], error[third])
    i, f, g, o = gates.reshape(-1, 4, units).swapaxes(0, 1)
    di, df, dg, do = (errors + curve_error).reshape(-1, 4, units).swapaxes(0, 1)

    before = cell.value.reshape(f.shape)
    value = f * before + i * g
    drift = (
        np.minimum(f + df, 1) * error_of(cell)
        + df * np.abs(before)
        + di * np.abs(g)
        + (i + di) * dg
    )
    limit = call.attrs["cell_clip"] if call.attrs["cell_clip"] > 0 else math.inf
    if is_fixed:
        step = scale_of(call.tensor(_CELL))
        drift, limit = drift + 2 * step, min(limit, 32768 * step)
    value, drift = through(lambda each: np.clip(each, -limit, limit), value, drift)
    drift = drift + (step if is_fixed else 0)
    squashed, slack = through(np.tanh, value, drift)
    output = Result(o * squashed, do * np.abs(squashed) + (o + do) * (slack + curve_error))
    return Result(value, drift), output
