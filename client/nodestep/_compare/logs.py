"""`compare --log`: what firmware printed is the subject."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from nodestep._compare.against import require_same_start
from nodestep._compare.alignment import require_alignment
from nodestep._compare.compare import Plan, run_comparison
from nodestep._compare.comparison import Comparison
from nodestep._compare.drift import blame_drift
from nodestep._compare.judge import Judge
from nodestep._compare.location import spell_indices
from nodestep._compare.recorded import Recorded
from nodestep._compare.sides import Side
from nodestep._inputs.samples import Sample
from nodestep._model import Node
from nodestep._recordings.tap_lines import Log
from nodestep._recordings.tap_runs import median_ticks, recording_of
from nodestep._session import Session


@dataclass(frozen=True)
class LogComparison:
    comparison: Comparison
    differing: tuple[Node, ...]
    """Nodes whose output is not the expected one, with too little in the log to say how."""
    print_next: tuple[int, ...]
    """The nodes whose whole outputs would settle the first of those.

    None would, if its input differs by rounding and the other side cannot be fed.
    """
    gaps: Sequence[str]
    """Why some runs cannot be called right, although no node of theirs differs."""
    ticks: dict[int, float]
    """By node, the median over the runs."""
    ticks_per_second: int


def compare_log(
    session: Session, other: Side, log: Log, samples: Sequence[Sample], plan: Plan
) -> LogComparison:
    """`session` describes the model, and runs nothing."""
    recording = recording_of(session.model, log, samples)
    subject = Recorded(session.model, recording)
    require_same_start(subject.name, subject.start, other)
    require_alignment(recording, other)
    if log.damaged_lines:
        lines = spell_indices("line", log.damaged_lines)
        subject.notes = (f"Damaged, and left out: {lines} of {log.name}.", *subject.notes)
    judge = Judge(subject, other, session, plan.rules)
    blame_drift(judge, recording)
    comparison = run_comparison(judge, subject.samples(), len(recording.passes), plan)
    comparison = replace(comparison, wrong_inputs=tuple(recording.wrong_inputs))
    unsettled = [node for node in judge.suspects if comparison.nodes[node].verdict != "wrong"]
    return LogComparison(
        comparison,
        tuple(session.nodes[node] for node in sorted(unsettled)),
        tuple(sorted(judge.suspects[min(unsettled)])) if unsettled else (),
        recording.gaps,
        *median_ticks(log),
    )
