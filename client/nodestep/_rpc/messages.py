"""Converts between the client's values and the messages that carry them."""

from __future__ import annotations

import math
import statistics
from dataclasses import fields

from nodestep._inspection import Finding, Statistics, Watchpoint
from nodestep._model import Model
from nodestep._target import TargetInfo
from nodestep._timing import Clock, Timing, TimingOptions
from nodestep_proto.errors import UsageError
from nodestep_proto.generated import inspection_pb2
from nodestep_proto.generated import types_pb2 as types

_COUNTER_KINDS = {
    types.COUNTER_KIND_TIME: "time",
    types.COUNTER_KIND_CYCLES: "cycles",
    types.COUNTER_KIND_INSTRUCTIONS: "instructions",
}


def target_from_wire(info: types.TargetInfo) -> TargetInfo:
    return TargetInfo(
        name=info.name,
        facts=dict(sorted(info.facts.items())),
        clock=_clock_from_wire(info.counters[0]) if info.counters else None,
        capabilities=tuple(info.capabilities),
        kernels=tuple(info.kernels),
        counters={each.name: _COUNTER_KINDS.get(each.kind, "events") for each in info.counters},
    )


def _clock_from_wire(counter: types.Counter) -> Clock:
    virtual = counter.kind == types.COUNTER_KIND_INSTRUCTIONS
    return Clock(counter.name, counter.frequency_hz, virtual)


def timing_from_wire(timing: types.Timing) -> Timing:
    clock = _clock_from_wire(timing.clock)
    instructions = statistics.median(timing.ticks) / timing.number if clock.virtual else None
    return Timing(tuple(timing.results_seconds), timing.number, clock, instructions)


def timing_options_to_wire(options: TimingOptions) -> types.TimingOptions:
    # Both durations are minimums, so rounding up keeps their meaning.
    return types.TimingOptions(
        number=int(options.number),
        repeat=int(options.repeat),
        min_repeat_ms=math.ceil(float(options.min_repeat_ms)),
        cooldown_interval_ms=math.ceil(float(options.cooldown_interval_ms)),
        repeats_to_cooldown=int(options.repeats_to_cooldown),
    )


def statistics_from_wire(wire: inspection_pb2.TensorStatistics) -> Statistics:
    return Statistics(**{each.name: getattr(wire, each.name) for each in fields(Statistics)})


def watchpoint_to_wire(point: Watchpoint, node: int | None) -> inspection_pb2.Watchpoint:
    selector = None if node is None else types.Selector(index=node)
    try:
        return inspection_pb2.Watchpoint(**{**vars(point), "node": selector})
    except (TypeError, ValueError) as error:
        raise UsageError(f"{point} has an invalid value: {error}") from error


def finding_from_wire(wire: inspection_pb2.Finding, model: Model) -> Finding:
    kinds = inspection_pb2.FindingKind
    kind = kinds.Name(wire.kind if wire.kind in kinds.values() else 0)
    tensor = model.tensors[wire.tensor] if wire.HasField("tensor") else None
    kind = kind.removeprefix("FINDING_KIND_").lower()
    return Finding(
        wire.node,
        kind,
        wire.message,
        tensor,
        wire.reason or wire.message,
        wire.past_scratch_bytes,
        wire.reads_first,
    )
