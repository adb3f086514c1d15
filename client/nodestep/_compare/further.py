"""What a plain comparison does besides its samples, as an expert would.

Each further pass has a judge of its own, whose tally counts only where it finds a new fault. So
the figures of the other nodes are those of the user's samples.
"""

from __future__ import annotations

import functools
import time
from collections.abc import Mapping

import numpy as np

from nodestep._compare.budget import BUDGET_SECONDS, Budget
from nodestep._compare.causes import DRIFT
from nodestep._compare.judge import Judge
from nodestep._compare.memory import MemoryWatch, compare_sample
from nodestep._inputs.samples import Sample
from nodestep._model import Array, TensorInfo
from nodestep._session import Session


class FurtherPasses:
    def __init__(
        self, judge: Judge, session: Session, memory: MemoryWatch | None, is_thorough: bool
    ) -> None:
        """`memory` is given if every sample's memory is checked anyway."""
        self.judges: list[Judge] = []
        self.made: list[str] = []
        self._judge, self._session, self._memory = judge, session, memory
        self._budget = Budget(session, not is_thorough)
        self._owes_memory_check = not memory and can_check_memory(session)
        self._left_out: list[str] = []

    def compare_first(self, sample: Sample) -> None:
        """In place of `compare_sample`, for the first one."""
        findings = []
        if self._owes_memory_check and self._budget.allows_memory_check():
            findings = self._check_memory(sample)
        began = time.monotonic()
        compare_sample(self._judge, sample, self._memory)
        self._budget.note_pass(time.monotonic() - began)
        for node, finding in findings:
            self._judge.blame(node, finding)

    def run(self, sample: Sample) -> None:
        """After all the samples. `sample` is the first."""
        judge = self._judge
        is_unrepeatable = any(f.kind == "unrepeatable" for t in judge.tallies for f in t.misuses)
        # A kernel that sets itself up in its first call shows its real fault only afterwards.
        if not judge.stopped and (self._owes_memory_check or is_unrepeatable):
            if self._budget.allows_memory_check():
                for node, finding in self._check_memory(sample):
                    judge.blame(node, finding)
            elif self._owes_memory_check:
                self._left_out.append("the memory checks")
        if not judge.stopped:
            self._repeat(sample)
        if not judge.stopped and judge.subject.can_replace and judge.other.can_replace:
            self._drive_sums(sample)

    def notes(self) -> list[str]:
        if not self._left_out:
            return []
        return [
            f"Further passes get {BUDGET_SECONDS} s on a board's link, which left out "
            f"{' and '.join(self._left_out)}. --thorough runs them."
        ]

    @functools.cached_property
    def _watch(self) -> MemoryWatch:
        return self._memory or MemoryWatch(self._judge)

    def _check_memory(self, sample: Sample) -> list[tuple[int, str]]:
        if self._owes_memory_check:
            self.made.append("memory checks")
        self._owes_memory_check = False
        with self._budget.spending():
            self._judge.subject.begin(sample.inputs)
            return self._watch.check()

    def _repeat(self, sample: Sample) -> None:
        if not self._budget.allows_passes(1):
            self._left_out.append("the second pass")
            return
        self.made.append("a second pass")
        second, name = self._judge.sibling(), f"the second pass of {sample.name}"
        with self._budget.spending():
            second.compare(name, sample.inputs)
        for node in self._adopt(second, name):
            if node not in second.overwriters.values():
                self._judge.tallies[node].cause = DRIFT

    def _drive_sums(self, sample: Sample) -> None:
        if not (signs := _weight_signs(self._session)):
            return
        if not self._budget.allows_passes(2, sum(each.nbytes for each in signs)):
            self._left_out.append("the extreme sums")
            return
        self.made.append("extreme sums")
        for end, is_greatest in (("greatest", True), ("least", False)):
            if self._judge.stopped:
                return
            extreme = functools.partial(_extreme_value, signs, is_greatest)
            judge, name = self._judge.sibling(), f"the pass of {end} sums"
            judge.stress(name, sample.inputs, extreme)
            self._adopt(judge, name)

    def _adopt(self, further: Judge, name: str) -> list[int]:
        """Returns the nodes that only this pass has found wrong."""
        judge = self._judge
        self.judges.append(further)
        news = [
            theirs.node.index
            for ours, theirs in zip(judge.tallies, further.tallies, strict=True)
            if theirs.verdict == "wrong" and ours.verdict != "wrong"
        ]
        for node in news:
            further.tallies[node].stack_bytes = judge.tallies[node].stack_bytes
            judge.tallies[node] = further.tallies[node]
            judge.blame(node, f"only {name} shows it")
        judge.overwriters |= further.overwriters
        judge.stopped = further.stopped
        return news


def can_check_memory(session: Session) -> bool:
    runs_whole = not any(node.problem for node in session.nodes)
    return runs_whole and "check_memory" in session.target.capabilities


def _weight_signs(session: Session) -> dict[TensorInfo, Array]:
    """For each integer tensor that a weighted sum reads, where the weights are positive."""
    signs: dict[TensorInfo, Array] = {}
    for tensor, tile in session.remote.weight_signs():
        if tensor.quantization and tensor.dtype.kind in "iu":
            margins = [(0, max(a - b, 0)) for a, b in zip(tensor.shape, tile.shape, strict=True)]
            whole = np.pad(tile, margins, "wrap")[tuple(map(slice, tensor.shape))]
            source = _source_of(session, tensor)
            signs.setdefault(source, whole.reshape(source.shape))
    return signs


def _source_of(session: Session, tensor: TensorInfo) -> TensorInfo:
    """A reshape has no kernel, so its output can be set only through its input."""
    while tensor.producer is not None and not (node := session.nodes[tensor.producer]).kernel:
        source = node.inputs[0] if node.inputs else None
        if not source or (source.dtype, source.nbytes) != (tensor.dtype, tensor.nbytes):
            break
        tensor = source
    return tensor


def _extreme_value(
    signs: Mapping[TensorInfo, Array], is_greatest: bool, tensor: TensorInfo
) -> Array | None:
    if tensor not in signs:
        return None
    limits = np.iinfo(tensor.dtype)
    return np.where(signs[tensor] == is_greatest, limits.max, limits.min).astype(tensor.dtype)
