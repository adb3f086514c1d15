"""Times a part of a model with the clock of the engine's own process."""

from __future__ import annotations

import math
from collections.abc import Callable

from nodestep_proto.generated import types_pb2 as types
from nodestep_server.backends.engines.instances import Instance, Pass
from nodestep_server.backends.timings import timing_of

CLOCK = types.Counter(name="monotonic", kind=types.COUNTER_KIND_TIME, frequency_hz=10**9, bits=64)

_BATCH_NS = 500_000_000
"""Repeats follow each other in the engine's process for about this long, with no call between."""
_MARGIN = 1.1


def measure(
    instance: Instance, inputs: Pass, options: types.TimingOptions, rest: Callable[[float], None]
) -> types.Timing:
    instance.run(inputs)
    return repeat_timing(instance.time, options, rest)


def repeat_timing(
    time: Callable[[int, int], list[int]],
    options: types.TimingOptions,
    rest: Callable[[float], None],
) -> types.Timing:
    """`time` takes a number of calls and of repeats, and gives each repeat's nanoseconds."""
    number, least_ns = options.number or 1, options.min_repeat_ms * 10**6
    (repeat_ns,) = time(number, 1)
    while repeat_ns < least_ns:
        number = math.ceil(number * _MARGIN * least_ns / max(repeat_ns, 1))
        (repeat_ns,) = time(number, 1)

    repeat, period = options.repeat or 1, options.repeats_to_cooldown or 1
    batch = 1 if options.cooldown_interval_ms else max(_BATCH_NS // max(repeat_ns, 1), 1)
    ticks = [repeat_ns]
    while len(ticks) < repeat:
        if (len(ticks) - 1) % period == 0:
            rest(options.cooldown_interval_ms / 1000)
        ticks += time(number, min(batch, repeat - len(ticks)))
    return timing_of(CLOCK, ticks, number)
