"""Holds the given inputs against those that a dump or an attached program really had."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from nodestep._causes import WrongInput
from nodestep._inputs.samples import Sample
from nodestep._model import Array, Model
from nodestep._recordings.input_mistakes import explain_input
from nodestep_proto.support.rounding import differing

_FEWEST_VALUES = 8


class InputCheck:
    def __init__(self, model: Model, name: str, had: Sequence[Array], is_running: bool) -> None:
        """A running program may have any input, so a constant one is no sign of a mistake."""
        self._model, self._name, self._had, self._is_running = model, name, had, is_running
        self.wrong: list[WrongInput] = []

    def samples(self, given: Iterable[Sample]) -> Iterator[Sample]:
        """A sample that a usual mistake turns into the real inputs gives way to those."""
        for sample in given:
            inputs = sample.inputs
            if not self.wrong and (wrong := self._mistakes_in(inputs)):
                self.wrong = wrong
                yield Sample(self._name, list(self._had).copy)
            else:
                yield Sample(sample.name, list(inputs).copy)

    def _mistakes_in(self, inputs: Sequence[Array]) -> list[WrongInput]:
        wrong = []
        triples = zip(self._model.inputs, inputs, self._had, strict=False)
        for index, (tensor, given, had) in enumerate(triples):
            if differing(given, had).any():
                explained = explain_input(tensor, [given], had)
                if not explained or (self._is_running and explained.cause.kind == "constant"):
                    return []
                wrong.append(WrongInput(index, self._name, explained.cause))
        return wrong


def constant_input_notes(had: Sequence[Array]) -> list[str]:
    return [
        f"Every value of the program's input {index} is {value.flat[0]}. Is it filled?"
        for index, value in enumerate(had)
        if value.size >= _FEWEST_VALUES and (value == value.flat[0]).all()
    ]
