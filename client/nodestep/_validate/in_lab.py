"""A validation whose samples run on a lab's targets. They are scored here, in their order."""

from __future__ import annotations

import functools
import itertools
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace

from nodestep._inputs.data_set import Sample
from nodestep._lab.lab import Lab
from nodestep._lab.station import Station, Task
from nodestep._recordings.pass_start import PassStart
from nodestep._rpc.data_sets import Inference
from nodestep._rpc.events import with_progress
from nodestep._validate.checking import Checker
from nodestep._validate.results import Outcome
from nodestep._validate.running import Loaded, Runner, full_batch

_TASK_SECONDS = 0.25
"""Long enough to be worth sending, and short enough that the targets end together."""
_QUEUED_PER_TARGET = 4
"""No task is sent while samples are being scored, and the targets must not run dry."""
_SCORED_TOGETHER = 32
"""It is fixed, so that sums of floats do not depend on how the samples were shared."""


def outcomes_in_lab(
    lab: Lab, samples: Iterable[Sample], checker: Checker, start: PassStart, count: int
) -> Iterator[Outcome]:
    ran = with_progress("validating", _run(lab, samples, start), count)
    size = min(_SCORED_TOGETHER, max(full_batch(lab.model), 1))
    while group := list(itertools.islice(ran, size)):
        targets, batch, found = zip(*group, strict=True)
        for target, outcome in zip(targets, checker.score(batch, found), strict=True):
            yield replace(outcome, target=target)


def _run(
    lab: Lab, samples: Iterable[Sample], start: PassStart
) -> Iterator[tuple[str, Loaded, Inference]]:
    loaded = itertools.starmap(Loaded.of, enumerate(samples))
    sent: deque[list[Loaded]] = deque()
    size = 1

    def tasks() -> Iterator[Task[tuple[list[Inference], float]]]:
        while batch := list(itertools.islice(loaded, size)):
            sent.append(batch)
            # Only the float model needs the real values, and it runs here.
            yield functools.partial(_infer, [each._replace(unrounded={}) for each in batch], start)

    with closing(lab.map(tasks(), _QUEUED_PER_TARGET)) as results:
        for target, (found, seconds) in results:
            fitting = int(_TASK_SECONDS * len(found) / max(seconds, 1e-6))
            size = max(min(fitting, full_batch(lab.model)), 1)
            for sample, inference in zip(sent.popleft(), found, strict=True):
                yield target, sample, inference


def _infer(
    batch: Sequence[Loaded], start: PassStart, station: Station
) -> tuple[list[Inference], float]:
    began = time.perf_counter()
    found = list(Runner(station.session, start=start, timed=True)(batch))
    return found, time.perf_counter() - began
