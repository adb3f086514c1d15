"""Finds a wrong node's cause, from the memory checks and from the server's experiments."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from nodestep._causes import Cause
from nodestep._compare.judge import Judge
from nodestep._compare.tally import NodeTally
from nodestep._inspection import Finding

DRIFT = Cause(
    "drift",
    "the same input gives different results from one run to the next",
    "Look for a static variable, a buffer that is not cleared, or an interrupt that writes there.",
)
ALIGNMENT = Cause(
    "alignment",
    "it needs more alignment than it declares, since it is right when given plenty",
    "Raise .alignment in its NS_USER_KERNEL, or use unaligned loads and stores.",
)
DAMAGED_WEIGHT = Cause(
    "damaged_weight",
    "a weight that it reads is not what the model's file holds",
    "Load the model again. If the damage returns, look for a stray write or failing memory.",
)
_OUTPUT_READ_FIRST = Cause(
    "output_read_first",
    "it reads its output before it has written it",
    "Set each output value before adding to it. Nothing clears the arena.",
)
_MISUSES = {
    "unwritten_output": Cause(
        "unwritten_output",
        "it never writes part of its output",
        "Check the loops' bounds, and what is left over after an unrolled or vector loop.",
    ),
    "uninitialized_scratch": Cause(
        "scratch_read_first",
        "it reads its scratch before it has written it",
        "Clear the scratch in every call. Other nodes use the same memory in between.",
    ),
    "stack_overflow": Cause(
        "stack_overflow",
        "it runs out of stack",
        "Move its large arrays to scratch, or give the firmware more stack.",
    ),
    "stray_write": Cause(
        "stray_write",
        "it writes outside its outputs and its scratch",
        "Check the bounds of each store. --reproduce FOLDER writes a C test that counts them.",
    ),
    "stray_read": Cause(
        "stray_read",
        "it reads memory outside its operands",
        "Check the indices at the borders, and at the end of each unrolled or vector loop.",
    ),
    "unrepeatable": DRIFT,
}
"""By the kind of finding. One that is higher up tends to bring about those below it."""

_MOST_NODES = 16
"""Each takes a few hundred recomputations."""


def blame_weights(judge: Judge, before: list[tuple[int, str]]) -> None:
    """Even if no sample showed the damage."""
    for node, name in before:
        judge.blame(node, f"{name} is damaged on the target")
        judge.tallies[node].cause = DAMAGED_WEIGHT
    for node, name in judge.subject.damaged_weights():
        if (node, name) not in before:
            cause = "by any node's stray write, or by failing memory"
            judge.blame(node, f"{name} was damaged during the comparison, {cause}")


def explain_values(judge: Judge, further: Sequence[Judge] = ()) -> None:
    """Gives each wrong node the one mistake that reproduces it, in the further passes too."""
    wrong = [each for each in judge.tallies if each.verdict == "wrong" and not each.cause]
    for tally in wrong[:_MOST_NODES]:
        tallies = dict.fromkeys([tally, *(each.tallies[tally.node.index] for each in further)])
        executions = [
            (evidence.inputs, found)
            for each in tallies
            for evidence in each.wrong_executions()
            if len(evidence.found) == 1 and (found := evidence.found[0]) is not None
        ]
        # Values that come from stale memory say nothing about the arithmetic.
        if judge.host and executions and not tally.misuses:
            causes = judge.host.remote.explain_node(tally.node.index, executions)
            if len(causes) == 1:
                tally.cause = causes[0]
            elif causes:
                rivals = "; or ".join(each.description for each in causes)
                tally.find("wrong", f"several mistakes give these very values: {rivals}")


def explain_misuses(judge: Judge) -> None:
    for tally in judge.tallies:
        if tally.verdict == "wrong" and not tally.cause:
            tally.cause = _misuse(tally)
            if not tally.cause and tally.node.index in judge.overwriters.values():
                tally.cause = _MISUSES["stray_write"]


def scratch_too_small(tally: NodeTally, findings: Iterable[Finding]) -> Cause | None:
    if not (excess := max((each.past_scratch_bytes for each in findings), default=0)):
        return None
    declared = tally.node.scratch_bytes
    return Cause(
        "scratch_too_small",
        f"its {declared:,} B of scratch are too few, by at least {excess:,} B",
        f"Make its .scratch_bytes at least {declared + excess:,} for this node, or write less.",
    )


def _misuse(tally: NodeTally) -> Cause | None:
    if cause := scratch_too_small(tally, tally.misuses):
        return cause
    if any(each.reads_first for each in tally.misuses):
        return _OUTPUT_READ_FIRST
    kinds = {each.kind for each in tally.misuses}
    return next((cause for kind, cause in _MISUSES.items() if kind in kinds), None)
