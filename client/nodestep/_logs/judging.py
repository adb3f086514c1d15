"""Verdicts from a log. A tensor is known if it was printed, or has the expected digest."""

from __future__ import annotations

import functools
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nodestep._compare.live import SessionSubject, digest
from nodestep._compare.location import spell_indices
from nodestep._compare.results import Comparison, Verdict
from nodestep._compare.rules import Rules, differing
from nodestep._compare.sides import Feedable, Other, Outputs
from nodestep._compare.tally import Evidence, NodeTally
from nodestep._inputs.samples import Sample
from nodestep._model import Array, Model, Node, TensorInfo
from nodestep._recordings.tap_lines import INPUT, Log, Logged, Run
from nodestep._session import Session
from nodestep_proto.errors import UsageError


@dataclass(frozen=True)
class LogComparison:
    comparison: Comparison
    differing: tuple[Node, ...]
    """Nodes whose output is not the expected one, with too little in the log to say how."""
    print_next: tuple[int, ...]
    """The nodes whose whole outputs would settle the first of those.

    None would, if its input differs by rounding and the other side cannot be fed.
    """
    gaps: tuple[str, ...]
    """Why some runs are not cleared, although nothing is known against them."""
    ticks: dict[int, float]
    """By node, the median over the runs."""
    ticks_per_second: int


def judge_log(
    session: Session, other: Other, log: Log, samples: Sequence[Sample], rules: Rules
) -> LogComparison:
    model = session._model
    log.share_whole_tensors()
    runs, notes, gaps = _usable_runs(model, log, samples)
    judge = _Judge(session, other, rules)
    for run, inputs in runs:
        judge.judge(run, inputs)
    if log.damaged_lines:
        lines = spell_indices("line", log.damaged_lines)
        notes.insert(0, f"Damaged, and left out: {lines} of {log.name}.")

    results = tuple(tally.result("") for tally in judge.tallies)
    comparison = Comparison(
        model=model.name,
        target=log.name,
        against=other.name,
        samples=len(runs),
        stress_passes=0,
        sequence_passes=0,
        exact=rules.exact,
        notes=(*notes, *other.notes, *judge.notes()),
        nodes=results,
    )
    unsettled = sorted(node for node in judge.suspects if results[node].verdict != "wrong")
    timed = {
        node.index: statistics.median(ticks)
        for node in model.nodes
        if (
            ticks := [
                t.ticks for run, _ in runs if (t := run.tensors.get((node.index, 0))) and t.ticks
            ]
        )
    }
    return LogComparison(
        comparison,
        tuple(model.nodes[node] for node in unsettled),
        tuple(sorted(judge.suspects[unsettled[0]])) if unsettled else (),
        (*gaps, *filter(None, (_unfinished(model, run) for run, _ in runs))),
        timed,
        max(run.ticks_per_second for run in log.runs),
    )


def _unfinished(model: Model, run: Run) -> str:
    logged = {node for node, _ in run.tensors}
    unseen = {each.producer for each in model.outputs if each.producer is not None} - logged
    return bool(unseen) * (
        f"{run.name}: node {min(unseen, default=0)} gives an output and has no line. The last is "
        f"of node {max(logged)}, so the log is cut or damaged, or the firmware stopped there"
    )


def _usable_runs(
    model: Model, log: Log, samples: Sequence[Sample]
) -> tuple[list[tuple[Run, list[Array]]], list[str], list[str]]:
    """The runs whose inputs are known, notes on the others, and those that should not be so."""
    if not log.runs:
        damaged = f"; {len(log.damaged_lines):,} are damaged" * bool(log.damaged_lines)
        raise UsageError(f"{log.name} has no whole line of the tap, which begin with @ns1{damaged}")
    known = [
        {digest(value): value for value in column}
        for column in zip(*(s.inputs for s in samples), strict=True)
    ]
    usable, left_out, gaps = [], [], []
    for run in log.runs:
        _require_same_model(model, log, run)
        if model.has_state and run.number != 1:
            left_out.append(f"{run.name}: the model's state is known only in a board's first run")
            continue
        try:
            inputs = [
                _input_of(run, index, info, known[index] if known else None)
                for index, info in enumerate(model.inputs)
            ]
            if all(node == INPUT for node, _ in run.tensors):
                raise UsageError("it has no line of any node")
            usable.append((run, inputs))
        except UsageError as reason:
            left_out.append(f"{run.name}: {reason}")
            # A capture often begins in the middle of a run.
            gaps += left_out[-1:] * (run.has_beginning or run is not log.runs[0])
    if not usable:
        raise UsageError(f"no run in {log.name} can be judged. In {left_out[-1]}")
    more = [f"{len(left_out) - 3:,} more runs were left out."] * (len(left_out) > 3)
    return usable, [*(f"Left out {each}." for each in left_out[:3]), *more], gaps


def _require_same_model(model: Model, log: Log, run: Run) -> None:
    for (node, output), logged in run.tensors.items():
        tensors = model.inputs if node == INPUT else ()
        tensors = model.nodes[node].outputs if 0 <= node < len(model.nodes) else tensors
        if output >= len(tensors) or tensors[output].nbytes != logged.nbytes:
            what = f"input {output}" if node == INPUT else f"output {output} of node {node}"
            ours = f"{tensors[output].nbytes:,}" if output < len(tensors) else "no such tensor"
            raise UsageError(
                f"{log.name} is not of {model.name}, or numbers its nodes otherwise: in "
                f"{run.name}, {what} has {logged.nbytes:,} bytes, where the model has {ours}"
            )


def _input_of(run: Run, index: int, info: TensorInfo, known: dict[int, Array] | None) -> Array:
    logged = run.tensors.get((INPUT, index))
    if logged is None:
        raise UsageError(f"it has no line for input {index}, which ns_tap_input prints")
    if known and logged.digest in known:
        return known[logged.digest]
    if known:
        raise UsageError(f"input {index} is not one of those given with -i")
    if (value := _value_of(logged, info)) is None:
        raise UsageError(f"input {index} is not in the log whole: print it, or give it with -i")
    return value


def _value_of(logged: Logged, info: TensorInfo) -> Array | None:
    if logged.data is None:
        return None
    return np.frombuffer(logged.data, info.dtype).reshape(info.shape)


class _Judge:
    def __init__(self, session: Session, other: Other, rules: Rules) -> None:
        self._model, self._other, self._rules = session._model, other, rules
        self._formulas = SessionSubject(session)
        self.tallies = [
            NodeTally(replace(node, kernel="(firmware)"), self._model.format)
            for node in session.nodes
        ]
        self.suspects: dict[int, set[int]] = {}
        """For each node that differs unexplained, the nodes to print."""
        self._missing: set[int] = set()
        self._values: dict[int, Array] = {}
        self._doubts: dict[int, set[int]] = {}
        """For each tensor that the sides may not share, the nodes that are the reason."""
        self._seen_to_differ: set[int] = set()
        self._unfed: set[int] = set()
        """Those of them whose value is known, but which the other side could not take."""

    def judge(self, run: Run, inputs: list[Array]) -> None:
        baseline = self._other.trace(inputs)
        self._values = {t.index: value for t, value in zip(self._model.inputs, inputs, strict=True)}
        self._doubts, self._seen_to_differ, self._unfed = {}, set(), set()
        for node in self._model.nodes:
            expected = baseline[node.index]
            if isinstance(self._other, Feedable):
                (expected,) = self._other.compute(node.index, node.index + 1)
            found = self._judge_node(run, node, expected)
            if len(whole := [value for value in found if value is not None]) == len(found):
                self.tallies[node.index].add_accumulated(whole, baseline[node.index])

    def notes(self) -> list[str]:
        missing = spell_indices("node", sorted(self._missing)) if self._missing else ""
        return [f"Unchecked, {missing}: no line in the log, in at least one run."] * bool(missing)

    def _judge_node(self, run: Run, node: Node, expected: Outputs) -> Outputs:
        doubts = {n for each in node.inputs if each for n in self._doubts.get(each.index, ())}
        logged = [run.tensors.get((node.index, k)) for k in range(len(node.outputs))]
        found = [_known(*each) for each in zip(logged, node.outputs, expected, strict=True)]
        masks: list[Array | None] = [None] * len(found)
        verdicts: list[tuple[Verdict, str]] = []
        allowed = ""
        for k, (tensor, value, wanted) in enumerate(
            zip(node.outputs, found, expected, strict=True)
        ):
            if excuse := self._excuse(node, logged[k], wanted):
                verdicts.append(("unchecked", excuse))
            elif value is not None and wanted is not None and not differing(value, wanted).any():
                verdicts.append(("exact", ""))
            elif doubts or value is None or wanted is None:
                verdicts.append(self._unsettled(node, logged[k], doubts))
            else:
                formula = functools.partial(self._formulas.unrounded, node, self._values)
                mask, rule = self._rules.unexplained(
                    node, tensor, value, wanted, self._values, formula
                )
                verdicts.append(("wrong" if mask.any() else "rounding", ""))
                if mask.any():
                    masks[k], allowed = mask, rule
            self._share(node, k, value, wanted, doubts)

        tally = self.tallies[node.index]
        for verdict in verdicts:
            tally.find(*verdict)
        order = ["wrong", "unchecked", "rounding", "exact"]
        worst: Verdict = min((each for each, _ in verdicts), key=order.index, default="exact")
        operands = [self._values.get(each.index) if each else None for each in node.inputs]
        shown = [None] * len(found) if worst == "unchecked" else found
        tally.add(worst, Evidence(run.name, operands, shown, expected, masks, allowed))
        return found

    def _excuse(self, node: Node, logged: Logged | None, wanted: Array | None) -> str:
        if logged is None:
            self._missing.add(node.index)
            return "the log has no line for it"
        if wanted is None:
            return f"{self._other.name} has no value for it"
        return self._other.excuses.get(node.index, "")

    def _unsettled(
        self, node: Node, logged: Logged | None, doubts: set[int]
    ) -> tuple[Verdict, str]:
        inherited = doubts & self._seen_to_differ
        self._seen_to_differ.add(node.index)
        if inherited and inherited <= self._unfed:
            if all(self.tallies[each].verdict != "wrong" for each in inherited):
                self.suspects.setdefault(node.index, set())
            return "unchecked", f"its input differs, and {self._other.name} cannot be given it"
        if inherited:
            return "unchecked", "its input differs, and is not in the log whole"
        if self._rules.exact and not doubts:
            return "wrong", "its digest differs (allowed: no difference)"
        self.suspects.setdefault(node.index, set()).update({node.index, *doubts})
        if doubts:
            return "unchecked", f"it differs, or {spell_indices('node', sorted(doubts))} before it"
        if logged and logged.is_incomplete:
            return "unchecked", "it differs, and some lines of its output are lost"
        return "unchecked", "its digest differs, by rounding or by a fault"

    def _share(
        self, node: Node, output: int, value: Array | None, wanted: Array | None, doubts: set[int]
    ) -> None:
        """Lets the other side carry on from the firmware's value, if that is known."""
        tensor, other = node.outputs[output], self._other
        shared = value is not None and wanted is not None and not differing(value, wanted).any()
        if value is not None and not shared:
            shared = isinstance(other, Feedable) and other.replace(node.index, output, value)
            self._seen_to_differ.add(node.index)
            if not shared:
                self._unfed.add(node.index)
        if not shared and tensor.kind == "activation":
            self._doubts[tensor.index] = {node.index, *(doubts & self._seen_to_differ)}
        if value is not None and tensor.kind != "weight":
            self._values[tensor.index] = value


def _known(logged: Logged | None, tensor: TensorInfo, wanted: Array | None) -> Array | None:
    if logged is None:
        return None
    if wanted is not None and digest(wanted) == logged.digest:
        return wanted
    return _value_of(logged, tensor)
