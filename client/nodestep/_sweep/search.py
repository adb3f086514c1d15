"""Goes through one kernel's cases, and shrinks each new kind of failure to its smallest case."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from nodestep._rpc.sweeping import Subject
from nodestep._sweep.trials import ALIGNMENT, Case, Evidence, Trial, Trials

MOST_FAILURES = 10


class Search:
    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.choices = (*subject.choices, ALIGNMENT)
        self.simplest: Case = (*subject.cases[0], 0)
        self.cases = [self.simplest, (*subject.cases[0], 1)]
        # A kernel may have one path for aligned operands and one for others.
        self.cases += [
            (*picks, at % 2 if len(self.differences((*picks, 0))) > 1 else 0)
            for at, picks in enumerate(subject.cases[1:])
        ]
        self.failures: dict[Case, Evidence] = {}
        self.failed_on: str | None = None
        """In a lab, the target that showed the failures."""
        self._passed: dict[Case, str] = {}
        self._too_large: set[Case] = set()
        self._retried: set[Case] = set()
        self._seen_failing: dict[Case, Evidence] = {}

    def run(
        self,
        trials: Trials,
        on_progress: Callable[[int], None] = lambda left: None,
        cases: list[Case] | None = None,
    ) -> None:
        """`on_progress` gets the number of cases that are left."""
        queue = cases or self.cases
        while queue and len(self.failures) < MOST_FAILURES:
            trial = self._try(trials, queue)
            queue = trial.left
            for case in sorted(trial.failed, key=self._size):
                if self._is_new(case) and len(self.failures) < MOST_FAILURES:
                    queue += self._pin_down(trials, case, trial.failed[case])
            queue = list(filter(self._is_new, queue))
            on_progress(len(queue))
        if self._seen_failing and not self.failures:  # None came back, but values were wrong.
            case = min(self._seen_failing, key=self._size)
            self.failures[case] = self._seen_failing[case]
            self._passed.pop(case, None)

    def passes_all(self, trials: Trials, cases: list[Case]) -> bool:
        """Stops at the first failure, and does not note it."""
        while cases:
            trial = self._try(trials, cases)
            if trial.failed:
                return False
            cases = trial.left
        return True

    def absorb(self, other: Search, target: str) -> None:
        """Adds what `target` has found. If that is failures, it has been through all it should."""
        if other.failures:
            self.failures, self.failed_on = other.failures, target
            self._passed, self._too_large = {}, set()
        self._passed |= other._passed
        self._too_large |= other._too_large

    def passes(self) -> Counter[str]:
        """How many of the cases each kernel passed."""
        return Counter(self._passed[each] for each in self.cases if each in self._passed)

    def too_large(self) -> int:
        return len(self._too_large)

    def differences(self, case: Case) -> list[int]:
        """The choices in which it is not the simplest case."""
        return [at for at, pick in enumerate(case) if pick != self.simplest[at]]

    def _try(self, trials: Trials, cases: list[Case]) -> Trial:
        trial = trials.run(self.subject, cases)
        self._passed |= trial.passed
        self._seen_failing |= trial.failed
        self._too_large.update(trial.too_large)
        return trial

    def _pin_down(self, trials: Trials, case: Case, in_company: Evidence) -> list[Case]:
        """Notes the failure, or gives the case back to be tried again."""
        for suspect in dict.fromkeys([self._shrink(trials, case), case]):
            if alone := trials.run(self.subject, [suspect]).failed.get(suspect):
                self.failures[suspect] = alone
                # The smallest case may have led to another fault than this one's.
                return [case]
        # Another node's stray write may be to blame, and that node will have gone by next time.
        if case in self._retried:
            self.failures[case] = in_company
        self._retried.add(case)
        return [case]

    def _shrink(self, trials: Trials, case: Case) -> Case:
        hopeful: list[Case] = []
        while failing := self._failing(trials, [*hopeful, *self._simpler(case)]):
            hopeful = self._combined(case, failing)
            case = min(failing, key=self._size)
            hopeful = [each for each in hopeful if self._size(each) < self._size(case)]
        return case

    def _failing(self, trials: Trials, cases: Iterable[Case]) -> list[Case]:
        """Those that fail, in the first model in which any does. The simplest go first."""
        queue = sorted(filter(self._is_new, set(cases)), key=lambda c: (c[-1], self._size(c)))
        while queue:
            trial = trials.run(self.subject, queue)
            self._passed |= trial.passed
            if trial.failed:
                return list(trial.failed)
            queue = trial.left
        return []

    def _simpler(self, case: Case) -> Iterator[Case]:
        differences = self.differences(case)
        for count in range(min(len(differences), 3)):
            for kept in itertools.combinations(differences, count):
                yield tuple(
                    case[at] if at in kept else pick for at, pick in enumerate(self.simplest)
                )
        for at in differences:
            lower = range(case[at]) if self.choices[at].is_ordered else ()
            for pick in {self.simplest[at], *lower}:
                yield (*case[:at], pick, *case[at + 1 :])

    def _combined(self, case: Case, failing: list[Case]) -> list[Case]:
        """Ever more of the single steps from `case` that still failed, taken together."""
        combined, merged = [], list(case)
        for step in sorted(failing, key=self._size):
            changed = [at for at, pick in enumerate(step) if pick != case[at]]
            if len(changed) == 1 and merged[changed[0]] == case[changed[0]]:
                merged[changed[0]] = step[changed[0]]
                combined.append(tuple(merged))
        return combined

    def _size(self, case: Case) -> tuple[int, int, Case]:
        return len(self.differences(case)), sum(case), case

    def _is_new(self, case: Case) -> bool:
        return case not in self._passed and not any(
            self._has_what_fails(case, failure) for failure in self.failures
        )

    def _has_what_fails(self, case: Case, failure: Case) -> bool:
        return all(
            case[at] == failure[at]
            or (self.choices[at].is_ordered and case[at] > failure[at] > self.simplest[at])
            for at in self.differences(failure)
        )
