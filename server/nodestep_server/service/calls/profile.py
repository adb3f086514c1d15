"""Calls that read the target's counters around each node of a pass."""

from __future__ import annotations

import struct
import time
from collections.abc import Iterator

from nodestep_proto.errors import TargetError, UsageError
from nodestep_proto.generated import profile_pb2 as pb
from nodestep_server.backends.native.timing import WHOLE_GRAPH, require_no_wrap, rest
from nodestep_server.c_runtime import lib
from nodestep_server.service.dispatch import session_rpc
from nodestep_server.service.state import OpenSession
from nodestep_server.session import Session


@session_rpc
def count_nodes(
    opened: OpenSession, request: pb.CountNodesRequest
) -> Iterator[pb.CountNodesResponse]:
    session, options = opened.session, request.options
    if options.number > 1 or options.min_repeat_ms:
        raise UsageError("a node runs once per pass, so number and min_repeat_ms do not apply")
    counters = session.runner.hold.info.counters
    index = _find([counter.name for counter in counters], request.counter)
    _count_one_replay(session, index)  # Warms the caches.
    for repeat in range(options.repeat or 1):
        counts = _count_one_replay(session, index)
        yield pb.CountNodesResponse(counter=counters[index], counts=counts)
        if repeat % (options.repeats_to_cooldown or 1) == 0:
            rest(session.runner, options.cooldown_interval_ms / 1000)


def _find(names: list[str], wanted: str) -> int:
    if not names:
        raise TargetError("the target has no clock or counter, so nothing can be measured on it")
    if wanted and wanted not in names:
        raise UsageError(f"the target has no counter {wanted!r}, only {', '.join(names)}")
    return names.index(wanted) if wanted else 0


def _count_one_replay(session: Session, counter: int) -> list[int]:
    runner = session.runner
    flags = lib.NS_EXECUTE_TICKS | lib.NS_EXECUTE_UNCOUNTED
    for attempt in runner.attempts():
        with attempt:
            runner.call(lib.NS_COMMAND_REWIND, False)
            runner.agent.channel.take_silences()
            started = time.monotonic()
            records = runner.call(lib.NS_COMMAND_EXECUTE, session.last_node, 0, flags, counter)
            elapsed_s = time.monotonic() - started
    counts = [
        struct.unpack_from("<iQ", body)[1] for kind, body in records if kind == lib.NS_RECORD_NODE
    ]
    require_no_wrap(runner, runner.hold.info.counters[counter], WHOLE_GRAPH, sum(counts), elapsed_s)
    return counts
