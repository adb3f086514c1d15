"""Holds each sample's final outputs against the expected ones and against its label."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from nodestep._compare.results import Deviation
from nodestep._compare.tally import DeviationSums, zero_of
from nodestep._inputs.data_set import Sample
from nodestep._model import Array, Model, TensorInfo
from nodestep._ranking.float_model import real_values
from nodestep._rpc.data_sets import Inference
from nodestep._validate.expectation import Expectation
from nodestep._validate.results import Outcome
from nodestep._validate.running import Loaded, Runner, batches
from nodestep_proto.errors import UsageError
from nodestep_proto.support.rounding import Rules, differing, distance


class Checker:
    def __init__(
        self, model: Model, against: Expectation | None, labels: Sequence[int] | None, rules: Rules
    ) -> None:
        self.against, self.labels = against, labels
        self._model, self._rules = model, rules
        self._is_real = bool(against and against.is_float_model)
        if self._is_real and rules != Rules():
            raise UsageError("tolerance and steps do not apply to a float model: leave them out")
        self._sums = [DeviationSums(0 if self._is_real else zero_of(t)) for t in model.outputs]

    @property
    def errors(self) -> list[Deviation | None]:
        return [total.result() for total in self._sums]

    def outcomes(self, run: Runner, samples: Iterable[Sample]) -> Iterator[Outcome]:
        for batch in batches(self._model, samples):
            expected = self.against.outputs(batch) if self.against else itertools.repeat(None)
            compared: list[tuple[Sequence[Array], Sequence[Array]]] = []
            for sample, wanted, found in zip(batch, expected, run(batch), strict=False):
                if self._is_real:
                    outputs = list(map(real_values, self._model.outputs, found.outputs))
                    found = found._replace(outputs=outputs)
                if wanted is not None:
                    compared.append((found.outputs, wanted))
                yield self._outcome(sample, found, wanted)
            for k, total in enumerate(self._sums if compared else ()):
                ours = np.stack([outputs[k] for outputs, _ in compared])
                total.add(ours, np.stack([outputs[k] for _, outputs in compared]))

    def _outcome(self, sample: Loaded, found: Inference, wanted: Sequence[Array] | None) -> Outcome:
        scores, top = found.outputs[0], _top(found.outputs[0])
        agrees = max_error = expected_top = label = lead = None
        if wanted is not None and all(map(_is_identical, found.outputs, wanted)):
            agrees, max_error, expected_top = True, 0.0, top
        elif wanted is not None:
            max_error = max(map(_max_error, found.outputs, wanted))
            expected_top = _top(wanted[0])
            if not self._is_real:
                agrees = all(map(self._agree, self._model.outputs, found.outputs, wanted))
        if self._is_real:
            agrees = None if top is None else top == expected_top
        if self.labels is not None:
            if sample.number >= len(self.labels):
                raise UsageError(f"there are more samples than the {len(self.labels):,} labels")
            label = self.labels[sample.number]
            lead = math.inf if top == -1 else scores.item(top or 0) - scores.item(label)
        return Outcome(
            sample.name, found.seconds, top, agrees, max_error, expected_top, label, lead
        )

    def _agree(self, tensor: TensorInfo, found: Array, expected: Array) -> bool:
        if tensor.dtype.kind == "f":
            return not self._rules.beyond_tolerance(tensor, found, expected).any()
        return bool((distance(found, expected) <= (self._rules.steps or 0)).all())


def _is_identical(found: Array, expected: Array) -> bool:
    return found.dtype == expected.dtype and found.tobytes() == expected.tobytes()


def _max_error(found: Array, expected: Array) -> float:
    errors = distance(found, expected)[differing(found, expected)]
    return float(np.where(np.isnan(errors), math.inf, errors).max(initial=0))


def _top(scores: Array) -> int | None:
    """The first of the highest scores, or -1 if one is NaN. None for what are not scores."""
    if scores.size < 2 or scores.size not in scores.shape:
        return None
    top = int(scores.argmax())  # A NaN counts as the highest.
    return -1 if math.isnan(scores.item(top)) else top
