"""What a validation found."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from nodestep._compare.results import Deviation
from nodestep._timing import Clock


@dataclass(frozen=True, slots=True)
class Outcome:
    """Of one sample. What there is nothing to tell from is None."""

    name: str
    seconds: float | None
    top: int | None
    """-1 if a score is NaN."""
    agrees: bool | None
    """With a float model, whether the top class is the same."""
    max_error: float | None
    expected_top: int | None
    label: int | None
    lead: float | None
    """By how much the top score exceeds the label's."""
    target: str | None = None
    """The one that ran it, in a lab."""

    @property
    def has_failed(self) -> bool:
        return self.agrees is False or self.label not in (None, self.top)

    @property
    def has_flipped(self) -> bool:
        return self.expected_top not in (None, self.top)


class ClassResult(NamedTuple):
    label: int
    samples: int
    correct: int
    other_correct: int | None


@dataclass(frozen=True, eq=False)
class Results:
    """The data of a Validation, which its reports are made from."""

    model: str
    against: str | None
    against_float: bool
    clock: Clock | None = field(repr=False)
    outcomes: Sequence[Outcome] = field(repr=False)
    errors: Sequence[Deviation | None] = field(repr=False)
    """For each output. Against a float model, in real values."""

    @property
    def agreeing(self) -> int | None:
        if self.outcomes[0].agrees is None:
            return None
        return sum(bool(each.agrees) for each in self.outcomes)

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

    @property
    def other_correct(self) -> int | None:
        if None in (self.outcomes[0].label, self.outcomes[0].expected_top):
            return None
        return sum(each.expected_top == each.label for each in self.outcomes)

    @property
    def agreement(self) -> float | None:
        return self.share(self.agreeing)

    @property
    def top1_agreement(self) -> float | None:
        return self.share(self.same_top)

    @property
    def top1_accuracy(self) -> float | None:
        return self.share(self.correct)

    @property
    def other_top1_accuracy(self) -> float | None:
        return self.share(self.other_correct)

    @property
    def flipped(self) -> list[Outcome]:
        """The samples whose top class is not the other side's."""
        return [each for each in self.outcomes if each.has_flipped]

    @property
    def confusion(self) -> Counter[tuple[int, int]]:
        """How many samples have each label and top class."""
        pairs = ((each.label, each.top) for each in self.outcomes)
        return Counter((a, b) for a, b in pairs if a is not None and b is not None)

    @property
    def classes(self) -> list[ClassResult]:
        """For each label that occurs."""
        samples = Counter(each.label for each in self.outcomes if each.label is not None)
        correct = Counter(each.label for each in self.outcomes if each.top == each.label)
        others = Counter(each.label for each in self.outcomes if each.expected_top == each.label)
        has_other = self.outcomes[0].expected_top is not None
        return [
            ClassResult(label, count, correct[label], others[label] if has_other else None)
            for label, count in sorted(samples.items())
        ]

    def share(self, count: int | None) -> float | None:
        return None if count is None else count / len(self.outcomes)

    def worst(self, count: int) -> list[Outcome]:
        failed = [each for each in self.outcomes if each.has_failed]
        failed.sort(
            key=lambda each: (each.agrees is not False, -(each.max_error or 0), -(each.lead or 0))
        )
        return failed[:count]
