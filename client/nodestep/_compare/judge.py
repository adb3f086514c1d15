"""One pass of a comparison, in which every node is judged on inputs that both sides share.

The subject runs until an output's digest differs, and only that output is fetched. One side then
takes the other's value, so that the difference reaches no later node's verdict. The other side
does so if it can, and the subject then runs undisturbed. Either side may be live or recorded.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from nodestep._compare.location import spell_indices
from nodestep._compare.refereeing import Decision, Referee, unchecked
from nodestep._compare.sharing import Sharing
from nodestep._compare.sides import Difference, Outputs, Side
from nodestep._compare.state_history import state_of
from nodestep._compare.tally import Evidence, NodeTally
from nodestep._model import Array, Node, TensorInfo
from nodestep._recordings.recording import Digest
from nodestep._session import Session
from nodestep_proto.errors import Error, ModelError, TargetError
from nodestep_proto.support.rounding import Rules, differing

Scramble = Callable[[TensorInfo], Array | None]
"""A value to put in a tensor's place, or None to leave it."""

_STREAK = 4


class Judge:
    """What lasts from pass to pass."""

    def __init__(
        self,
        subject: Side,
        other: Side,
        host: Session | None,
        rules: Rules,
        stop_at_first: bool = False,
    ) -> None:
        """`host` is a session of the model, whose server has the referee. Without one, the other
        side must give every ruling."""
        self.subject, self.other, self.host, self.rules = subject, other, host, rules
        self.referee = Referee(subject, other, host, rules)
        self.tallies = [NodeTally(node, subject.model.format) for node in subject.nodes]
        self.suspects: dict[int, set[int]] = {}
        """Nodes that differ and have no verdict, each with the nodes whose outputs would tell."""
        self.stopped = ""
        """Why no more passes should follow."""
        self.overwriters: dict[int, int] = {}
        """By tensor."""
        self._stop_at_first = stop_at_first

    def sibling(self, subject: Side | None = None) -> Judge:
        """For passes whose tallies are kept apart, perhaps of another session of the model."""
        stops = self._stop_at_first and subject is None
        judge = Judge(subject or self.subject, self.other, self.host, self.rules, stops)
        if subject is None:
            judge.overwriters = dict(self.overwriters)
        return judge

    def blame(self, node: int, finding: str = "") -> None:
        self.tallies[node].find("wrong", finding)
        if self._stop_at_first and not self.stopped:
            self.stopped = "the comparison stopped at the first wrong node, as asked"

    def compare(self, sample: str, inputs: Sequence[Array], *, carry: bool = False) -> None:
        self.other.begin(inputs, carry=carry)
        walk = _Pass(self, sample, inputs, self.other.trace(), carry=carry)
        self.subject.begin(inputs, carry=carry)
        self._run_excusing_other(walk)
        walk.accumulate()

    def stress(self, sample: str, inputs: Sequence[Array], scramble: Scramble) -> None:
        """`inputs` are for those that `scramble` leaves alone."""
        pairs = zip(self.subject.model.inputs, inputs, strict=True)
        inputs = [given if (value := scramble(each)) is None else value for each, given in pairs]
        self.other.begin(inputs)
        self.subject.begin(inputs)
        self._run_excusing_other(_Pass(self, sample, inputs, None, scramble=scramble))

    def follow(self, sample: str, inputs: Sequence[Array], *, carry: bool) -> Error | None:
        """Judges the pass that the subject has begun. Gives the other side's failure, if any."""
        try:
            self.other.begin(inputs, carry=carry)
            baseline = self.other.trace()
        except (ModelError, TargetError) as failure:
            return failure
        walk = _Pass(self, sample, inputs, baseline, carry=carry)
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
        carry: bool = False,
    ) -> None:
        self._judge, self._sample, self._inputs = judge, sample, inputs
        self._subject, self._other = judge.subject, judge.other
        self._model = model = judge.subject.model
        self._baseline, self._scramble = baseline, scramble
        self._history = judge.referee.history
        self._history.begin(carry, judge.other.start.state)
        self._replaced = set() if carry else {node for node, _ in judge.subject.start.replaced}
        self._values = {each.index: value for each, value in zip(model.inputs, inputs, strict=True)}
        """What the subject's tensors hold, or held while they were live."""
        self._folded: dict[int, Array] = {}
        """Outputs that are weights to the subject, which the referee may not have."""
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
        # The referee may find such a node wrong, and its inputs must then still be there to check.
        shared = (
            k for k in range(first, end) if self._judge.referee.shares_kernel(self._model.nodes[k])
        )
        end = next(shared, end - 1) + 1
        if self._other.can_replace and (self._diverged or self._baseline is None):
            return self._other.compute(first, end)
        assert self._baseline is not None
        return self._baseline[first:end]

    def _agree(self, expected: Sequence[Outputs]) -> None:
        for outputs in expected:
            if self._judge.stopped:
                return
            self._settle(Difference(self.next_node, outputs), outputs)
            self._streak += 1

    def _differ(self, difference: Difference, expected: Outputs) -> None:
        if not self._judge.stopped:
            decision = self._settle(difference, expected)
            self._differs_often = self._diverged or decision.verdict != "wrong"
            self._diverged, self._streak = True, 0

    def _settle(self, difference: Difference, expected: Outputs) -> Decision:
        node = self._model.nodes[difference.node]
        found = [None if isinstance(each, Digest) else each for each in difference.outputs]
        decision = self._decide(node, difference, expected)
        if decision.verdict == "wrong" and (excuse := self._overwritten_operand(node)):
            self._history.lose_track_of(node, excuse)
            decision = unchecked(expected, excuse)
        self._record(node, found, expected, decision)
        self._move_on(node, found, expected)
        return decision

    def _decide(self, node: Node, difference: Difference, expected: Outputs) -> Decision:
        if node.index in self._replaced:
            self._history.lose_track_of(node)
            return unchecked(expected, "its output is replaced")
        referee, sharing = self._judge.referee, self._sharing
        found = [each for each in difference.outputs if isinstance(each, np.ndarray)]
        pairs = [
            pair for pair in zip(difference.outputs, expected, strict=True) if pair[1] is not None
        ]
        digests = [held for held, _ in pairs if isinstance(held, Digest)]
        # A side passes over a node that it cannot run, which matters even if that has no outputs.
        is_skipped = self._subject.nodes[node.index].problem or (
            not expected and self._other.nodes[node.index].problem
        )
        gap, why = self._gap(difference, expected), ""
        if len(found) == len(expected) and sharing.knows_inputs(node) and not is_skipped:
            values = ChainMap(self._values, self._folded)
            decision = referee.decide(node, values, found, expected, not sharing.doubts(node))
            if decision.verdict != "unchecked":
                return decision
            why = decision.finding
        else:
            self._history.lose_track_of(node)

        differs = any(
            isinstance(a, np.ndarray) and b is not None and differing(a, b).any() for a, b in pairs
        )
        if digests or (differs and sharing.doubts(node)):
            return self._unsettled(node, expected, digests)
        if gap or differs:
            return unchecked(expected, gap or why)
        if referee.shares_kernel(node):
            return unchecked(
                expected, f"both sides run your kernel, and {why or 'its input is unknown'}"
            )
        return Decision("exact", expected, [None] * len(expected))

    def _gap(self, difference: Difference, expected: Outputs) -> str:
        """Why the node's outputs cannot all be compared."""
        if self._subject.nodes[difference.node].problem or any(
            each is None for each in difference.outputs
        ):
            return self._subject.why_missing(difference.node)
        if self._other.nodes[difference.node].problem or any(each is None for each in expected):
            return self._other.why_missing(difference.node)
        return ""

    def _unsettled(self, node: Node, expected: Outputs, digests: Sequence[Digest]) -> Decision:
        """For a node that differs, if too little is known of its inputs or outputs to say how."""
        sharing, suspects = self._sharing, self._judge.suspects
        doubts = sharing.doubts(node)
        inherited = doubts & sharing.differing
        sharing.differing.add(node.index)
        if inherited and inherited <= sharing.unfed:
            if all(self._judge.tallies[each].verdict != "wrong" for each in inherited):
                suspects.setdefault(node.index, set())
            return unchecked(
                expected, "its input differs, and cannot be made the same on both sides"
            )
        if inherited:
            return unchecked(
                expected, f"its input differs, and is not in {self._subject.name} whole"
            )
        if self._judge.rules.exact and not doubts:
            finding = "its digest differs (allowed: no difference)"
            return Decision("wrong", expected, [None] * len(expected), finding=finding)
        suspects.setdefault(node.index, set()).update({node.index, *doubts})
        if doubts:
            before = spell_indices("node", sorted(doubts))
            return unchecked(expected, f"it differs, or {before} before it")
        if any(each.is_incomplete for each in digests):
            return unchecked(expected, "it differs, and some lines of its output are lost")
        return unchecked(expected, "its digest differs, by rounding or by a fault")

    def _overwritten_operand(self, node: Node) -> str:
        """A node is not to blame for what another node did to the tensors that it reads."""
        if self._check_intact(self._read_by(node), node.index):
            return "its input had been overwritten"
        if state_of(node) & self._judge.overwriters.keys():
            return "its state had been overwritten"
        return ""

    def _record(self, node: Node, found: Outputs, expected: Outputs, decision: Decision) -> None:
        tally, verdict = self._judge.tallies[node.index], decision.verdict
        tally.find(verdict, decision.finding)
        caveat = ""
        if upstream := sorted(self._sharing.unverified(node)):
            nodes = spell_indices("node", upstream)
            caveat = f"the cause may also lie in {nodes}, for which {self._other.name} has no value"
        if verdict == "wrong" and decision.expected is expected:
            tally.find(verdict, caveat)
        tally.blame_other(self._other.name, self._sample, decision.other_wrong, caveat)
        if self._history.counts(node):
            shown = self._evidence(node, found, decision.expected, decision.wrong, decision.allowed)
            tally.add(verdict, shown)
        self._found.append(found)
        if verdict == "wrong":
            self._history.note_wrong(node)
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
            if value is not None:
                (self._folded if tensor.kind == "weight" else self._values)[tensor.index] = value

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
