"""Runs the user's kernels in other plans of memory, since the shipped one may hide a fault."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Literal

from nodestep._compare import causes
from nodestep._compare.against import opening
from nodestep._compare.budget import is_wired
from nodestep._compare.further import can_check_memory
from nodestep._compare.judge import Judge
from nodestep._compare.live import Live
from nodestep._compare.memory import MemoryWatch, compare_sample
from nodestep._compare.results import NodeComparison
from nodestep._compare.tally import NodeTally
from nodestep._inputs.samples import Sample
from nodestep._open_options import AlignedOptions
from nodestep._rpc.diagnosing import diagnosing
from nodestep._session import Session
from nodestep_proto.errors import Error

_Layout = Literal["least", "ample"]


class OtherLayouts:
    """In "least", operands have only the alignment that is declared. In "ample" they have plenty,
    and each scratch has unused memory around it, in which an overrun can be measured."""

    def __init__(self, judge: Judge, sample: Sample) -> None:
        self.notes: list[str] = []
        self.made: list[str] = []
        self._judge, self._sample = judge, sample
        self._judges: dict[_Layout, Judge | None] = {}
        self._misaligned: dict[int, NodeTally] = {}

    @property
    def _subject(self) -> Live:
        assert isinstance(self._judge.subject, Live)
        return self._judge.subject

    def run(self) -> None:
        """Also gives a cause to those wrong nodes that depend on the plan."""
        judge, session = self._judge, self._subject.session
        if not any(node.kernel.startswith("user/") for node in session.nodes):
            return
        if is_wired(session):
            self.notes.append(
                "A board runs one plan at a time, so the least alignment was not tried. "
                "-t qemu:BOARD tries it, as does nodestep sweep."
            )
            return
        if not judge.stopped and (least := self._judged("least")):
            self.made.append("the least alignment")
            self._misaligned = {
                ours.node.index: theirs
                for ours, theirs in zip(judge.tallies, least.tallies, strict=True)
                if theirs.verdict == "wrong" and ours.verdict != "wrong"
            }
        for tally in (*judge.tallies, *self._misaligned.values()):
            if tally.verdict == "wrong" and not tally.cause:
                self._explain(tally)
        if self._misaligned and (least := self._judged("least")):
            causes.explain_misuses(least)

    def add_to(self, result: NodeComparison) -> NodeComparison:
        if not (tally := self._misaligned.get(result.node.index)):
            return result
        there = tally.result("")
        findings = (*result.findings, *(f"at the least alignment: {a}" for a in there.findings))
        return replace(result, findings=findings, cause=there.cause, at_least_alignment=there)

    def _explain(self, tally: NodeTally) -> None:
        if not (ample := self._judged("ample")):
            return
        node = tally.node.index
        there = ample.tallies[node]
        if there.verdict not in ("exact", "rounding"):
            tally.cause = causes.scratch_too_small(tally, there.misuses | tally.misuses)
        elif (least := self._judged("least")) and least.tallies[node].verdict == "wrong":
            tally.cause = causes.ALIGNMENT

    def _judged(self, layout: _Layout) -> Judge | None:
        if layout not in self._judges:
            try:
                self._judges[layout] = self._try(layout)
            except Error as error:  # Such as a target that has no room for the larger arena.
                self._judges[layout] = None
                self.notes.append(f"The plan with {layout} alignment was not tried: {error.reason}")
        return self._judges[layout]

    def _try(self, layout: _Layout) -> Judge:
        shipped = self._subject.session
        keywords: dict[str, Any] = shipped.remote.options.keywords() | {"alignment": layout}
        with opening(shipped, "another plan"):
            session = Session(
                shipped.remote.connection, shipped.remote.files, AlignedOptions(**keywords)
            )
        with session, diagnosing(session.remote):
            subject = Live(session)
            subject.start = self._subject.start
            judge = self._judge.sibling(subject)
            memory = MemoryWatch(judge) if can_check_memory(session) else None
            compare_sample(judge, self._sample, memory)
        return judge
