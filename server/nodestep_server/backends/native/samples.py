"""Has the runtime loop over a batch of samples by itself."""

from __future__ import annotations

import struct

from nodestep_server.backends.base import SampleResult, Samples
from nodestep_server.backends.native.runner import Runner
from nodestep_server.backends.native.timing import clock_of
from nodestep_server.c_runtime import lib


def run_samples(runner: Runner, samples: Samples, timed: bool, done: list[SampleResult]) -> bool:
    """Returns False, with no results, if the clock is too coarse for a single pass."""
    clock = clock_of(runner.hold.info) if timed else None
    arguments = lib.NS_COMMAND_RUN_SAMPLES, samples.size, clock is not None
    for attempt in runner.attempts():
        with attempt:
            done.clear()
            outputs: list[bytes] = []
            try:
                for kind, body in runner.agent.stream(*arguments, payload=samples.data):
                    if kind == lib.NS_RECORD_DATA:
                        outputs.append(body)
                    elif kind == lib.NS_RECORD_SAMPLE:
                        _, ticks = struct.unpack("<IQ", body)
                        seconds = ticks / clock.frequency_hz if clock else None
                        done.append(SampleResult(outputs, seconds))
                        outputs = []
            finally:
                # The target stands in the sample that stopped it, or else in the last one.
                runner.note_fresh_pass(samples.at(min(len(done), samples.size - 1)))
    if any(each.seconds == 0 for each in done) and any(runner.plan.kernels.values()):
        done.clear()
    return bool(done)
