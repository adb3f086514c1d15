"""Asks the runtime's timing loop for repeats, and lets the target rest between them."""

from __future__ import annotations

import struct
import time

from nodestep_proto.errors import TargetError
from nodestep_proto.generated import types_pb2 as types
from nodestep_server.backends.native.agent import Record, Refused
from nodestep_server.backends.native.runner import Runner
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
    _require_possible(clock, sum(ticks) / clock.frequency_hz, elapsed_s)
    _require_no_wrap(runner, clock, node, sum(ticks), elapsed_s)
    results = [each / clock.frequency_hz / number for each in ticks]
    return types.Timing(results_seconds=results, number=number, clock=clock, ticks=ticks)


def execute_timed(runner: Runner) -> types.Timing | None:
    clock, last = clock_of(runner.hold.info), len(runner.graph.nodes) - 1
    flags = lib.NS_EXECUTE_TICKS if clock else 0
    for attempt in runner.attempts():
        with attempt:
            if runner.cursor >= 0:
                runner.call(lib.NS_COMMAND_REWIND, False)
            records = runner.call(lib.NS_COMMAND_EXECUTE, last, 0, flags, 0)
    if clock is None:
        return None
    ticks = sum(_node_ticks(records))
    seconds = ticks / clock.frequency_hz
    return types.Timing(results_seconds=[seconds], number=1, clock=clock, ticks=[ticks])


def count_nodes(runner: Runner, counter: int) -> list[int]:
    flags, last = lib.NS_EXECUTE_TICKS | lib.NS_EXECUTE_UNCOUNTED, len(runner.graph.nodes) - 1
    for attempt in runner.attempts():
        with attempt:
            runner.call(lib.NS_COMMAND_REWIND, False)
            runner.agent.channel.take_silences()
            started = time.monotonic()
            records = runner.call(lib.NS_COMMAND_EXECUTE, last, 0, flags, counter)
            elapsed_s = time.monotonic() - started
    counts = _node_ticks(records)
    _require_no_wrap(
        runner, runner.hold.info.counters[counter], WHOLE_GRAPH, sum(counts), elapsed_s
    )
    return counts


def _node_ticks(records: list[Record]) -> list[int]:
    return [
        struct.unpack_from("<iQ", body)[1] for kind, body in records if kind == lib.NS_RECORD_NODE
    ]


def _require_no_wrap(
    runner: Runner, counter: types.Counter, node: int, ticks: int, elapsed_s: float
) -> None:
    """A node that outlasts a wrap of the counter loses whole wraps, which only the host can see.

    `ticks` were measured on `node` within `elapsed_s`, since the channel's silences were taken.
    """
    if not counter.frequency_hz or counter.kind == types.COUNTER_KIND_INSTRUCTIONS:
        return
    wrap_s = 2**counter.bits / counter.frequency_hz
    if elapsed_s - ticks / counter.frequency_hz < _NEARLY * wrap_s:
        return
    for slow, silent_s in runner.agent.channel.take_silences().items():
        if node in (slow, WHOLE_GRAPH) and silent_s >= _NEARLY * wrap_s:
            raise TargetError(
                f"the time of {runner.program.node_label(slow)} is ambiguous: the board was busy "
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


def _require_possible(clock: types.Counter, measured_s: float, elapsed_s: float) -> None:
    is_virtual = clock.kind == types.COUNTER_KIND_INSTRUCTIONS
    if not is_virtual and measured_s > elapsed_s * _CLOCK_TOLERANCE + _CLOCK_SLACK_S:
        raise TargetError(
            f"the target's clock {clock.name!r} measured {measured_s:.3g} s within a call that "
            f"took {elapsed_s:.3g} s. Check that it counts up at {clock.frequency_hz:,} Hz and "
            f"wraps at {clock.bits} bits"
        )
