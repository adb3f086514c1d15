"""`compare A.npz --against B.npz`: two recordings of one pass, without the model or a target."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from nodestep._compare.against import require_same_start
from nodestep._compare.compare import Plan, run_comparison
from nodestep._compare.comparison import Comparison
from nodestep._compare.judge import Judge
from nodestep._compare.recorded import Recorded
from nodestep._model import Array, Model, Node, TensorInfo
from nodestep._recordings.dump_reader import read_dump
from nodestep._recordings.recording import Recording
from nodestep._rpc.referee import OutputRuling, Question, Ruling
from nodestep_proto.support.rounding import Rules, beyond, differing

_NO_REFEREE = (
    "A dump has no weights, so a difference was held against a fixed allowance, and either side "
    "may be at fault. To learn which: nodestep compare MODEL --against DUMP."
)


class _WithoutModel(Recorded):
    def referee(self, question: Question) -> Ruling:
        if question.expected is not None:
            outputs = zip(question.node.outputs, question.found, question.expected, strict=True)
            rulings = [_ruling(question.node, question.rules, *each) for each in outputs]
            # Two runs of one kernel of the user's may share a fault, so agreeing does not clear it.
            if not question.shares_kernel or any(each.wrong is not None for each in rulings):
                return Ruling(rulings)
        return Ruling(undecided="there is no model to compute it from")


def _ruling(
    node: Node, rules: Rules, tensor: TensorInfo, found: Array, expected: Array
) -> OutputRuling:
    limit: float
    if rules.exact or node.traits.moves_values:
        limit, allowed = 0, "no difference"
    elif tensor.dtype.kind == "f":
        limit = rules.float_limit(tensor, expected)
        allowed = f"{rules.float_tolerance(tensor):g} of the peak"
    else:
        limit = int(tensor.quantization is not None) if rules.steps is None else rules.steps
        allowed = f"a difference of {limit}"
    wrong = beyond(limit, found, expected)
    return OutputRuling(wrong if wrong.any() else None, None, None, False, allowed)


def compare_dumps(model: Model, path: Path, against: Path, plan: Plan) -> Comparison:
    """`model` is what the dump at `path` describes."""
    subject = Recorded(model, read_dump(model, path))
    other = _WithoutModel(model, read_dump(model, against))
    require_same_start(subject.name, subject.start, other)
    other.notes = (*(each for each in other.notes if each not in subject.notes), _NO_REFEREE)
    judge = Judge(subject, other, None, plan.rules, plan.first)
    for side in (subject, other):
        for node in _overwritten_outputs(model, side.recording):
            why = f"in {side.name}, some later node overwrote its output"
            judge.tallies[node].find("unchecked", why)
    return run_comparison(judge, subject.samples(), 1, plan)


def _overwritten_outputs(model: Model, recording: Recording) -> Iterator[int]:
    """The nodes whose output was another at the end. An engine's come from another run."""
    (recorded,) = recording.passes
    for index, final in () if recording.is_of_an_engine else recorded.outputs.items():
        made, producer = recorded.tensors[index], model.tensors[index].producer
        if producer is not None and isinstance(made, np.ndarray) and differing(final, made).any():
            yield producer
