"""Timing two sides in turns, so that both meet the same load.

The ratio is that of their medians; the minima beside it show how much of either is noise.
"""

from __future__ import annotations

import statistics
import time
from collections import Counter
from collections.abc import Callable

import numpy as np
from rows import Row

import nodestep

Sampler = Callable[[], float]
"""Gives one measurement, in seconds."""


def race(name: str, limit: float, rounds: int, sides: dict[str, Sampler]) -> Row:
    """The first side's median over the second's. Further sides are only shown."""
    samples = np.array([[sample() for sample in sides.values()] for _ in range(rounds)]).T
    detail = "; ".join(
        f"{side} {duration(statistics.median(times))} (least {duration(min(times))})"
        for side, times in zip(sides, samples, strict=True)
    )
    ours, theirs = map(statistics.median, samples[:2])
    return Row(name, float(ours / theirs), limit, detail)


def duration(seconds: float) -> str:
    return f"{seconds * 1e6:,.0f} us" if seconds < 0.01 else f"{seconds * 1e3:,.1f} ms"


def wall_time(call: Callable[[], object], number: int = 1) -> float:
    started = time.perf_counter()
    for _ in range(number):
        call()
    return (time.perf_counter() - started) / number


def peer_time(infer: Callable[[], object], number: int) -> float:
    """As `Session.benchmark` does it: one untimed call, then the mean of `number`."""
    infer()
    return wall_time(infer, number)


def our_time(session: nodestep.Session, number: int) -> float:
    return session.benchmark(number=number, repeat=1).median


def random_inputs(session: nodestep.Session) -> list[np.ndarray]:
    """Gives the session seeded noise as its inputs, and returns them."""
    rng, values = np.random.default_rng(0), []
    for position, info in enumerate(session.inputs):
        if info.quantization:
            limits = np.iinfo(info.dtype)
            noise = rng.integers(limits.min, limits.max, info.shape, endpoint=True)
        else:
            noise = rng.random(info.shape)  # Other integers may be indices, and become 0.
        values.append(noise.astype(info.dtype))
        session.set_input(position, values[-1])
    return values


def slowest_operators(session: nodestep.Session, count: int = 4) -> str:
    """Their shares of the time, with each node timed alone."""
    seconds: Counter[str] = Counter()
    for node, timing in zip(session.nodes, session.run_individual(1, 3), strict=True):
        seconds[node.op] += timing.min
    total = sum(seconds.values())
    return ", ".join(f"{op} {time / total:.0%}" for op, time in seconds.most_common(count) if time)
