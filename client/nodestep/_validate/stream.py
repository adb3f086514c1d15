"""`validate --stream`: each frame's outputs, with state carried over. No frame is kept."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from nodestep._compare.report import deviation_as_json, number
from nodestep._inputs.carrying import Carry
from nodestep._inputs.data_set import Sample
from nodestep._session import Session
from nodestep._timing import clock_as_json, cost_title, format_cost
from nodestep._validate.checking import Checker
from nodestep._validate.report import count_line, error_lines
from nodestep._validate.results import Outcome
from nodestep._validate.running import Runner
from nodestep_proto.support.text import printable


class StreamValidation:
    def __init__(self, session: Session, carry: Carry, checker: Checker) -> None:
        self._session, self._carry, self._checker = session, carry, checker
        self._labels = checker.labels
        self._against = checker.against.name if checker.against else None
        self._has_verdicts = False
        self._count = self._agreeing = self._right = 0
        self.first_wrong: int | None = None
        """The first frame that does not agree."""

    @property
    def top1_accuracy(self) -> float | None:
        return None if self._labels is None else self._right / self._count

    def outcomes(self, samples: Sequence[Sample]) -> Iterator[Outcome]:
        run = Runner(self._session, carry=self._carry, timed=True)
        for index, outcome in enumerate(self._checker.outcomes(run, samples)):
            self._has_verdicts = outcome.agrees is not None
            self._count += 1
            self._agreeing += bool(outcome.agrees)
            self._right += outcome.top == outcome.label
            if outcome.agrees is False and self.first_wrong is None:
                self.first_wrong = index
            yield outcome

    def line(self, index: int, outcome: Outcome) -> str:
        clock = self._session.target.clock
        parts = [] if outcome.agrees is None else ["agrees" if outcome.agrees else "DIFFERS"]
        figures: dict[str, tuple[Any, Callable[[Any], str]]] = {
            "max error": (outcome.max_error or None, number),
            "top": (outcome.top, lambda top: "NaN" if top == -1 else str(top)),
            "label": (outcome.label, str),
        }
        if outcome.expected_top != outcome.top:
            figures["expected top"] = outcome.expected_top, figures["top"][1]
        if clock:
            figures[cost_title(clock)] = outcome.seconds, lambda each: format_cost(each, clock)
        parts += [f"{k} {spell(each)}" for k, (each, spell) in figures.items() if each is not None]
        return f"frame {index}: {', '.join(parts)}"

    def summary(self) -> str:
        counts = {f"Agree with {self._against}": self._agreeing} if self._has_verdicts else {}
        if self._labels is not None:
            counts["Top-1 accuracy"] = self._right
        lines = [count_line(title, count, self._count) for title, count in counts.items()]
        lines += error_lines(self._checker.errors)
        if self.first_wrong is not None:
            lines.append(f"First wrong: frame {self.first_wrong}")
        return "\n".join(map(printable, lines))

    def summary_as_json(self) -> dict[str, Any]:
        clock = self._session.target.clock
        return {
            "against": self._against,
            "agreement": self._agreeing / self._count if self._has_verdicts else None,
            "top1_accuracy": self.top1_accuracy,
            "first_wrong_frame": self.first_wrong,
            "errors": [deviation_as_json(each) for each in self._checker.errors],
            "clock": clock and clock_as_json(clock),
        }
