"""Node times in the Trace Event Format, which Perfetto and chrome://tracing read."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from nodestep._model import Model
from nodestep._reports import cells
from nodestep._reports.arena import live_bytes
from nodestep._timing import Clock
from nodestep_proto.support.text import printable


class Process(NamedTuple):
    """One model on one target."""

    name: str
    model: Model
    clock: Clock
    tracks: Mapping[str, Sequence[float]]
    """By the way they were measured, each node's seconds."""


def render_trace(processes: Sequence[Process]) -> str:
    events = [event for pid, each in enumerate(processes, 1) for event in _events(pid, each)]
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ns"}, allow_nan=False)


def _events(pid: int, process: Process) -> Iterator[dict[str, Any]]:
    """Medians are laid end to end: the trace is a typical pass, not a recording of one."""
    model, clock = process.model, process.clock
    name = process.name
    if clock.virtual:
        name += " (emulated: 1 ns is one instruction)"
    yield {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": printable(name)}}
    live = live_bytes(model)
    has_plan = any(live)
    for track, (title, seconds) in enumerate(process.tracks.items()):
        # Readers take a thread id to be unique across processes.
        place = {"pid": pid, "tid": 100 * pid + track}
        yield {"ph": "M", "name": "thread_name", **place, "args": {"name": title}}
        start_ns = 0
        for node, time in zip(model.nodes, seconds, strict=True):
            duration_ns = round(time * (clock.hz if clock.virtual else 1e9))
            at = {**place, "ts": start_ns / 1000}
            details = {
                "node": node.index,
                "name": printable(node.name),
                "kernel": printable(node.kernel),
                "shape": ",".join(map(cells.shape, node.outputs)),
                "macs": node.traits.multiply_accumulates,
                "bytes_moved": node.traits.bytes_moved,
            }
            yield {
                "ph": "X",
                "name": printable(node.op),
                "cat": "node",
                **at,
                "dur": duration_ns / 1000,
                "args": {key: value for key, value in details.items() if value is not None},
            }
            if has_plan and track == 0:
                yield {"ph": "C", "name": "arena", **at, "args": {"live bytes": live[node.index]}}
            # Without a gap, a reader that adds floats sees neighbours overlap, and nests them.
            start_ns += duration_ns + 1
