"""Test data made of the values on which two implementations of an operator tend to part."""

import numpy as np


def awkward_values(rng, shape, dtype, *, finite=False):
    """An array of ties, ends of the type, infinities and long constant runs, among plain values.

    With `finite`, floats stay small enough for their sums and products not to overflow. No value
    is a NaN, because few operators say what becomes of one.
    """
    dtype = np.dtype(dtype)
    count = int(np.prod(shape, dtype=np.int64))
    if dtype.kind == "b":
        values = rng.random(count) < rng.choice([0.0, 0.1, 0.5, 0.9, 1.0])
    else:
        pools = _float_pools(rng, dtype, finite) if dtype.kind == "f" else _int_pools(rng, dtype)
        # Some arrays draw on one pool only, so that a rare value does not hide all the others.
        chosen = rng.permutation(len(pools))[: rng.integers(1, len(pools) + 1)]
        values = np.stack([rng.choice(pools[i], count) for i in chosen])
        values = values[rng.integers(len(chosen), size=count), np.arange(count)]
    if count and rng.random() < 0.25:
        start = rng.integers(count) if rng.random() < 0.5 else 0
        values[start : start + rng.integers(count // 2, count + 1)] = values[start]
    return values.reshape(shape)


def _float_pools(rng, dtype, finite):
    info = np.finfo(dtype)
    halves = (np.arange(-8, 9) / 2).astype(dtype)
    ties = halves[halves != 0]
    pools = [
        rng.normal(0, 2, 256),
        halves,
        np.concatenate([np.nextafter(ties, info.max), np.nextafter(ties, info.min)]),
        # Quotients of tenths are whole in one precision and just short of it in another.
        np.arange(-30, 31) / 10,
        [0.0, -0.0, 1.0, -1.0, 127.5, -128.5, 255.5, 100.0, -100.0],
    ]
    if not finite:
        large = [x for x in (2.0**15, 2.0**24, 2.0**31, 2.0**32, 2.0**63) if x < float(info.max)]
        ends = np.array([np.inf, info.max, info.tiny, info.eps, *large], dtype)
        pools.append(np.concatenate([ends, -ends]))
    return [np.asarray(pool, dtype) for pool in pools]


def _int_pools(rng, dtype):
    info = np.iinfo(dtype)
    # A float cannot tell 2**24 + 1 from its neighbour, nor a double 2**53 + 1.
    powers = [sign * (2**bits + 1) for bits in (6, 7, 8, 15, 24, 31, 53) for sign in (1, -1)]
    pools = [
        rng.integers(info.min, info.max, 256, dtype, endpoint=True),
        range(max(info.min, -4), 5),
        [info.min, info.min + 1, info.max - 1, info.max, 0],
        [x for x in powers if info.min <= x <= info.max],
    ]
    return [np.asarray(pool, dtype) for pool in pools]
