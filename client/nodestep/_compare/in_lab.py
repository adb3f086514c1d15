"""Judges samples on a lab's targets, each by itself, and adds the results up in their order."""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from nodestep._compare.against import open_other
from nodestep._compare.as_shipped import watch_as_shipped
from nodestep._compare.causes import blame_weights
from nodestep._compare.further import can_check_memory
from nodestep._compare.judge import Judge
from nodestep._compare.live import Live
from nodestep._compare.memory import MemoryWatch, compare_sample
from nodestep._compare.results import NodeComparison
from nodestep._compare.sequence import sequence_length
from nodestep._compare.tally import NodeTally
from nodestep._inputs.data_set import Sample
from nodestep._lab.lab import Lab
from nodestep._lab.station import Station, Task
from nodestep._recordings.pass_start import PassStart
from nodestep._rpc.diagnosing import diagnosing
from nodestep._rpc.events import report_progress
from nodestep_proto.support.rounding import Rules


class Judging(NamedTuple):
    """How each sample is judged."""

    against: str
    rules: Rules
    start: PassStart
    first: bool
    check_memory: bool
    is_quick: bool


class _Judged(NamedTuple):
    tallies: Sequence[NodeTally]
    overwriters: dict[int, int]
    stopped: str


@dataclass
class Shares:
    """What the samples after the first have shown. One target then makes the other passes."""

    tallies: list[NodeTally]
    kept: list[Sample] = field(default_factory=list)
    """Those that a sequence of passes uses again."""
    last_target: str = ""
    """The one that makes the other passes."""
    _samples: Counter[str] = field(default_factory=Counter)
    _wrong: dict[int, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    _overwriters: dict[int, int] = field(default_factory=dict)
    _stopped: str = ""

    def take(self, target: str, judged: _Judged) -> None:
        self._count(target, judged.tallies)
        for ours, theirs in zip(self.tallies, judged.tallies, strict=True):
            ours.absorb(theirs, has_stopped=bool(judged.stopped))
        self._overwriters = judged.overwriters | self._overwriters
        self._stopped = judged.stopped

    def add_to(self, judge: Judge) -> int:
        """`judge` has had the first sample. Returns how many there have now been."""
        if judge.stopped:
            self._samples.clear()
            self._wrong.clear()
        self._count(self.last_target, judge.tallies)
        if not judge.stopped:
            for ours, theirs in zip(judge.tallies, self.tallies, strict=True):
                ours.absorb(theirs, has_stopped=bool(self._stopped))
            judge.overwriters = self._overwriters | judge.overwriters
            judge.stopped = self._stopped
        return self._samples.total()

    def naming_targets(self, result: NodeComparison) -> NodeComparison:
        """One board may be at fault, and not the kernel."""
        if result.verdict != "wrong" and not result.at_least_alignment:
            return result
        finding = f"found on {self.last_target}"
        if wrong := self._wrong.get(result.node.index):
            counts = sorted(self._samples.items())
            finding = "wrong samples: " + ", ".join(
                f"{wrong[name]:,} of {count:,} on {name}" for name, count in counts
            )
        return replace(result, findings=(*result.findings, finding))

    def note(self) -> str:
        counts = ", ".join(f"{count:,} on {name}" for name, count in sorted(self._samples.items()))
        return f"Samples: {counts}. Every other pass was made on {self.last_target}."

    def _count(self, target: str, tallies: Sequence[NodeTally]) -> None:
        self._samples[target] += 1
        for tally in tallies:
            if tally.verdict == "wrong":
                self._wrong[tally.node.index][target] += 1


def judge_in_lab(lab: Lab, samples: Iterable[Sample], judging: Judging, count: int) -> Shares:
    model = lab.model
    shares = Shares([NodeTally(node, model.format) for node in model.nodes])
    in_sequence = sequence_length(model) if model.has_state else 0

    def tasks() -> Iterator[Task[_Judged]]:
        for sample in map(read_now, samples):
            if len(shares.kept) + 1 < in_sequence:
                shares.kept.append(sample)
            ranks = [each.evidence_rank for each in shares.tallies]
            yield functools.partial(_judge, sample, judging, ranks)

    with closing(lab.map(tasks())) as results:
        for done, (target, judged) in enumerate(results, 1):
            shares.take(target, judged)
            report_progress("comparing", done, max(count, done + 1))
            if judged.stopped:
                break
    return shares


def read_now(sample: Sample) -> Sample:
    """So that it can be sent to a machine that lacks its file."""
    return Sample(sample.name, functools.partial(list, sample.inputs))


def _judge(
    sample: Sample, judging: Judging, ranks: Sequence[tuple[int, int]], station: Station
) -> _Judged:
    """`ranks` are those of the evidence that earlier samples have given."""
    session, against = station.session, judging.against
    other = station.keep(against, lambda: open_other(session, against))
    assert isinstance(other, Live)
    with diagnosing(session.remote):
        subject = Live(session)
        subject.start = other.start = judging.start
        judge = Judge(subject, other, session, judging.rules, judging.first)
        damaged = station.keep(("damaged", session), lambda: nullcontext(subject.damaged_weights()))
        # Only the memory checks can excuse a node whose state another one has overwritten.
        guards_state = session.model.has_state and not judging.is_quick
        checks_memory = judging.check_memory or (guards_state and can_check_memory(session))
        compare_sample(judge, sample, MemoryWatch(judge) if checks_memory else None)
        if shipped := watch_as_shipped(judge):
            shipped.check(sample.name)
        blame_weights(judge, damaged)
    for tally, rank in zip(judge.tallies, ranks, strict=True):
        if tally.evidence_rank <= rank:  # Its tensors would travel in vain.
            tally.evidence = None
    return _Judged(judge.tallies, judge.overwriters, judge.stopped)
