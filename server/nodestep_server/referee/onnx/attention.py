"""Attention. Its tensors are taken as batches, heads, positions and depth."""

from __future__ import annotations

import math

import numpy as np

from nodestep_server.model.graph import Array
from nodestep_server.referee import arithmetic
from nodestep_server.referee.arithmetic import error_of, products
from nodestep_server.referee.formulas import Call, Result, formula

_MASK, _PAST_KEYS, _PAST_VALUES, _KEY_COUNTS = range(3, 7)


@formula("onnx", "Attention")
def attention(call: Call) -> list[Result]:
    if call.output.dtype != np.float32:
        raise NotImplementedError("a kernel may round the scores to the narrower type")
    q, k, v = (_by_head(call, index) for index in range(3))
    if call.has(_PAST_KEYS):
        k = np.concatenate([call.wide(_PAST_KEYS), k], 2)
        v = np.concatenate([call.wide(_PAST_VALUES), v], 2)
    keys, values = (np.repeat(each, q.shape[1] // k.shape[1], 1) for each in (k, v))
    scale = call.attrs.get("scale", 1 / math.sqrt(q.shape[3]))
    scores = products(np.matmul, q * scale, keys.swapaxes(2, 3), 0.0, q.shape[3])
    capped = _capped(scores, call.attrs["softcap"])
    masked = _masked(capped, _bias(call, q.shape[2], k.shape[2]))
    shares = _shares(masked)

    sums = products(np.matmul, shares.value, values, 0.0, k.shape[2])
    y, error = sums.value, error_of(sums) + error_of(shares) @ np.abs(values)
    # ONNX Runtime takes the lowest float for -inf, and gives zeros if a row has nothing else.
    or_zeros = np.where(masked.value.max(-1, keepdims=True) <= np.finfo(np.float32).min, 0, y)
    if call.raw(0).ndim == 3:
        y, error, or_zeros = (each.swapaxes(1, 2) for each in (y, error, or_zeros))
    shown = (scores, capped, masked, shares)[call.attrs["qk_matmul_output_mode"]]
    output = Result(y, error, alternatives=[or_zeros])
    return [output, Result(k), Result(v), shown][: len(call.node.outputs)]


def _by_head(call: Call, index: int) -> Array:
    x = call.wide(index)
    if x.ndim == 4:
        return x
    heads = call.attrs["kv_num_heads" if index else "q_num_heads"]
    return x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)


def _capped(scores: Result, cap: float) -> Result:
    if cap <= 0:
        return scores
    value, error = arithmetic.through(
        lambda x: cap * np.tanh(x / cap), scores.value, error_of(scores)
    )
    return Result(value, error + error_of(arithmetic.approximated(value, cap)))


def _bias(call: Call, queries: int, keys: int) -> Array:
    """What is added to each score. It is -inf for a key that the query cannot see."""
    bias = np.zeros(keys)
    if call.has(_MASK):
        mask = call.wide(_MASK)
        mask = np.where(mask, 0, -np.inf) if mask.dtype == bool else mask
        margins = [(0, 0)] * (mask.ndim - 1) + [(0, keys - mask.shape[-1])]
        bias = np.pad(mask, margins, constant_values=-np.inf)
    first = np.array(call.raw(_PAST_KEYS).shape[2] if call.has(_PAST_KEYS) else 0)
    if call.has(_KEY_COUNTS):
        counts = call.raw(_KEY_COUNTS).reshape(-1, 1, 1, 1)
        first, bias = counts - queries, np.where(np.arange(keys) < counts, bias, -np.inf)
    ahead = np.arange(keys) - (np.arange(queries)[:, None] + first)
    after = 0 if call.attrs["is_causal"] else call.attrs.get("right_window_size", -1)
    for distance, most in ((ahead, after), (-ahead, call.attrs.get("left_window_size", -1))):
        if most >= 0:
            bias = np.where(distance <= most, bias, -np.inf)
    return bias


def _masked(scores: Result, bias: Array) -> Result:
    """In float32, a mask of -1e9 swallows the score, which matters if a whole row is masked."""
    value = scores.value + bias
    low, high = (np.asarray(value + sign * error_of(scores), np.float32) for sign in (-1, 1))
    error = np.maximum(error_of(scores), np.maximum(high - value, value - low))
    return Result(value, np.where(np.isneginf(value), 0, error))


def _shares(scores: Result) -> Result:
    """A query that sees no key gives zeros."""
    exact = arithmetic.softmax(scores.value, (-1,), logarithm=False)
    shifted, error = scores.value - scores.value.max(-1, keepdims=True), error_of(scores)
    least, most = np.exp(shifted - error), np.exp(shifted + error)
    above = np.fmin(most / least.sum(-1, keepdims=True), 1) - exact.value
    below = exact.value - least / most.sum(-1, keepdims=True)
    is_blind = np.isneginf(scores.value).all(-1, keepdims=True)
    total_error = np.maximum(above, below) + error_of(exact)
    return Result(np.where(is_blind, 0, exact.value), np.where(is_blind, 0, total_error))
