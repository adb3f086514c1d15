"""What a profile can measure besides time, and how each is read from the target."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import median

from nodestep._rpc.events import notice
from nodestep._rpc.remote_session import RemoteSession
from nodestep._target import TargetInfo
from nodestep._timing import Timing, TimingOptions
from nodestep_proto.errors import TargetError, UsageError


def available_collectors(target: TargetInfo) -> dict[str, str]:
    """Each collector's counter. A port's counters go by their names, and by what they count."""
    found = {"time": next(iter(target.counters))} if target.counters else {}
    for name, kind in target.counters.items():
        if kind in ("cycles", "instructions"):
            found.setdefault(kind, name)
    for name in target.counters:
        found.setdefault(name, name)
    if "check_memory" in target.capabilities:
        found["stack"] = ""
    return found


def check_collectors(target: TargetInfo, collectors: Sequence[str] | None) -> list[str]:
    """Those asked for besides time, which every profile has."""
    wanted = [collectors] if isinstance(collectors, str) else list(collectors or ())
    known = available_collectors(target)
    for name in wanted:
        if not isinstance(name, str) or name not in known:
            has = ", ".join(map(repr, known)) or "none"
            raise UsageError(f"the target {target.name} has no collector {name!r}; it has {has}")
    return [name for name in dict.fromkeys(wanted) if name != "time"]


def collect(session: RemoteSession, name: str, timings: Sequence[Timing]) -> tuple[float, ...]:
    """One count per node."""
    if name == "stack":
        return _stack_bytes(session)
    counter = available_collectors(session.target)[name]
    clock = timings[0].clock
    if counter == clock.name:
        return tuple(round(timing.median * clock.hz, 3) for timing in timings)
    return tuple(map(median, count_in_sequence(session, counter, len(timings[0].results))))


def _stack_bytes(session: RemoteSession) -> tuple[int, ...]:
    """The memory check paints the stack. What else it finds is too important to drop."""
    check = session.check_memory()
    for finding in check.findings:
        if finding.kind in ("stack_overflow", "failure"):
            raise TargetError(f"cannot measure the stack: {finding.message}", finding.node)
        notice(finding.message)
    measured = tuple(used for used in check.stack_bytes if used is not None)
    if not measured and not check.findings:
        raise UsageError(
            f"the target {session.target.name} has no collector 'stack': its port does not say "
            "where the stack ends, or states another stack than the one that requests run on"
        )
    if len(measured) < len(session.model.nodes):
        raise TargetError("cannot measure the stack, since a node damages the runtime's memory")
    return measured


def count_in_sequence(
    session: RemoteSession, counter: str, repeat: int, cooldown_ms: float = 0
) -> list[tuple[int, ...]]:
    """For each node, how far the counter moved during it in each of `repeat` whole passes."""
    passes = session.count_nodes(
        counter, TimingOptions(1, repeat, cooldown_interval_ms=cooldown_ms)
    )
    must_move = session.target.counters[counter] in ("cycles", "instructions")
    if must_move and any(node.kernel for node in session.model.nodes) and not any(map(any, passes)):
        raise TargetError(f"the target's counter {counter!r} does not advance")
    return list(zip(*passes, strict=True))
