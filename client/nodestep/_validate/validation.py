"""`nodestep.validate`: a model's final outputs over a data set."""

from __future__ import annotations

import json
import operator
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import asdict
from typing import Any

import numpy as np

from nodestep._compare.against import Against, agree_on_start, open_other
from nodestep._inputs.data_set import Sample
from nodestep._lab.lab import Lab, host_of
from nodestep._ranking.array_samples import Samples, array_samples
from nodestep._ranking.float_model import is_model_file, is_quantized, open_float_model
from nodestep._recordings.pass_start import PassStart
from nodestep._rpc.events import with_progress
from nodestep._session import Session, borrows_sessions
from nodestep._validate import expectation, report
from nodestep._validate.checking import Checker
from nodestep._validate.in_lab import outcomes_in_lab
from nodestep._validate.labels import class_numbers, count_classes
from nodestep._validate.results import Results
from nodestep._validate.running import Runner
from nodestep_proto.errors import UsageError
from nodestep_proto.support.rounding import Rules


class Validation(Results):
    """Made by `nodestep.validate`. `outcomes` has an entry for each sample."""

    def __str__(self) -> str:
        return self.table()

    def table(self, worst: int = 5) -> str:
        """The report that `nodestep validate` prints."""
        return report.validation_as_text(self, worst)

    def records(self) -> list[dict[str, Any]]:
        """One for each sample, as `pandas.DataFrame` takes them."""
        return list(map(asdict, self.outcomes))

    def json(self) -> str:
        described = {"format_version": 1, **report.validation_as_json(self, 5)}
        return json.dumps(described, indent=2, allow_nan=False)

    def _repr_html_(self) -> str:
        return report.validation_as_cell(self)


@borrows_sessions
def validate(
    session: Session | Lab,
    samples: Samples,
    labels: Iterable[Any] | None = None,
    *,
    against: Against | None = None,
    tolerance: float | None = None,
    steps: int | None = None,
) -> Validation:
    """Checks a model's final outputs over a data set. Each sample starts from the first state.

    Args:
        session: What is checked. It is left as it was found. A lab shares the samples.
        samples: An array with samples along its first axis, a dict of such arrays by input, or any
            iterable of samples. Floats for a quantized input are real values.
        labels: A class number or a one-hot row for each sample.
        against: The float model, as a path or a session, or what `compare` takes. Without it and
            without labels, it is "reference".
        tolerance: What floats may differ by, as a share of a tensor's peak.
        steps: What integers may differ by.
    """
    data, count = array_samples(host_of(session), samples)
    classes = None if labels is None else _classes(labels, count_classes(session.model))
    if classes is not None and count:
        _require_label_each(classes, count)
    start, expected = PassStart(), None
    with ExitStack() as resources:
        if against is not None and _is_float_model(session, against):
            real = resources.enter_context(open_float_model(host_of(session), against))
            expected = expectation.of_float_model(real)
        elif against is not None or classes is None:
            side = "reference" if against is None else against
            other = resources.enter_context(open_other(session, side, intermediates=False))
            expectation.require_own_kernels(session, side, other)
            start = agree_on_start(other, start)
            expected = expectation.of_side(other)
        checker = Checker(session.model, expected, classes, Rules(False, tolerance, steps))
        result = validate_samples(session, data, checker, start, count or len(classes or ()))
    if classes is not None:
        _require_label_each(classes, len(result.outcomes))
    return result


@borrows_sessions
def validate_samples(
    session: Session | Lab,
    samples: Iterable[Sample],
    checker: Checker,
    start: PassStart,
    count: int = 0,
) -> Validation:
    """`count` is how many to expect of samples that have no length, if that is known."""
    count = operator.length_hint(samples, count)
    if isinstance(session, Lab):
        found = list(outcomes_in_lab(session, samples, checker, start, count))
    else:
        outcomes = checker.outcomes(Runner(session, start=start, timed=True), samples)
        found = list(with_progress("validating", outcomes, count))
    against = checker.against
    return Validation(
        session.model.name,
        against.name if against else None,
        bool(against and against.is_float_model),
        session.target.clock,
        found,
        checker.errors,
    )


def _is_float_model(session: Session | Lab, against: Against) -> bool:
    if isinstance(against, Session):
        return is_quantized(session.model) and not is_quantized(against.model)
    return is_model_file(against)


def _classes(labels: Iterable[Any], count: int) -> list[int]:
    advice = f"labels are class numbers from 0 to {count - 1}, or one-hot rows"
    try:
        given = np.asarray(list(labels))
        numbers = class_numbers(given, count)
    except (TypeError, ValueError) as error:
        raise UsageError(f"{advice}: {error}") from None
    if numbers is None or len(numbers) != len(given):
        raise UsageError(f"{advice}, and some of these are neither")
    return numbers


def _require_label_each(classes: list[int], samples: int) -> None:
    if len(classes) != samples:
        raise UsageError(f"there are {len(classes):,} labels for {samples:,} samples")
