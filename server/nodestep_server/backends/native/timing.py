"""Asks the runtime's timing loop for repeats, and lets the target rest between them."""

from __future__ import annotations

import struct
import time

from nodestep_proto.errors import TargetError
from nodestep_proto.generated import types_pb2 as types
from nodestep_server.backends.native.agent import Refused
from nodestep_server.backends.native.runner import Runner
from nodestep_server.backends.timings import timing_of
from nodestep_server.c_runtime import lib

WHOLE_GRAPH: int = lib.NS_NONE

_CLOCK_TOLERANCE = 1.5
_CLOCK_SLACK_S = 0.1
_NEARLY = 0.9


def clock_of(info: types.TargetInfo) -> types.Counter | None:
    return info.counters[0] if info.counters and info.counters[0].frequency_hz else None


def time_node(runner: Runner, node: int, options: types.TimingOptions) -> types.Timing:
    clock = clock_of(runner.hold.info)
    if clock is None:
        raise TargetError("the target has no clock, so nothing can be timed on it")
    for attempt in runner.attempts():
        with attempt:
            runner.agent.channel.take_silences()
            started = time.monotonic()
            samples = _take_samples(runner, node, options)
            elapsed_s = time.monotonic() - started
    number, ticks = samples[0][0], [sample[1] for sample in samples]
    _require_credible(runner, clock, node, sum(ticks), elapsed_s)
    return timing_of(clock, ticks, number)


def execute_timed(runner: Runner) -> types.Timing | None:
    clock = clock_of(runner.hold.info)
    if clock is None:
        runner.execute(len(runner.graph.nodes) - 1)
        return None
    ticks = sum(count_nodes(runner, 0, completes_pass=True))
    if not ticks and any(runner.plan.kernels.values()):
        # The timing loop can tell a coarse clock from a stuck one.
        return time_node(runner, WHOLE_GRAPH, types.TimingOptions())
    return timing_of(clock, [ticks], 1)


def count_nodes(runner: Runner, counter: int, *, completes_pass: bool = False) -> list[int]:
    flags = lib.NS_EXECUTE_TICKS | (0 if completes_pass else lib.NS_EXECUTE_UNCOUNTED)
    for attempt in runner.attempts():
        with attempt:
            if runner.cursor >= 0:
                runner.call(lib.NS_COMMAND_REWIND, False)
            runner.agent.channel.take_silences()
            started = time.monotonic()
            last = len(runner.graph.nodes) - 1
            records = runner.call(lib.NS_COMMAND_EXECUTE, last, 0, flags, counter)
            elapsed_s = time.monotonic() - started
    counts = [
        struct.unpack_from("<iQ", body)[1] for kind, body in records if kind == lib.NS_RECORD_NODE
    ]
    _require_credible(
        runner, runner.hold.info.counters[counter], WHOLE_GRAPH, sum(counts), elapsed_s
    )
    return counts


def _require_credible(
    runner: Runner, counter: types.Counter, node: int, ticks: int, elapsed_s: float
) -> None:
    """Holds a measurement against the host's clock, which alone sees a wrong rate or a lost wrap.

    `ticks` were measured on `node` within `elapsed_s`, since the channel's silences were taken.
    """
    if not counter.frequency_hz or counter.kind == types.COUNTER_KIND_INSTRUCTIONS:
        return
    measured_s, wrap_s = ticks / counter.frequency_hz, 2**counter.bits / counter.frequency_hz
    if measured_s > elapsed_s * _CLOCK_TOLERANCE + _CLOCK_SLACK_S:
        raise TargetError(
            f"the target's clock {counter.name!r} measured {measured_s:.3g} s within a call that "
            f"took {elapsed_s:.3g} s. Check that it counts up at {counter.frequency_hz:,} Hz and "
            f"wraps at {counter.bits} bits"
        )
    if elapsed_s - measured_s < _NEARLY * wrap_s:
        return
    for slow, silent_s in runner.agent.channel.take_silences().items():
        if node in (slow, WHOLE_GRAPH) and silent_s >= _NEARLY * wrap_s:
            raise TargetError(
                f"the time of {runner.program.graph.label(slow)} is ambiguous: the board was busy "
                f"with it for about {silent_s:.3g} s, and its counter {counter.name!r} wraps every "
                f"{wrap_s:.3g} s. Give the port a wider or a slower counter",
                slow,
            )


def _take_samples(runner: Runner, node: int, options: types.TimingOptions) -> list[tuple[int, int]]:
    """Each repeat's calls and ticks."""
    repeat, period = options.repeat or 1, options.repeats_to_cooldown or 1
    runner.call(lib.NS_COMMAND_TIME_BEGIN, node, options.number or 1, options.min_repeat_ms, 0)
    samples: list[tuple[int, int]] = []
    if options.cooldown_interval_ms:
        for index in range(0, repeat, period):
            _fill(runner, samples, index + 1)
            runner.rest(options.cooldown_interval_ms / 1000)
    _fill(runner, samples, repeat)
    return samples


def _fill(runner: Runner, samples: list[tuple[int, int]], count: int) -> None:
    while len(samples) < count:
        try:
            for kind, body in runner.agent.stream(lib.NS_COMMAND_TIME, count - len(samples)):
                if kind == lib.NS_RECORD_SAMPLE:
                    samples.append(struct.unpack_from("<IQ", body))
        except Refused as refusal:
            runner.supply(refusal)
