"""Checks of the target's build, clock and memory."""

from __future__ import annotations

import struct
import time
from itertools import pairwise
from typing import NamedTuple

from nodestep_proto.generated import doctor_pb2 as pb
from nodestep_proto.generated import types_pb2 as types
from nodestep_server.backends.checks import failed, ok, skipped, warning
from nodestep_server.backends.native.agent import Agent, Greeting
from nodestep_server.c_runtime import lib, unpack

_WATCH_S = 0.6
_RATE_TOLERANCE = 0.03
"""An uncalibrated RC oscillator is about this far off."""
_SHORT_WRAP_S = 2
_USUAL_ALIGNMENT = 16
_FAST_MATH = {"-Ofast", "-ffast-math", "-ffinite-math-only", "-funsafe-math-optimizations"}


class _Reading(NamedTuple):
    asked: float
    answered: float
    ticks: int


def build(info: types.TargetInfo) -> pb.Check:
    known = [info.facts[key] for key in ("cpu", "compiler", "flags") if info.facts.get(key)]
    summary = "; ".join(known) or "the firmware states nothing of its build"
    if info.facts.get("fast_math") == "yes" or _FAST_MATH & {*info.facts.get("flags", "").split()}:
        advice = (
            "Its float kernels may lose a NaN, and long sums drift. Compile the nodestep library "
            "with -O2, and without -Ofast or -ffast-math"
        )
        return failed("build", f"built with fast math: {summary}", advice)
    if info.facts.get("optimized") == "no":
        advice = "Its times are several times too long. Compile the nodestep library with -O2"
        return warning("build", f"unoptimised: {summary}", advice)
    return ok("build", summary)


def clock(agent: Agent, greeting: Greeting) -> pb.Check:
    if not greeting.counters or not greeting.counters[0].frequency_hz:
        advice = "Nothing can be timed. Give the port a counter, with its frequency"
        return warning("clock", "there is none", advice)
    counter = greeting.counters[0]
    wrap_s = 2**counter.bits / counter.frequency_hz
    readings = _watch(agent, min(wrap_s / 8, _WATCH_S / 16))
    ticks = sum((b.ticks - a.ticks) % 2**counter.bits for a, b in pairwise(readings))
    stated = f"{counter.name!r}, {counter.bits} bits at {counter.frequency_hz:,} Hz"
    if ticks == 0:
        advice = (
            "Start it before the link. A DWT cycle counter needs TRCENA and CYCCNTENA set, and on "
            "many Cortex-M7s `DWT->LAR = 0xC5ACCE55` between the two"
        )
        return failed("clock", f"{stated}, is stuck at {readings[0].ticks:,}", advice)
    if counter.kind == types.COUNTER_KIND_INSTRUCTIONS:
        return ok("clock", f"{counter.name!r} counts instructions; its time is virtual")
    if any(b.answered - a.asked >= wrap_s for a, b in pairwise(readings)):
        summary = f"{stated}, wraps every {wrap_s:.3g} s: too fast for the link to check its rate"
        return skipped("clock", summary, "Use a wider or a slower counter")

    # Each reading was taken somewhere between its question and its answer.
    first, last = readings[0], readings[-1]
    lowest, highest = ticks / (last.answered - first.asked), ticks / (last.asked - first.answered)
    rate = (lowest + highest) / 2
    summary = f"{stated}, runs at {rate / counter.frequency_hz:.3g} times that by the host's clock"
    if (
        not lowest * (1 - _RATE_TOLERANCE)
        <= counter.frequency_hz
        <= highest * (1 + _RATE_TOLERANCE)
    ):
        advice = (
            f"It seems to count at {rate:,.0f} Hz. Check the stated frequency and bits, that it "
            "counts up, and that it does not stop while the CPU sleeps"
        )
        return failed("clock", summary, advice, measured_hz=rate)
    if wrap_s < _SHORT_WRAP_S:
        advice = f"It wraps every {wrap_s:.3g} s, so no slower node can be timed. Use a wider one"
        return warning("clock", summary, advice, measured_hz=rate)
    return ok("clock", summary, measured_hz=rate)


def _watch(agent: Agent, interval_s: float) -> list[_Reading]:
    readings: list[_Reading] = []
    while not readings or readings[-1].asked - readings[0].answered < _WATCH_S:
        asked = time.perf_counter()
        body = dict(agent.call(lib.NS_COMMAND_PING))[lib.NS_RECORD_CLOCK]
        readings.append(_Reading(asked, time.perf_counter(), *struct.unpack_from("<Q", body)))
        time.sleep(interval_s)
    return readings


def memory(agent: Agent, greeting: Greeting) -> pb.Check:
    size, alignment = greeting.memory_bytes, greeting.memory_alignment
    body = dict(agent.call(lib.NS_COMMAND_TEST_MEMORY))[lib.NS_RECORD_MEMORY]
    (good,) = struct.unpack_from("<I", body)
    figures = {"size_bytes": size, "alignment_bytes": alignment}
    if good != size:
        advice = "Check that all of it lies in RAM that is switched on, clear of the stack and DMA"
        summary = f"byte {good:,} of the arena's {size:,} does not keep what is written"
        return failed("memory", summary, advice, **figures)
    needed = _USUAL_ALIGNMENT
    if greeting.image_is_linked and greeting.image_header:
        needed = unpack("ns_image_header", greeting.image_header)[0].arena_alignment
    summary = f"{size:,} bytes pass a pattern test, aligned to {alignment}"
    if alignment < needed:
        verdict = failed if greeting.image_is_linked else warning
        return verdict("memory", summary, f"Align the arena to {needed} bytes", **figures)
    return ok("memory", summary, **figures)
