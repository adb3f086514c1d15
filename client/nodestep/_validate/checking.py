"""Holds each sample's final outputs against the expected ones and against its label."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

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
from nodestep_proto.errors import Error, UsageError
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
        loaded = batches(self._model, samples)
        takes_turns = self.against and self.against.runs_model
        for batch, found in ((b, run(b)) for b in loaded) if takes_turns else run.ahead(loaded):
            yield from self.score(batch, found)

    def score(self, batch: Sequence[Loaded], found: Iterable[Inference]) -> Iterator[Outcome]:
        """If either side fails in a sample, the outcomes before it are given first."""
        expected = self.against.outputs(batch) if self.against else itertools.repeat(())
        ready: list[tuple[Loaded, Sequence[Array], Inference]] = []
        try:
            for each in zip(batch, expected, found, strict=False):
                ready.append(each)
        except Error:
            if ready:
                yield from self._outcomes(*zip(*ready, strict=True))
            raise
        yield from self._outcomes(*zip(*ready, strict=True))

    def _outcomes(
        self,
        samples: Sequence[Loaded],
        wanted: Sequence[Sequence[Array]],
        found: Sequence[Inference],
    ) -> Iterator[Outcome]:
        outputs = [each.outputs for each in found]
        if self._is_real:
            outputs = [list(map(real_values, self._model.outputs, each)) for each in outputs]
        ours, theirs = _stacked(outputs), _stacked(wanted)
        tops = _tops(ours[0])
        unknown: list[Any] = [None] * len(samples)
        agreements = max_errors = expected_tops = unknown
        if theirs:
            for total, *sides in zip(self._sums, ours, theirs, strict=True):
                total.add(*sides)
            errors = list(map(_max_errors, ours, theirs))
            max_errors, expected_tops = np.max(errors, axis=0).tolist(), _tops(theirs[0])
            if not self._is_real:
                each_output = map(self._agree, self._model.outputs, theirs, errors)
                agreements = np.all(list(each_output), axis=0).tolist()
        for k, (sample, top) in enumerate(zip(samples, tops, strict=True)):
            agrees, label, lead = agreements[k], None, None
            if self._is_real and top is not None:
                agrees = top == expected_tops[k]
            if self.labels is not None:
                if sample.number >= len(self.labels):
                    raise UsageError(f"there are more samples than the {len(self.labels):,} labels")
                label, scores = self.labels[sample.number], outputs[k][0]
                lead = math.inf if top == -1 else scores.item(top or 0) - scores.item(label)
            seconds = found[k].seconds
            yield Outcome(
                sample.name, seconds, top, agrees, max_errors[k], expected_tops[k], label, lead
            )

    def _agree(self, tensor: TensorInfo, expected: Array, errors: Array) -> Array:
        """For each sample, given its greatest error."""
        if tensor.dtype.kind != "f":
            return errors <= (self._rules.steps or 0)
        return errors <= [self._rules.float_limit(tensor, each) for each in expected]


def _stacked(samples: Sequence[Sequence[Array]]) -> list[Array]:
    """Each output, with the samples along a further first axis."""
    return [np.array(output) for output in zip(*samples, strict=True)]


def _max_errors(found: Array, expected: Array) -> Array:
    """For each sample. A NaN on one side only is infinitely wrong."""
    errors = np.where(differing(found, expected), distance(found, expected), 0)
    errors[np.isnan(errors)] = math.inf
    return np.asarray(errors.max(axis=tuple(range(1, errors.ndim)), initial=0))


def _tops(scores: Array) -> list[int | None]:
    """For each sample, the first of the highest scores, or -1 if one is NaN.

    None for what are not scores.
    """
    size = scores[0].size
    if size < 2 or size not in scores.shape[1:]:
        return [None] * len(scores)
    rows = scores.reshape(-1, size)
    return list(np.where(np.isnan(rows).any(axis=1), -1, rows.argmax(axis=1)).tolist())
