"""Asks a server's referee about a node, and turns its answer into a verdict."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nodestep._compare.results import Verdict
from nodestep._compare.sides import Outputs, Side, Values, shares_user_kernel
from nodestep._compare.state_history import StateHistory, state_of
from nodestep._model import Array, Node
from nodestep._rpc.referee import Question, Ruling
from nodestep._session import Session
from nodestep_proto.support.rounding import Rules, differing


class Decision(NamedTuple):
    verdict: Verdict
    expected: Outputs
    """What to show beside the target's outputs: the other side's, or else the referee's."""
    wrong: Sequence[Array | None]
    other_wrong: Sequence[Array | None] = ()
    allowed: str = ""
    finding: str = ""


def unchecked(expected: Outputs, why: str) -> Decision:
    return Decision("unchecked", expected, [None] * len(expected), finding=why)


class Referee:
    def __init__(self, subject: Side, other: Side, host: Session | None, rules: Rules) -> None:
        self._subject, self._other, self._host, self._rules = subject, other, host, rules
        self.history = StateHistory(self._ask)

    def shares_kernel(self, node: Node) -> bool:
        return shares_user_kernel(self._subject.nodes[node.index], self._other.nodes[node.index])

    def decide(
        self, node: Node, values: Values, found: Sequence[Array], expected: Outputs, is_shared: bool
    ) -> Decision:
        """`is_shared`: whether the other side had these inputs too."""
        whole = [each for each in expected if each is not None]
        has_all = len(whole) == len(expected)
        agrees = has_all and not any(
            a is not b and differing(a, b).any() for a, b in zip(found, whole, strict=True)
        )
        if not (has_all and is_shared):
            self.history.lose_track_of_other(node)
        is_comparable = has_all and is_shared and not self.history.is_other_lost(node)
        is_cleared = agrees and not self.shares_kernel(node)
        exact = Decision("exact", expected, [None] * len(found))
        if why_lost := self.history.why_lost(node):
            return exact if is_cleared else unchecked(expected, why_lost)
        if is_cleared and not state_of(node):
            return exact

        inputs = {k: values[t.index] for k, t in enumerate(node.inputs) if t and t.index in values}
        question = Question(
            node,
            inputs,
            found,
            whole if is_comparable else None,
            self._rules,
            self.shares_kernel(node),
            # Only our runtime's kernels are named SET/KERNEL, and they get widened weights.
            target_may_quantize="/" not in self._subject.nodes[node.index].kernel,
            reads_session=is_comparable and self._other.holds_tensors,
        )
        if is_cleared:
            self.history.postpone(question)
            return exact
        ruling = self.history.ask(question) if state_of(node) else self._ask(question)
        if ruling.undecided:
            self.history.lose_track_of(node)
            return unchecked(expected, ruling.undecided)
        return self._decision(node, ruling, expected, is_comparable, agrees)

    def _ask(self, question: Question) -> Ruling:
        if ruling := self._other.referee(question):
            return ruling
        assert self._host
        return self._host.remote.judge_node(question)

    def _decision(
        self, node: Node, ruling: Ruling, expected: Outputs, is_compared: bool, agrees: bool
    ) -> Decision:
        wrong = [each.wrong for each in ruling.outputs]
        other_wrong = [each.other_wrong for each in ruling.outputs]
        allowed = next((each.allowed for each in ruling.outputs if each.allowed), "")
        is_weight = not node.inputs and any(each.kind == "weight" for each in node.outputs)
        if self._other.is_another_model or is_weight:
            # The referee has our weights. What the user asks is where the other model differs.
            wrong, other_wrong = list(map(_either, wrong, other_wrong)), []
        elif any(each.right is not None for each in ruling.outputs):
            pairs = zip(ruling.outputs, expected, strict=True)
            expected = [theirs if each.right is None else each.right for each, theirs in pairs]

        verdict: Verdict
        if any(each is not None for each in wrong):
            verdict = "wrong"
        elif is_compared and all(each is None for each in other_wrong):
            verdict = "exact" if agrees else "rounding"
        else:
            verdict = "exact" if all(each.is_exact for each in ruling.outputs) else "rounding"
        if not is_compared and verdict != "wrong":
            expected = [None] * len(expected)  # The other side's values would show no own error.
        return Decision(verdict, expected, wrong, other_wrong, allowed)


def _either(first: Array | None, second: Array | None) -> Array | None:
    if first is None or second is None:
        return second if first is None else first
    return np.asarray(first | second)
