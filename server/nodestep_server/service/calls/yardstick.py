"""Times a fixed piece of work, so that a busy machine can be told from a slower model."""

from __future__ import annotations

import os
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from nodestep_proto.generated import profile_pb2 as pb
from nodestep_server.service.dispatch import Call, rpc

# zlib shares no code with any kernel or engine, and releases the interpreter's lock as it works.
# Saved benchmarks hold the name, so other work needs another name.
_NAME = f"adler32 of 512 KiB, zlib {zlib.ZLIB_RUNTIME_VERSION}"
_DATA_BYTES = 512 << 10
# Long enough to span many of the scheduler's time slices.
_DURATION_S = 0.05


@rpc
def time_yardstick(call: Call, request: pb.TimeYardstickRequest) -> pb.TimeYardstickResponse:
    threads = min(request.threads or 1, os.cpu_count() or 1)
    data = b"\x5a" * _DATA_BYTES
    with call.server.cpu.turn(call.abandoned, alone=True), ThreadPoolExecutor(threads) as pool:
        times = list(pool.map(_time_calls, [data] * threads))
    return pb.TimeYardstickResponse(
        name=_NAME,
        median_seconds=max(float(np.median(each)) for each in times),
        mean_seconds=max(float(np.mean(each)) for each in times),
    )


def _time_calls(data: bytes) -> list[float]:
    seconds = []
    start = last = time.perf_counter()
    while last - start < _DURATION_S:
        zlib.adler32(data)
        now = time.perf_counter()
        seconds.append(now - last)
        last = now
    return seconds
