"""One pass of a comparison, in which every node is judged on inputs that both sides share.

The subject runs until an output's digest differs, and only that output is fetched. One side then
takes the other's value, so that the difference reaches no later node's verdict. The other side
does so if it can, and the subject then runs undisturbed. Either side may be live or recorded.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from nodestep._compare.location import spell_indices
from nodestep._compare.results import Verdict
from nodestep._compare.sharing import Sharing
from nodestep._compare.sides import Difference, Outputs, Side
from nodestep._compare.state_history import StateHistory, state_of
from nodestep._compare.tally import Evidence, NodeTally
from nodestep._model import Array, Node, TensorInfo
from nodestep._recordings.recording import Digest
from nodestep._session import Session
from nodestep_proto.errors import Error, ModelError, TargetError
from nodestep_proto.support.rounding import Rules, differing

Scramble = Callable[[TensorInfo], Array | None]
"""A value to put in a tensor's place, or None to leave it."""

_STREAK = 4
_NEAR_OVERFLOW = 1e30


class Judge:
    """What lasts from pass to pass."""

    def __init__(
        self, subject: Side, other: Side, host: Session, rules: Rules, stop_at_first: bool = False
    ) -> None:
        """`host` is a session of the model, whose server knows the operators' formulas."""
        self.subject, self.other, self.host, self.rules = subject, other, host, rules
        self.tallies = [NodeTally(node, subject.model.format) for node in subject.nodes]
        self.suspects: dict[int, set[int]] = {}
        """Nodes that differ and have no verdict, each with the nodes whose outputs would tell."""
        self.stopped = ""
        """Why no more passes should follow."""
        self.overwriters: dict[int, int] = {}
        """By tensor."""
        self._stop_at_first = stop_at_first

    def blame(self, node: int, finding: str = "") -> None:
        self.tallies[node].find("wrong", finding)
        if self._stop_at_first and not self.stopped:
            self.stopped = "the comparison stopped at the first wrong node, as asked"

    def compare(self, sample: str, inputs: Sequence[Array]) -> None:
        self.other.begin(inputs)
        walk = _Pass(self, sample, inputs, self.other.trace())
        self.subject.begin(inputs)
        self._run_excusing_other(walk)
        walk.accumulate()

    def stress(self, sample: str, inputs: Sequence[Array], scramble: Scramble) -> None:
        self.other.begin(inputs)
        self.subject.begin(inputs)
        self._run_excusing_other(_Pass(self, sample, inputs, None, scramble=scramble))

    def follow(self, sample: str, inputs: Sequence[Array], history: StateHistory) -> Error | None:
        """Judges the pass that the subject has begun. Gives the other side's failure, if any."""
        try:
            self.other.begin(inputs, carry=history.is_carried)
            baseline = None if self.other.can_replace else self.other.trace()
        except (ModelError, TargetError) as failure:
            return failure
        walk = _Pass(self, sample, inputs, baseline, history=history)
        walk.run()
        return walk.other_failure

    def _run_excusing_other(self, walk: _Pass) -> None:
        walk.run()
        if walk.other_failure:
            self.tallies[walk.next_node].find("unchecked", str(walk.other_failure))


class _Pass:
    def __init__(
        self,
        judge: Judge,
        sample: str,
        inputs: Sequence[Array],
        baseline: list[Outputs] | None,
        *,
        scramble: Scramble | None = None,
        history: StateHistory | None = None,
    ) -> None:
        self._judge, self._sample, self._inputs = judge, sample, inputs
        self._subject, self._other = judge.subject, judge.other
        self._model = model = judge.subject.model
        self._baseline, self._scramble = baseline, scramble
        self._history = history or StateHistory()
        self._values = {each.index: value for each, value in zip(model.inputs, inputs, strict=True)}
        """What the subject's tensors hold, or held while they were live."""
        self._sharing = Sharing()
        self._overwritten: dict[TensorInfo, tuple[Array, int]] = {}
        """With the value that each had, and the node at which it was seen to have another."""
        self._diverged = self._differs_often = self._subject_yielded = False
        self._has_every_output = True
        self._streak = 0
        self._found: list[Outputs] = []
        self.other_failure: TargetError | None = None

    @property
    def next_node(self) -> int:
        return len(self._found)

    @property
    def finished(self) -> bool:
        return self.next_node == len(self._model.nodes)

    def run(self) -> None:
        """The subject's pass has begun, and so has the other side's."""
        while not self.finished and not self._judge.stopped and self._step():
            pass
        if self.finished and self._has_every_output:
            last = self.next_node - 1
            early = [each for each in self._model.outputs if each.producer not in (None, last)]
            self._check_intact(early, last)
        for tensor, (value, seen_at) in self._overwritten.items():
            self._blame_overwriter(tensor, value, seen_at)

    def accumulate(self) -> None:
        """Tallies how far the sides drift apart when neither yields."""
        assert self._baseline is not None
        found = self._found
        if self._subject_yielded:
            found = self._run_undisturbed() if self.finished and not self._judge.stopped else []
        for tally, outputs, expected in zip(
            self._judge.tallies, found, self._baseline, strict=False
        ):
            tally.add_accumulated(outputs, expected)

    def _step(self) -> bool:
        first = self.next_node
        try:
            expected = self._expect(first)
        except TargetError as failure:
            self.other_failure = failure
            return False
        try:
            difference = self._subject.advance(first, expected)
        except TargetError as failure:
            if failure.node is None:
                raise
            self._fail(failure, expected)
            return False
        self._agree(expected[: difference.node - first] if difference else expected)
        if difference:
            self._differ(difference, expected[difference.node - first])
        return True

    def _expect(self, first: int) -> Sequence[Outputs]:
        """Looks far ahead while differences are rare, since each one wastes what lay beyond it."""
        count = len(self._model.nodes)
        ahead = count
        if self._differs_often:
            ahead = self._streak if self._streak >= _STREAK else 1
        end = first + 1 if self._scramble else min(first + ahead, count)
        if self._other.can_replace and (self._diverged or self._baseline is None):
            return self._other.compute(first, end)
        assert self._baseline is not None
        return self._baseline[first:end]

    def _agree(self, expected: Sequence[Outputs]) -> None:
        for outputs in expected:
            node = self._model.nodes[self.next_node]
            self._record(node, "exact", outputs, outputs, [None] * len(outputs))
            self._streak += 1
            self._move_on(node, outputs, outputs)

    def _differ(self, difference: Difference, expected: Outputs) -> None:
        node, tally = self._model.nodes[difference.node], self._judge.tallies[difference.node]
        found = [None if isinstance(each, Digest) else each for each in difference.outputs]
        verdict, masks, allowed = self._apply_rules(node, found, expected)
        digests = [
            held
            for held, wanted in zip(difference.outputs, expected, strict=True)
            if isinstance(held, Digest) and wanted is not None
        ]
        self._differs_often = self._diverged or verdict != "wrong"
        self._diverged, self._streak = True, 0

        finding = ""
        if node.index in self._other.excuses:
            verdict = "unchecked"
            self._history.lose_track_of(node)
        elif verdict == "wrong" and (excuse := self._excuse(node, found, expected)):
            verdict, finding = "unchecked", excuse
        elif (verdict == "wrong" and self._sharing.doubts(node)) or (
            digests and verdict != "wrong"
        ):
            verdict, finding = self._unsettled(node, digests)
        elif verdict == "wrong" and (upstream := sorted(self._sharing.unverified(node))):
            nodes = spell_indices("node", upstream)
            finding = f"the cause may also lie in {nodes}, which could not be checked"
        elif verdict != "wrong" and (gap := self._gap(difference, expected)):
            verdict, finding = "unchecked", gap
        tally.find(verdict, finding)
        if verdict != "wrong":
            masks = [None] * len(masks)
        self._record(node, verdict, found, expected, masks, allowed)
        self._move_on(node, found, expected)

    def _apply_rules(
        self, node: Node, found: Outputs, expected: Outputs
    ) -> tuple[Verdict, list[Array | None], str]:
        """Of the outputs that both sides have: the verdict, the wrong values and the rule."""
        rules = self._judge.rules if self._sharing.knows_inputs(node) else Rules(exact=True)
        operands = [(each, self._values.get(each.index)) for each in node.inputs if each]
        unrounded = functools.partial(self._judge.host.remote.unrounded, node.index, self._values)
        masks: list[Array | None] = []
        verdict: Verdict = "exact"
        allowed = ""
        for tensor, value, wanted in zip(node.outputs, found, expected, strict=True):
            masks.append(None)
            if value is None or wanted is None or not differing(value, wanted).any():
                continue
            mask, rule = rules.unexplained(node.traits, operands, tensor, value, wanted, unrounded)
            if mask.any():
                verdict, masks[-1], allowed = "wrong", mask, rule
            elif verdict == "exact":
                verdict = "rounding"
        return verdict, masks, allowed

    def _gap(self, difference: Difference, expected: Outputs) -> str:
        """Why the node's outputs cannot all be compared."""
        if not difference.outputs or any(each is None for each in difference.outputs):
            return self._subject.why_missing(difference.node)
        if any(each is None for each in expected):
            return self._other.why_missing(difference.node)
        return ""

    def _unsettled(self, node: Node, digests: Sequence[Digest]) -> tuple[Verdict, str]:
        """For a node that differs, if too little is known of its inputs or outputs to say how."""
        sharing, suspects = self._sharing, self._judge.suspects
        doubts = sharing.doubts(node)
        inherited = doubts & sharing.differing
        sharing.differing.add(node.index)
        if doubts:
            self._history.lose_track_of(node)
        if inherited and inherited <= sharing.unfed:
            if all(self._judge.tallies[each].verdict != "wrong" for each in inherited):
                suspects.setdefault(node.index, set())
            return "unchecked", "its input differs, and could not be made the same on both sides"
        if inherited:
            return "unchecked", f"its input differs, and is not in {self._subject.name} whole"
        if self._judge.rules.exact and not doubts:
            return "wrong", "its digest differs (allowed: no difference)"
        suspects.setdefault(node.index, set()).update({node.index, *doubts})
        if doubts:
            return "unchecked", f"it differs, or {spell_indices('node', sorted(doubts))} before it"
        if any(each.is_incomplete for each in digests):
            return "unchecked", "it differs, and some lines of its output are lost"
        return "unchecked", "its digest differs, by rounding or by a fault"

    def _excuse(self, node: Node, found: Outputs, expected: Outputs) -> str:
        """Why a difference is not this node's fault."""
        if excuse := self._excuse_in_this_pass(node, expected):
            self._history.lose_track_of(node)
            return excuse
        return "" if self._sharing.doubts(node) else self._history.excuse(node, found, expected)

    def _excuse_in_this_pass(self, node: Node, expected: Outputs) -> str:
        if self._check_intact(self._read_by(node), node.index):
            return "its input had been overwritten"
        if state_of(node) & self._judge.overwriters.keys():
            return "its state had been overwritten"
        if self._reads_non_finite(node):
            return "its input holds NaN or infinity, which sound kernels treat differently"
        results = [each for each in expected if each is not None and each.dtype.kind == "f"]
        floats = self._floats_read_by(node)
        huge = any(float(np.abs(value).max(initial=0)) > _NEAR_OVERFLOW for value in floats)
        if huge and not all((np.abs(each) < np.finfo(each.dtype).max).all() for each in results):
            return "its sums overflow, which sound kernels treat differently"
        return ""

    def _record(
        self,
        node: Node,
        verdict: Verdict,
        found: Outputs,
        expected: Outputs,
        masks: Sequence[Array | None],
        allowed: str = "",
    ) -> None:
        tally = self._judge.tallies[node.index]
        if excuse := self._other.excuses.get(node.index):
            tally.find("unchecked", excuse)
        if self._history.counts(node):
            tally.add(verdict, self._evidence(node, found, expected, masks, allowed))
        if state_of(node):
            self._history.record(node, found, expected)
            if self._sharing.doubts(node) or self._reads_non_finite(node):
                self._history.lose_track_of(node)
        self._found.append(found)
        if verdict == "wrong":
            self._judge.blame(node.index)

    def _move_on(self, node: Node, found: Outputs, expected: Outputs) -> None:
        """Leaves both sides with the same outputs, where that can be done."""
        if self._judge.stopped:
            return
        for output, (tensor, value) in enumerate(zip(node.outputs, found, strict=True)):
            scrambled = self._scramble(tensor) if self._scramble and node.kernel else None
            if scrambled is not None and self._subject.replace(node.index, output, scrambled):
                value = scrambled
            value = self._share(node, output, value, expected[output])
            if value is not None and tensor.kind != "weight":
                self._values[tensor.index] = value

    def _share(
        self, node: Node, output: int, value: Array | None, wanted: Array | None
    ) -> Array | None:
        """Gives one side the other's output. Returns what the subject then has, if it is known."""
        tensor = node.outputs[output]
        if value is not None and value is wanted:
            return value
        if value is not None and self._other.replace(node.index, output, value):
            return value
        if wanted is not None and self._subject.replace(node.index, output, wanted):
            self._subject_yielded |= value is not None
            return wanted
        if value is None:
            self._has_every_output = False
            if tensor.kind != "weight":
                self._sharing.note_unknown(node, tensor)
        elif wanted is None:
            self._sharing.note_unverified(node, tensor)
        elif differing(value, wanted).any():
            self._sharing.note_unfed(node, tensor)
        return value

    def _fail(self, failure: TargetError, expected: Sequence[Outputs]) -> None:
        assert failure.node is not None
        ahead = failure.node - self.next_node
        if 0 <= ahead < len(expected):
            self._agree(expected[:ahead])
            node, wanted = self._model.nodes[failure.node], expected[ahead]
            nothing = [None] * len(wanted)
            if self._history.counts(node):
                evidence = self._evidence(node, nothing, wanted, nothing)
                self._judge.tallies[node.index].add("wrong", evidence)
        self._judge.blame(failure.node, f"it failed in {self._sample}: {failure.reason}")
        self._judge.stopped = f"the comparison stopped where node {failure.node} failed"

    def _evidence(
        self,
        node: Node,
        found: Outputs,
        expected: Outputs,
        masks: Sequence[Array | None],
        allowed: str = "",
    ) -> Evidence:
        operands = [self._values.get(each.index) if each else None for each in node.inputs]
        carried = self._history.reads_carried_state(node)
        return Evidence(self._sample, operands, found, expected, masks, allowed, carried)

    def _reads_non_finite(self, node: Node) -> bool:
        return not all(np.isfinite(value).all() for value in self._floats_read_by(node))

    def _floats_read_by(self, node: Node) -> list[Array]:
        return [self._values[each.index] for each in self._read_by(node) if each.dtype.kind == "f"]

    def _read_by(self, node: Node) -> list[TensorInfo]:
        return [each for each in dict.fromkeys(node.inputs) if each and each.index in self._values]

    def _check_intact(self, tensors: Sequence[TensorInfo], cursor: int) -> list[TensorInfo]:
        known = [each for each in tensors if each.index in self._values]
        changed = self._subject.overwritten(known, self._values)
        for tensor in changed:
            self._overwritten.setdefault(tensor, (self._values[tensor.index], cursor))
        return changed

    def _blame_overwriter(self, tensor: TensorInfo, value: Array, seen_at: int) -> None:
        """After the pass, since a replay may not give what the pass gave."""
        if tensor.index in self._judge.overwriters:
            return
        owner = "the input" if tensor.producer is None else f"node {tensor.producer}'s output"
        culprit = None
        with suppress(TargetError):
            culprit = self._subject.find_overwriter(tensor, value, seen_at)
        if culprit is None:
            self._judge.blame(
                seen_at,
                f"it or an earlier node overwrote {owner} {tensor.name!r}, and a replay did not "
                "show which; checking memory may",
            )
        else:
            self._judge.overwriters[tensor.index] = culprit
            self._judge.blame(culprit, f"it overwrote {owner} {tensor.name!r}")

    def _run_undisturbed(self) -> list[Outputs]:
        assert self._baseline is not None
        found: list[Outputs] = []
        self._subject.begin(self._inputs)
        ahead = len(self._baseline)
        # A node may rightly fail on the error that it now inherits.
        with suppress(TargetError):
            while expected := self._baseline[len(found) : len(found) + ahead]:
                difference = self._subject.advance(len(found), expected)
                found += expected[: difference.node - len(found)] if difference else expected
                if difference:
                    found.append(
                        [a if isinstance(a, np.ndarray) else None for a in difference.outputs]
                    )
                    ahead = _STREAK
        return found
