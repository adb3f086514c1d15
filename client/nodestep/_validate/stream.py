"""`validate --stream`: each frame's outputs, with state carried over. No frame is kept."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from nodestep._compare.report import deviation_as_json, number
from nodestep._compare.tally import DeviationSums, zero_of
from nodestep._inputs.carrying import Carry
from nodestep._inputs.data_set import Sample
from nodestep._model import Array
from nodestep._session import Session
from nodestep._timing import clock_as_json, cost_title, format_cost
from nodestep._validate.validation import Expectation, Outcome, count_line, error_lines, outcome_of
from nodestep_proto.errors import ModelError, TargetError
from nodestep_proto.support.rounding import Rules
from nodestep_proto.support.text import printable


class Follower:
    """A session that takes frames in order, and hands on its own carried outputs."""

    def __init__(self, session: Session, carry: Carry, name: str = "") -> None:
        """Only the other side is given a name, which its errors carry."""
        self._session, self._carry = session, carry
        self._where = f" on the other side, {name}" if name else ""
        self._outputs: list[Array] | None = None
        self.seconds: float | None = None
        session.reset_state()

    def __call__(self, index: int, frame: Sequence[Array]) -> list[Array]:
        remote = self._session.remote
        try:
            remote.set_inputs(dict(enumerate(self._carry.inputs(frame, self._outputs))))
            self.seconds = None if self._where else remote.execute_timed()
            self._outputs = remote.run({})
        except (ModelError, TargetError) as error:
            message = f"in frame {index}{self._where}: {error}"
            raise type(error)(message, error.node, reason=error.reason) from error
        return self._outputs


class StreamValidation:
    def __init__(
        self,
        session: Session,
        carry: Carry,
        against: tuple[str, Expectation] | None,
        labels: Sequence[int] | None,
        rules: Rules,
    ) -> None:
        self._session, self._carry, self._against = session, carry, against
        self._labels, self._rules = labels, rules
        self._sums = [DeviationSums(zero_of(tensor)) for tensor in session.outputs]
        self._count = self._agreeing = self._right = 0
        self.first_wrong: int | None = None
        """The first frame that does not agree."""

    @property
    def accuracy(self) -> float | None:
        return None if self._labels is None else self._right / self._count

    def outcomes(self, samples: Sequence[Sample]) -> Iterator[Outcome]:
        subject = Follower(self._session, self._carry)
        for index, sample in enumerate(samples):
            frame = sample.inputs
            expected = self._against[1](index, frame) if self._against else None
            outputs = subject(index, frame)
            label = None if self._labels is None else self._labels[index]
            outcome = outcome_of(
                self._session, sample.name, outputs, subject.seconds, expected, label, self._rules
            )
            for total, found, wanted in zip(self._sums, outputs, expected or (), strict=False):
                total.add(found, wanted)
            self._count += 1
            self._agreeing += bool(outcome.agrees)
            self._right += outcome.top == label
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
        counts = {f"Agree with {self._against[0]}": self._agreeing} if self._against else {}
        if self._labels is not None:
            counts["Top-1 accuracy"] = self._right
        lines = [count_line(title, count, self._count) for title, count in counts.items()]
        lines += error_lines([total.result() for total in self._sums])
        if self.first_wrong is not None:
            lines.append(f"First wrong: frame {self.first_wrong}")
        return "\n".join(map(printable, lines))

    def summary_as_json(self) -> dict[str, Any]:
        clock = self._session.target.clock
        return {
            "against": self._against and self._against[0],
            "agreement": self._against and self._agreeing / self._count,
            "top1_accuracy": self.accuracy,
            "first_wrong_frame": self.first_wrong,
            "errors": [deviation_as_json(total.result()) for total in self._sums],
            "clock": clock and clock_as_json(clock),
        }
