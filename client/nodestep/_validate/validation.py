"""A model's final outputs over a data set, held against expected ones and against labels."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nodestep._compare.report import deviation_as_json, number, share, wrapped
from nodestep._compare.results import Deviation
from nodestep._compare.tally import DeviationSums, zero_of
from nodestep._inputs.samples import Sample
from nodestep._model import Array, TensorInfo
from nodestep._recordings.pass_start import PassStart
from nodestep._reports.table import Column, render_table
from nodestep._rpc.events import report_progress
from nodestep._session import Session, borrows_sessions
from nodestep._timing import Clock, clock_as_json, cost_title, format_cost
from nodestep_proto.errors import TargetError
from nodestep_proto.support.rounding import Rules, differing, distance
from nodestep_proto.support.text import counted, printable

_PAIRS_SHOWN = 3

Expectation = Callable[[int, Sequence[Array]], Sequence[Array]]
"""From a sample's index and inputs to the outputs that it should give."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """Of one sample. What there is nothing to tell from is None."""

    name: str
    seconds: float | None
    top: int | None
    agrees: bool | None
    max_error: float | None
    expected_top: int | None
    label: int | None
    lead: float | None
    """By how much the top score exceeds the label's."""

    @property
    def has_failed(self) -> bool:
        return self.agrees is False or self.label not in (None, self.top)


@dataclass(frozen=True)
class Validation:
    against: str | None
    clock: Clock | None
    outcomes: Sequence[Outcome]
    deviations: Sequence[Deviation | None]
    """For each output."""

    @property
    def agreeing(self) -> int | None:
        return None if self.against is None else sum(bool(each.agrees) for each in self.outcomes)

    @property
    def same_top(self) -> int | None:
        if self.outcomes[0].expected_top is None:
            return None
        return sum(each.top == each.expected_top for each in self.outcomes)

    @property
    def correct(self) -> int | None:
        if self.outcomes[0].label is None:
            return None
        return sum(each.top == each.label for each in self.outcomes)

    def worst(self, count: int) -> list[Outcome]:
        failed = [each for each in self.outcomes if each.has_failed]
        failed.sort(
            key=lambda each: (each.agrees is not False, -(each.max_error or 0), -(each.lead or 0))
        )
        return failed[:count]


@borrows_sessions
def validate(
    session: Session,
    samples: Sequence[Sample],
    against: tuple[str, Expectation] | None,
    labels: Sequence[int] | None,
    rules: Rules,
    start: PassStart | None = None,
) -> Validation:
    sums = [DeviationSums(zero_of(tensor)) for tensor in session.outputs]
    outcomes = []
    for index, sample in enumerate(samples):
        inputs = sample.inputs
        expected = against[1](index, inputs) if against else None
        outputs, seconds = _infer(session, start or PassStart(), sample.name, inputs)
        for total, found, wanted in zip(sums, outputs, expected or (), strict=False):
            total.add(found, wanted)
        label = None if labels is None else labels[index]
        outcomes.append(outcome_of(session, sample.name, outputs, seconds, expected, label, rules))
        report_progress("validating", index + 1, len(samples))
    deviations = [total.result() for total in sums]
    return Validation(against[0] if against else None, session.target.clock, outcomes, deviations)


def outcome_of(
    session: Session,
    name: str,
    outputs: Sequence[Array],
    seconds: float | None,
    expected: Sequence[Array] | None,
    label: int | None,
    rules: Rules,
) -> Outcome:
    agrees = max_error = expected_top = lead = None
    if expected is not None:
        pairs = list(zip(session.outputs, outputs, expected, strict=True))
        agrees = all(_agree(rules, *pair) for pair in pairs)
        max_error = max(_max_error(found, wanted) for _, found, wanted in pairs)
        expected_top = _top(expected[0])
    if label is not None:
        lead = _max_error(outputs[0].max(), outputs[0].ravel()[label])
    return Outcome(name, seconds, _top(outputs[0]), agrees, max_error, expected_top, label, lead)


def _infer(
    session: Session, start: PassStart, name: str, inputs: Sequence[Array]
) -> tuple[list[Array], float | None]:
    try:
        start.begin(session, inputs)
        seconds = session.remote.execute_timed()
    except TargetError as error:
        raise TargetError(f"in {name}: {error}", error.node, reason=error.reason) from error
    return session.run(), seconds


def _agree(rules: Rules, tensor: TensorInfo, found: Array, expected: Array) -> bool:
    if tensor.dtype.kind == "f":
        return not rules.beyond_tolerance(tensor, found, expected).any()
    return bool((distance(found, expected) <= (rules.steps or 0)).all())


def _max_error(found: Array, expected: Array) -> float:
    errors = distance(found, expected)[differing(found, expected)]
    return float(np.where(np.isnan(errors), math.inf, errors).max(initial=0))


def _top(scores: Array) -> int | None:
    """The first of the highest scores, or -1 if one is NaN. None for what are not scores."""
    if scores.size < 2 or scores.size not in scores.shape:
        return None
    return -1 if np.isnan(scores).any() else int(scores.argmax())


def validation_as_text(validation: Validation, worst: int) -> str:
    outcomes, clock = validation.outcomes, validation.clock
    lines = []
    if validation.correct is not None:
        pairs = ", ".join(f"{each.name} is {each.label}" for each in outcomes[:_PAIRS_SHOWN])
        lines.append(printable(f"First labels: {pairs}"))
    for title, count in (
        (f"Agree with {validation.against}", validation.agreeing),
        ("Same top class", validation.same_top),
        ("Top-1 accuracy", validation.correct),
    ):
        if count is not None:
            lines.append(count_line(title, count, len(outcomes)))
    lines += error_lines(validation.deviations)
    times = [each.seconds for each in outcomes if each.seconds is not None]
    if clock and times:
        low, median, high = (format_cost(f(times), clock) for f in (min, statistics.median, max))
        lines.append(
            f"{cost_title(clock).capitalize()} per inference: median {median} ({low} to {high}), "
            f"on the {clock} clock"
        )
    lines = [part for line in lines for part in wrapped(line)]
    if shown := validation.worst(worst):
        failed = sum(each.has_failed for each in outcomes)
        lines += ["", f"The worst of {counted(failed, 'failed sample')}:", _table(shown)]
    return "\n".join(lines)


def count_line(title: str, count: int, total: int) -> str:
    return f"{title}: {count:,} of {total:,} ({share(count, total) if count else '0%'})"


def error_lines(deviations: Sequence[Deviation | None]) -> list[str]:
    return [
        f"Error of output {index}: max {number(each.max)}, mean {each.mean:.3g}, "
        f"cosine {each.cosine:.6f}, SQNR {each.sqnr_db:.1f} dB"
        for index, each in enumerate(deviations)
        if each and each.max
    ]


def _cell(value: float) -> str:
    return "NaN" if value == -1 else number(float(value))  # As `_top` gives it.


def _table(outcomes: Sequence[Outcome]) -> str:
    fields = {
        "max error": "max_error",
        "top": "top",
        "expected top": "expected_top",
        "label": "label",
    }
    fields = {
        title: name for title, name in fields.items() if getattr(outcomes[0], name) is not None
    }
    columns = [
        Column("sample", min_width=12, keep_end=True),
        *(Column(t, right=True) for t in fields),
    ]
    rows = [
        [each.name, *(_cell(getattr(each, name)) for name in fields.values())] for each in outcomes
    ]
    return render_table(columns, rows)


def validation_as_json(validation: Validation, worst: int) -> dict[str, Any]:
    def portion(count: int | None) -> float | None:
        return None if count is None else count / len(validation.outcomes)

    return {
        "against": validation.against,
        "agreement": portion(validation.agreeing),
        "top1_agreement": portion(validation.same_top),
        "top1_accuracy": portion(validation.correct),
        "errors": [deviation_as_json(each) for each in validation.deviations],
        "clock": validation.clock and clock_as_json(validation.clock),
        "worst": [each.name for each in validation.worst(worst)],
        "samples": [outcome_as_json(each) for each in validation.outcomes],
    }


def outcome_as_json(outcome: Outcome) -> dict[str, Any]:
    return {
        "name": outcome.name,
        "seconds": outcome.seconds,
        "agrees": outcome.agrees,
        "max_error": "inf" if outcome.max_error == math.inf else outcome.max_error,
        "top": outcome.top,
        "expected_top": outcome.expected_top,
        "label": outcome.label,
    }
