"""SVDF. The referee keeps its own state, so a kernel may lay out its state as it likes."""

from __future__ import annotations

import numpy as np

from nodestep_server.model.graph import Array
from nodestep_server.referee.arithmetic import (
    error_of,
    products,
    tie_distance,
)
from nodestep_server.referee.formulas import (
    Call,
    Result,
    dequantize,
    encoding,
    formula,
    is_quantized,
    scale_of,
)
from nodestep_server.referee.tflite.options import activated
from nodestep_server.referee.tflite.weighted import hybrid_error, real_bias


def recall(call: Call, index: int) -> Result:
    return call.state.get(call.tensor(index)) or Result(call.real(index), 0.0)


@formula("tflite", "SVDF")
def svdf(call: Call) -> Result:
    x, features, taps = call.real(0), call.real(1).T, call.real(2)
    shape, state = (len(x), *taps.shape), call.tensor(4)
    newest = products(np.matmul, x, features, 0.0, len(features))
    value, error = newest.value, error_of(newest) + hybrid_error(call, np.matmul, x, features)
    if is_quantized(state):
        value, error = _stored_activations(call, value)
    before = recall(call, 4)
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
