"""Checks of the link to a board."""

from __future__ import annotations

import random
import statistics
import time
from collections.abc import Callable

from nodestep_proto.generated import doctor_pb2 as pb
from nodestep_server.backends.checks import failed, ok, warning
from nodestep_server.backends.native.agent import Agent, Greeting
from nodestep_server.backends.native.link.channel import LinkChannel
from nodestep_server.c_runtime import lib

_PINGS = 15
_SLOW_ROUND_TRIP_S = 0.012
_MEASURE_S = 0.4
_BURST_BYTES = 4096
_HOPELESS_SHARE = 0.1


def connection(channel: LinkChannel) -> pb.Check:
    summary = f"version {lib.NS_LINK_VERSION}, frames of {channel.frame_bytes} bytes"
    if channel.receive_bytes:
        summary += f", a receive buffer of {channel.receive_bytes:,}"
    return ok("link", summary, frame_bytes=channel.frame_bytes)


def round_trip(agent: Agent) -> pb.Check:
    times = []
    for _ in range(_PINGS):
        started = time.perf_counter()
        agent.call(lib.NS_COMMAND_PING)
        times.append(time.perf_counter() - started)
    median = statistics.median(times)
    summary = f"{median * 1000:.2f} ms, the median of {_PINGS}"
    if median < _SLOW_ROUND_TRIP_S:
        return ok("round trip", summary, seconds=median)
    advice = (
        "Every command waits this long, and so does each frame of an upload unless the port sets "
        "receive_bytes. Lower an FTDI adapter's latency_timer, raise the baud rate, or poll the "
        "link more often"
    )
    return warning("round trip", summary, advice, seconds=median)


def throughput(agent: Agent, channel: LinkChannel, greeting: Greeting) -> pb.Check:
    """The memory holds noise by now, which packing cannot shorten."""
    payload = random.Random(0).randbytes(channel.max_request_bytes - 1)
    burst = min(greeting.memory_bytes, _BURST_BYTES)
    to_board = len(payload) * _per_second(lambda: agent.call(lib.NS_COMMAND_PING, payload=payload))
    from_board = burst * _per_second(lambda: agent.call(lib.NS_COMMAND_READ_MEMORY, burst))
    return ok(
        "throughput",
        f"{to_board / 1000:,.1f} kB/s to the board, {from_board / 1000:,.1f} kB/s from it",
        to_board_bytes_per_second=to_board,
        from_board_bytes_per_second=from_board,
    )


def errors(channel: LinkChannel) -> pb.Check:
    frames, repairs = channel.frames, channel.repairs
    summary = f"{repairs:,} resends among {frames:,} frames"
    if not repairs:
        return ok("errors", summary, frames=frames, resends=repairs)
    advice = (
        "Damaged frames are sent again, which only costs time. Close any serial monitor, which "
        "can take bytes even from a locked port. Then try a lower baud rate, a shorter cable, a "
        "larger receive buffer, or smaller frames"
    )
    verdict = failed if repairs > _HOPELESS_SHARE * frames else warning
    return verdict("errors", summary, advice, frames=frames, resends=repairs)


def _per_second(work: Callable[[], object]) -> float:
    started, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - started) < _MEASURE_S:
        work()
        count += 1
    return count / elapsed
