"""Folds the target's memory checks into a comparison."""

from __future__ import annotations

from nodestep._compare.judge import Judge
from nodestep._inputs.samples import Sample
from nodestep_proto.errors import TargetError

_NOT_THE_NODES_FAULT = ("failure", "damaged_weight")


class MemoryWatch:
    def __init__(self, judge: Judge) -> None:
        self._judge = judge
        self._seen: set[object] = set()

    def check(self) -> list[tuple[int, str]]:
        """Each node that misuses memory in this pass in a new way, with what it does."""
        try:
            checked = self._judge.subject.check_memory()
        except TargetError as failure:
            if failure.node is None:
                raise
            return [(failure.node, f"it failed the memory check: {failure.reason}")]
        for tally, used in zip(self._judge.tallies, checked.stack_bytes, strict=True):
            if used is not None:
                tally.stack_bytes = max(used, tally.stack_bytes or 0)
        news = []
        for each in checked.findings:
            key = each.node, each.kind, each.tensor
            if each.kind not in _NOT_THE_NODES_FAULT:
                self._judge.tallies[each.node].misuses.add(each)
            if each.kind not in _NOT_THE_NODES_FAULT and key not in self._seen:
                self._seen.add(key)
                if each.kind == "stray_write" and each.tensor:
                    self._judge.overwriters[each.tensor.index] = each.node
                news.append((each.node, each.reason))
        return news


def compare_sample(judge: Judge, sample: Sample, memory: MemoryWatch | None) -> None:
    findings = []
    if memory:  # First, since a write that damages a weight changes nothing the second time.
        judge.subject.begin(sample.inputs)
        findings = memory.check()
    judge.compare(sample.name, sample.inputs, carry=judge.subject.carries)
    for node, finding in findings:
        judge.blame(node, finding)
