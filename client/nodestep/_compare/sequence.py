"""The passes of a comparison in which a model's state carries over."""

from __future__ import annotations

from collections.abc import Sequence

from nodestep._compare.as_shipped import ShippedWatch
from nodestep._compare.judge import Judge
from nodestep._compare.memory import MemoryWatch
from nodestep._compare.state_history import StateHistory
from nodestep._inputs.samples import Sample

SEQUENCE_PASSES = 16


class PassSequence:
    def __init__(
        self,
        judge: Judge,
        samples: Sequence[Sample],
        memory: MemoryWatch | None,
        shipped: ShippedWatch | None,
    ) -> None:
        self.passes = 0
        self.cut_short = ""
        """Why it ended early, if the other side failed."""
        self.followed_a_check = False
        """Whether a working node had a verdict before it, which drift may since have taken away."""
        self._judge, self._samples, self._memory = judge, samples, memory
        self._shipped, self._history = shipped, StateHistory()

    def make_pass(self) -> None:
        if self.cut_short:
            return
        judge, sample = self._judge, self._samples[self.passes % len(self._samples)]
        if not self.passes:
            self._start()
        self._history.is_carried = self.passes > 0
        name = f"pass {self.passes} of the sequence ({sample.name})"

        judge.subject.begin(sample.inputs, carry=self._history.is_carried)
        findings = self._memory.check() if self._memory else []
        # A model may be sound for only so many passes, as when its state is an index.
        if failure := judge.follow(name, sample.inputs, self._history):
            reason = failure.reason.splitlines()[0]
            self.cut_short = f"{judge.other.name} failed in {name}, which ended there: {reason}"
            return
        for node, finding in findings:
            judge.blame(node, finding)
        if self._shipped:
            self._shipped.check(name)
        self.passes += 1

    def _start(self) -> None:
        working = [each for each in self._judge.tallies if each.node.kernel]
        self.followed_a_check = any(each.verdict in ("exact", "rounding") for each in working)
        wrong = [each.node.index for each in working if each.verdict == "wrong"]
        self._history = StateHistory(wrong, self._judge.rules.exact)
