"""`compare A.npz --against B.npz`: two recordings of one pass, without the model or a target."""

from __future__ import annotations

from pathlib import Path

from nodestep._compare.compare import Plan, run_comparison
from nodestep._compare.comparison import Comparison
from nodestep._compare.judge import Judge
from nodestep._compare.recorded import Recorded
from nodestep._model import Array, Node, TensorInfo
from nodestep._recordings.dump_reader import read_dump
from nodestep._recordings.loading import Dump, is_dump, load
from nodestep._recordings.pass_start import PassStart
from nodestep._rpc.referee import OutputRuling, Question, Ruling
from nodestep_proto.errors import UsageError
from nodestep_proto.support.rounding import Rules, beyond

_NO_REFEREE = (
    "A dump has no weights, so a difference was held against a fixed allowance, and either side "
    "may be at fault. To learn which: nodestep compare MODEL --against DUMP."
)


class _WithoutModel(Recorded):
    def referee(self, question: Question) -> Ruling:
        if question.expected is None or question.shares_kernel:
            return Ruling(undecided="there is no model to compute it from")
        outputs = zip(question.node.outputs, question.found, question.expected, strict=True)
        return Ruling([_ruling(question.node, question.rules, *each) for each in outputs])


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


def compare_dumps(dump: Dump, path: Path, against: Path, plan: Plan) -> Comparison:
    """`dump` was loaded from `path`."""
    model = dump.model
    ours, theirs = (read_dump(model, each) for each in (path, against))
    start = dump.start_for(model)
    # A dump that a script wrote has no description, and means the first state.
    their_start = load(against).start_for(model) if is_dump(against) else PassStart()
    if _as_bytes(start) != _as_bytes(their_start):
        raise UsageError(
            f"{ours.name} and {theirs.name} began with different state or replacements, so their "
            f"nodes cannot be compared. `nodestep run MODEL -i {path}` repeats that pass"
        )
    subject, other = Recorded(model, ours), _WithoutModel(model, theirs)
    other.notes = (*start.notes(), *other.notes, _NO_REFEREE)
    judge = Judge(subject, other, None, plan.rules, plan.first)
    return run_comparison(judge, subject.samples(), 1, plan)


def _as_bytes(start: PassStart) -> object:
    replaced = {place: value.tobytes() for place, value in start.replaced.items()}
    return [value.tobytes() for value in start.state], replaced
