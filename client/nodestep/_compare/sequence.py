"""The passes of a comparison in which a model's state carries over."""

from __future__ import annotations

from collections.abc import Sequence

from nodestep._compare.as_shipped import ShippedWatch
from nodestep._compare.judge import Judge
from nodestep._compare.memory import MemoryWatch
from nodestep._inputs.samples import Sample
from nodestep._model import Array, Model
from nodestep_proto.errors import Error

_FEWEST_PASSES, _MOST_PASSES = 16, 1024


def sequence_length(model: Model) -> int:
    """As many passes as the model's longest memory needs."""
    needed = max(node.traits.memory_passes for node in model.nodes)
    return min(max(needed, _FEWEST_PASSES), _MOST_PASSES)


def judge_carried_pass(
    judge: Judge,
    name: str,
    inputs: Sequence[Array],
    carry: bool,
    memory: MemoryWatch | None,
    shipped: ShippedWatch | None,
) -> Error | None:
    """Returns the other side's failure, if any."""
    judge.subject.begin(inputs, carry=carry)
    findings = memory.check() if memory else []
    if failure := judge.follow(name, inputs, carry=carry):
        return failure
    for node, finding in findings:
        judge.blame(node, finding)
    if shipped:
        shipped.check(name)
    return None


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
        self._judge, self._samples, self._memory = judge, samples, memory
        self._shipped = shipped

    def make_pass(self) -> None:
        if self.cut_short:
            return
        judge, sample = self._judge, self._samples[self.passes % len(self._samples)]
        carry = self.passes > 0
        name = f"pass {self.passes} of the sequence ({sample.name})"

        failure = judge_carried_pass(judge, name, sample.inputs, carry, self._memory, self._shipped)
        # A model may be sound for only so many passes, as when its state is an index.
        if failure:
            reason = failure.reason.splitlines()[0]
            self.cut_short = f"{judge.other.name} failed in {name}, which ended there: {reason}"
            return
        self.passes += 1
