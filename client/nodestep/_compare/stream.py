"""`compare --stream`: the samples are frames in order, and state carries over on both sides."""

from __future__ import annotations

from nodestep._compare.as_shipped import ShippedWatch
from nodestep._compare.judge import Judge
from nodestep._compare.live import Live
from nodestep._compare.memory import MemoryWatch
from nodestep._compare.sequence import judge_carried_pass
from nodestep._inputs.carrying import Carry
from nodestep._inputs.samples import Sample
from nodestep._model import Array
from nodestep_proto.errors import UsageError


class Stream:
    def __init__(
        self, judge: Judge, carry: Carry, memory: MemoryWatch | None, stress: bool
    ) -> None:
        if stress:
            raise UsageError("stress replaces the nodes' inputs, so it cannot go with a stream")
        if not (isinstance(judge.subject, Live) and isinstance(judge.other, Live)):
            raise UsageError(
                f"{judge.other.name} has one pass, so it cannot follow a stream: compare against "
                "reference, an engine or a target"
            )
        self._judge, self._session = judge, judge.subject.session
        self._carry, self._memory = carry, memory
        self._outputs: list[Array] | None = None
        self._frame = 0
        self.first_wrong: dict[int, int] = {}
        """For each wrong node, the first frame in which it was."""

    def compare(self, sample: Sample, shipped: ShippedWatch | None) -> None:
        """Both sides take the subject's carried outputs, so that they have the same inputs."""
        judge, name, is_later = self._judge, f"frame {self._frame}", self._frame > 0
        inputs = self._carry.inputs(sample.inputs, self._outputs)
        if failure := judge_carried_pass(judge, name, inputs, is_later, self._memory, shipped):
            raise type(failure)(f"in {name}, {failure}", failure.node, reason=failure.reason)
        for tally in judge.tallies:
            if tally.verdict == "wrong" and tally.node.index not in self.first_wrong:
                self.first_wrong[tally.node.index] = self._frame
                tally.find("wrong", f"it is first wrong in {name} ({sample.name})")
        if self._carry and not judge.stopped:
            self._outputs = self._session.run()
        self._frame += 1
