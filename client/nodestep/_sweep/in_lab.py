"""A sweep whose cases are shared among a lab's targets."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

from nodestep._lab.lab import Lab
from nodestep._lab.station import Station, Task
from nodestep._rpc.events import report_progress
from nodestep._rpc.sweeping import NodeSource, Subject
from nodestep._sweep.search import Search
from nodestep._sweep.trials import Case, Trials

_CASES_PER_TASK = 32


@dataclass(frozen=True)
class SharedSweep:
    ops: Sequence[str]
    seed: int

    def subjects(self, lab: Lab, cases: int) -> list[Subject]:
        return lab.call(functools.partial(self._subjects, cases))

    def run(self, lab: Lab, searches: Sequence[Search]) -> None:
        total, done = sum(len(each.cases) for each in searches), 0
        sent: deque[tuple[Search, int]] = deque()

        def tasks() -> Iterator[Task[Search]]:
            for search in searches:
                for part in _parts(search.cases):
                    if not search.failures:
                        sent.append((search, len(part)))
                        yield functools.partial(self._try, search.subject, part)

        with closing(lab.map(tasks(), per_target=1)) as results:
            for target, found in results:
                search, count = sent.popleft()
                if not search.failures:
                    search.absorb(found, target)
                done += count
                report_progress("sweeping", done, total)
        report_progress("sweeping", total, total)

    def _subjects(self, cases: int, station: Station) -> list[Subject]:
        return self._source(station).subjects(cases)

    def _try(self, subject: Subject, cases: list[Case], station: Station) -> Search:
        """A target that meets a failure goes through all the cases, as it would by itself.

        What is shrunk and what is left out depend on the failures before, and another target might
        not have this one's fault.
        """
        part, whole = Search(subject), Search(subject)
        if part.passes_all(self._trials(station), cases):
            return part
        whole.run(self._trials(station))
        if whole.failures:
            return whole
        part.run(self._trials(station), cases=cases)  # It may fail only beside these.
        return part

    def _trials(self, station: Station) -> Trials:
        return Trials(station.connection, self._source(station), station.options, self.seed)

    def _source(self, station: Station) -> NodeSource:
        return NodeSource(station.connection, station.options, self.ops, self.seed)


def _parts(cases: Sequence[Case]) -> Iterator[list[Case]]:
    """Only cases of one alignment can share a model."""
    for alignment in (0, 1):
        alike = [each for each in cases if each[-1] == alignment]
        for start in range(0, len(alike), _CASES_PER_TASK):
            yield alike[start : start + _CASES_PER_TASK]
