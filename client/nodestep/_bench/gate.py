"""Compares a result with its baseline and its budgets, and tells a regression from noise."""

from __future__ import annotations

import functools
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace

from nodestep._bench.baseline import Baseline, baseline_of, find_baseline
from nodestep._bench.outputs import difference
from nodestep._bench.results import Budgets, Change, Check, Result, Samples
from nodestep._bench.yardstick import QUIET_DRIFT
from nodestep._timing import Clock, format_seconds
from nodestep_proto.errors import UsageError

# Smaller slowdowns come and go with the placement of code and the reading of the clock.
_LEAST_SECONDS = 1e-6
_LEAST_INSTRUCTIONS = 8


def assess(
    attempts: Sequence[Result],
    baselines: Sequence[Baseline] | None,
    limit: float | None,
    budgets: Budgets,
) -> Result:
    """The last attempt with its verdicts. A time counts against it only if every attempt agrees."""
    result = attempts[-1]
    before = None if baselines is None else find_baseline(result, baselines)
    yardstick = before.yardstick if isinstance(before, Baseline) else None
    drifts = [each.yardstick.drift(yardstick) for each in attempts if each.yardstick]
    drift = statistics.median(drifts) if drifts else 0

    found, speedup = None, 0.0
    if isinstance(before, str):
        found = Check("missing", (before,))
    elif before:
        found = functools.reduce(confirmed, (_check(each, before, limit) for each in attempts))
        if limit is not None:
            found = _allow_for_drift(found, limit, drift)
            if found.whole and (speedup := _hiding_speedup(result, before, found.whole, limit)):
                found = replace(found, whole=replace(found.whole, verdict="too noisy"))

    over_budget = list(_sizes_over_budget(result, budgets))
    too_noisy = bool(found and found.has("too noisy"))
    if overrun := _time_over_budget(attempts, budgets):
        growth, description = overrun
        if _is_explained(growth, 0, drift):
            too_noisy = True
        else:
            over_budget.insert(0, description)
    return replace(
        result,
        check=found,
        attempts=len(attempts),
        drift=drift,
        speedup=speedup,
        over_budget=tuple(over_budget),
        too_noisy=too_noisy,
    )


def looks_slow(result: Result, budgets: Budgets) -> bool:
    """Whether measuring again could change an assessed result's verdict."""
    is_slower = result.check is not None and result.check.has("slower")
    is_over = bool(result.over_budget and _time_over_budget([result], budgets))
    return is_slower or is_over or result.too_noisy


def _check(result: Result, before: Baseline, limit: float | None) -> Check:
    now = baseline_of(result)
    notes = list(_differences(before, now))
    changed_outputs: tuple[str, ...] = ()
    if reason := _why_outputs_may_differ(before, now):
        notes.append(f"the outputs were not compared, since {reason}")
    else:
        changed_outputs = tuple(_changed_outputs(result, before))
    larger = tuple(_larger(before, now, limit or 0))
    found = Check("compared", tuple(notes), larger=larger, changed_outputs=changed_outputs)
    if before.clock != now.clock:
        clocks = " to ".join(f"{each} at {each.hz:,} Hz" for each in (before.clock, now.clock))
        note = f"the clock changed from {clocks}; no time was compared"
        return replace(found, status="clock changed", notes=(note, *notes))
    pairs = zip(before.alone, now.alone, strict=True) if before.graph == now.graph else ()
    return replace(
        found,
        whole=judge(before.whole, now.whole, now.clock, limit),
        nodes=tuple(judge(old, new, now.clock, limit) for old, new in pairs),
    )


def judge(before: Samples, after: Samples, clock: Clock, limit: float | None) -> Change:
    """Noise only ever adds time, so the fastest repeat must be over the limit too."""
    if limit is None or after.median <= before.median * (1 + limit):
        return Change(before, after, "fine")
    fastest, usual = min(after.seconds), before.quartiles[2]
    rounding = (1 / before.number + 1 / after.number) / clock.hz
    least = _LEAST_INSTRUCTIONS / clock.hz if clock.virtual else _LEAST_SECONDS
    is_slower = fastest > usual * (1 + limit) and fastest - usual > max(least, rounding)
    return Change(before, after, "slower" if is_slower else "noise")


def confirmed(first: Check, again: Check) -> Check:
    """Returns `again`, slower only where both attempts were, and changed if either was."""
    again = replace(again, changed_outputs=again.changed_outputs or first.changed_outputs)
    if not (first.whole and again.whole) or len(first.nodes) != len(again.nodes):
        return again

    def both(old: Change, new: Change) -> Change:
        unconfirmed = new.verdict == "slower" and old.verdict != "slower"
        return replace(new, verdict="noise") if unconfirmed else new

    nodes = tuple(map(both, first.nodes, again.nodes))
    return replace(again, whole=both(first.whole, again.whole), nodes=nodes)


def _allow_for_drift(found: Check, limit: float, drift: float) -> Check:
    def allow(change: Change) -> Change:
        if change.verdict == "slower" and _is_explained(change.growth, limit, drift):
            return replace(change, verdict="too noisy")
        return change

    whole = found.whole and allow(found.whole)
    return replace(found, whole=whole, nodes=tuple(map(allow, found.nodes)))


def _hiding_speedup(result: Result, before: Baseline, whole: Change, limit: float) -> float:
    """How much faster the machine is than for the baseline, if only that lets `whole` pass."""
    speedup = result.yardstick.speedup(before.yardstick) if result.yardstick else 0
    if speedup <= limit or whole.growth is None or whole.verdict in ("slower", "too noisy"):
        return 0
    return speedup if (1 + whole.growth) * (1 + speedup) > 1 + limit else 0


def _is_explained(growth: float | None, limit: float, drift: float) -> bool:
    """Whether a machine that was slower by `drift` can be why a time grew past the limit."""
    if not drift or growth is None:
        return False
    return drift > max(limit, QUIET_DRIFT) or (1 + growth) / (1 + drift) <= 1 + limit


def _time_over_budget(attempts: Sequence[Result], budgets: Budgets) -> tuple[float, str] | None:
    """How far the best attempt exceeds the budget, as a share and as text."""
    if budgets.seconds is None and budgets.instructions is None:
        return None
    clock, seconds = attempts[0].clock, min(each.whole.median for each in attempts)
    if clock.virtual and budgets.instructions is not None:
        taken, allowed = round(seconds * clock.hz), budgets.instructions
        growth, amounts = taken / allowed - 1, f"{taken:,} instructions, of {allowed:,}"
    elif not clock.virtual and budgets.seconds is not None:
        growth = seconds / budgets.seconds - 1
        amounts = f"{format_seconds(seconds)}, of {format_seconds(budgets.seconds)}"
    else:
        unit, example = ("instructions", "2000000instr") if clock.virtual else ("time", "20ms")
        raise UsageError(
            f"this target measures {unit}, and --max-time gives no budget in that unit: add one "
            f"such as --max-time {example}"
        )
    return (growth, f"the whole run takes {amounts} allowed") if growth > 0 else None


def _sizes_over_budget(result: Result, budgets: Budgets) -> Iterator[str]:
    for part, taken, allowed in (
        ("arena", result.model.arena_bytes, budgets.arena_bytes),
        ("image", result.model.image_bytes, budgets.image_bytes),
    ):
        if allowed is not None and not result.model.image_bytes:
            raise UsageError(
                f"{result.target.name} does not report the size of an {part}, so --max-{part} "
                "cannot be checked: measure it in a command without that budget"
            )
        if allowed is not None and taken > allowed:
            yield f"the {part} takes {taken:,} bytes, of {allowed:,} allowed"


def _larger(before: Baseline, now: Baseline, limit: float) -> Iterator[str]:
    for part, old in before.sizes.items():
        if (new := now.sizes.get(part, 0)) > old * (1 + limit):
            yield f"the {part}, {old:,} to {new:,} bytes"


def _why_outputs_may_differ(before: Baseline, now: Baseline) -> str | None:
    if before.inputs_digest is None:
        return "the baseline holds none; save it again"
    if now.inputs_digest is None:
        return "the saved results hold none"
    if before.digest != now.digest or before.graph != now.graph:
        return "the model changed"
    if before.inputs_digest != now.inputs_digest:
        return "the inputs changed"
    return None


def _changed_outputs(result: Result, before: Baseline) -> Iterator[str]:
    if len(before.outputs) != len(result.outputs):
        yield f"the number of outputs went from {len(before.outputs)} to {len(result.outputs)}"
        return
    for index, tensor in enumerate(result.model.outputs):
        if how := difference(tensor, before.outputs[index], result.outputs[index]):
            yield f"output {index} ({tensor.name!r}) {how}"


def _differences(before: Baseline, now: Baseline) -> Iterator[str]:
    """What else has changed, as it may be the reason."""
    if before.graph != now.graph:
        yield "the model's graph changed, so only the whole run is compared"
    elif before.digest != now.digest:
        yield "the model's file changed, but not its graph"
    elif moved := [i for i, kernel in enumerate(now.kernels) if kernel != before.kernels[i]]:
        first = moved[0]
        yield (
            f"{len(moved):,} of {len(now.kernels):,} kernels changed, such as node {first}'s, "
            f"from {before.kernels[first] or 'none'} to {now.kernels[first] or 'none'}"
        )
    for key in sorted(before.setup.keys() | now.setup.keys()):
        if (old := before.setup.get(key)) != (new := now.setup.get(key)):
            was, has_become = ("none" if each is None else repr(each) for each in (old, new))
            yield f"{'the C code' if key == 'native' else key} changed from {was} to {has_become}"
