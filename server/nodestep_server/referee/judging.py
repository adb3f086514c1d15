"""Says which side is wrong, and where. `compare` and `doctor` both ask here."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nodestep_proto.support.rounding import FLOAT_TOLERANCE, Rules, beyond, differing
from nodestep_proto.support.text import counted
from nodestep_server.model.graph import Array, Graph, Node, Tensor
from nodestep_server.model.traits import Traits, traits_of
from nodestep_server.referee.bounds import Bounds, float_share
from nodestep_server.referee.default import default_error, default_steps, only_moves
from nodestep_server.referee.recompute import State, recompute

_TIE_FAMILIES = ("add", "convolution", "matrix_product")
_WIDEST_SHARE = 0.5
"""Of a tensor's peak. Control flow that needs a wider allowance than this is not judged."""


@dataclass(frozen=True)
class Case:
    """One execution of a node, on the target and perhaps on the other side."""

    node: Node
    inputs: Mapping[Tensor, Array]
    found: Sequence[Array]
    expected: Sequence[Array] | None = None
    """What the other side gave for the same inputs."""
    rules: Rules = field(default_factory=Rules)
    shares_kernel: bool = False
    """Whether both sides ran the same code, so that their agreement proves nothing."""
    target_may_quantize: bool = False


class OutputRuling(NamedTuple):
    wrong: Array
    """Where the target is wrong."""
    other_wrong: Array
    right: Array | None = None
    """The referee's own values, if it was needed and has a formula."""
    allowed: str = ""


class Ruling(NamedTuple):
    outputs: Sequence[OutputRuling] = ()
    undecided: str = ""
    """Why there is no ruling."""


class Referee:
    """For a model with state, it must be shown every execution of the nodes that use the state."""

    def __init__(self, graph: Graph, starting_state: Mapping[Tensor, Array] | None = None) -> None:
        self._graph, self._starting_state = graph, starting_state or {}
        self._states: tuple[State, State] | None = None

    def judge(self, case: Case) -> Ruling:
        node, traits = case.node, traits_of(self._graph.format, case.node)
        others: Sequence[Array | None] = case.expected or [None] * len(case.found)
        outputs = [
            _Output(case, traits, *each)
            for each in zip(node.outputs, case.found, others, strict=True)
        ]
        has_state = any(each.is_state for each in node.inputs if each)
        if not has_state and not any(each.suspects.any() for each in outputs):
            return Ruling([OutputRuling(each.suspects, each.suspects) for each in outputs])

        if has_state and self._states is None:
            self._states = State(), State()
        our_state, their_state = self._states if has_state and self._states else (None, None)
        given = self._graph, node, {**self._starting_state, **case.inputs}
        ours = theirs = recompute(*given, our_state, case.found, case.target_may_quantize)
        if case.expected is not None and (has_state or _excludes(ours, case.expected)):
            theirs = recompute(*given, their_state, case.expected, may_quantize=True)
        if ours is None or theirs is None:
            return _by_default(case, outputs)
        rulings = list(map(_Output.ruling, outputs, ours, theirs))
        is_passed = not any(each.wrong.any() for each in rulings)
        if node.runs and is_passed and any(map(_Output.is_too_free, outputs, ours)):
            return Ruling(undecided="rounding grows too fast inside it to tell from a fault")
        return Ruling(rulings)


def _excludes(ours: Sequence[Bounds] | None, expected: Sequence[Array]) -> bool:
    """If so, that side may need bounds of its own: it may round its inputs, or break a tie."""
    return any(
        bounds.exclude(value).any() for bounds, value in zip(ours or (), expected, strict=False)
    )


def _by_default(case: Case, outputs: Sequence[_Output]) -> Ruling:
    if case.expected is None or case.shares_kernel:
        return Ruling(undecided="the referee has no formula for it")
    rulings = [each.default_ruling() for each in outputs]
    floats = [each for each in case.inputs.values() if each.dtype.kind == "f"]
    if all(np.isfinite(each).all() for each in floats):
        return Ruling(rulings)
    # Only a formula could tell which elements depend on such an input.
    if any(each.wrong.any() for each in rulings):
        return Ruling(undecided="it differs after reading NaN or infinity, and has no formula")
    return Ruling(rulings)


class _Output:
    def __init__(
        self, case: Case, traits: Traits, tensor: Tensor, found: Array, expected: Array | None
    ) -> None:
        self._case, self._traits, self._tensor = case, traits, tensor
        self._found, self._expected = found, expected
        self._moves = only_moves(case.node, traits, tensor)
        self.suspects = np.ones(found.shape, bool)
        """The elements that the referee has to look at."""
        if expected is not None and not case.shares_kernel:
            self.suspects = self._differences(expected)

    def ruling(self, ours: Bounds, theirs: Bounds) -> OutputRuling:
        wrong = ours.exclude(self._found) & self.suspects
        other_wrong, allowed = np.zeros_like(wrong), self._allowance()
        if stated := self._stated(ours.right):
            wrong &= beyond(stated[0], self._found, ours.right) | self._is_compared
        if self._expected is not None:
            differences = self._differences(self._expected)
            other_wrong = theirs.exclude(self._expected) & differences
            if self._is_strict():
                wrong |= differences & ~other_wrong
        return OutputRuling(wrong, other_wrong, ours.right, stated[1] if stated else allowed)

    def default_ruling(self) -> OutputRuling:
        """With no formula, the other side is believed."""
        assert self._expected is not None
        limit: Array | float
        if stated := self._stated(self._expected):
            limit, allowed = stated
        elif self._tensor.dtype.kind == "f" and not self._moves:
            limit, allowed = default_error(self._expected), "the default for floats"
        else:
            limit = default_steps(self._case.node, self._traits, self._tensor)
            allowed = counted(limit, "step") if limit else "no difference"
        wrong = self.suspects & beyond(limit, self._found, self._expected)
        return OutputRuling(wrong, np.zeros_like(wrong), None, allowed)

    def is_too_free(self, bounds: Bounds) -> bool:
        if not self.suspects.any() or bounds.low.dtype.kind != "f":
            return False
        peak = np.abs(bounds.right[np.isfinite(bounds.right)].astype(np.float64)).max(initial=0)
        widest = max(_WIDEST_SHARE * peak, 0 if self._tensor.dtype.kind == "f" else 8)
        return bool(peak and ((bounds.high - bounds.low) / 2 > widest)[self.suspects].any())

    @property
    def _is_compared(self) -> bool:
        return self._expected is not None and not self._case.shares_kernel

    def _differences(self, expected: Array) -> Array:
        """Where the sides differ by more than the user allows, or than is obviously rounding."""
        if stated := self._stated(expected):
            return beyond(stated[0], self._found, expected)
        if self._tensor.dtype.kind != "f" or self._moves:
            return differing(self._found, expected)
        sizes = np.abs(np.where(np.isfinite(expected), expected, 0))
        return beyond(float_share(self._tensor) * sizes, self._found, expected)

    def _stated(self, expected: Array) -> tuple[float, str] | None:
        """The allowance that the user has set for this output, and its description."""
        rules, tensor = self._case.rules, self._tensor
        if rules.exact:
            return 0, "no difference"
        if tensor.dtype.kind == "f" and rules.tolerance is not None:
            return rules.float_limit(tensor, expected), f"{rules.tolerance:g} of the tensor's peak"
        takes_steps = tensor.dtype.kind in "iu" and not (self._moves or self._has_tie_rule())
        if takes_steps and rules.steps is not None:
            return rules.steps, counted(rules.steps, "step")
        return None

    def _is_strict(self) -> bool:
        """Whether what exceeds the user's allowance is wrong even if the referee would pass it."""
        if self._expected is None or not self._stated(self._expected):
            return False
        tolerance = self._case.rules.tolerance if self._tensor.dtype.kind == "f" else None
        return tolerance is None or tolerance < FLOAT_TOLERANCE

    def _has_tie_rule(self) -> bool:
        is_known = self._traits.family in _TIE_FAMILIES or self._case.node.op == "AVERAGE_POOL_2D"
        return is_known and self._tensor.dtype == np.int8 and bool(self._tensor.quantization)

    def _allowance(self) -> str:
        if self._moves or (self._tensor.dtype.kind != "f" and not self._tensor.quantization):
            return "no difference"
        return "one step, at a tie" if self._has_tie_rule() else "each element's own rounding"
