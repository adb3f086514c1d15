"""What the referee must be shown, so that it can follow a model's state.

The referee keeps a state of its own for each side, which it computes from the inputs and outputs
of the nodes that use one. While the sides agree it is not needed, so those executions wait here.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from nodestep._model import Array, Node
from nodestep._rpc.referee import Question, Ruling

_MAX_WAITING = 1024
_MISSED = "its state comes from a pass that could not be checked"


class StateHistory:
    def __init__(self, ask: Callable[[Question], Ruling]) -> None:
        self.is_carried = False
        """Whether the current pass began with what an earlier one left."""
        self._starting_state: Sequence[Array] = ()
        self._ask = ask
        self._waiting: list[Question] = []
        self._is_fresh = True
        self._wrong_at_once: set[int] = set()
        self._lost: dict[int, str] = {}
        self._other_lost: set[int] = set()

    def begin(self, carry: bool, starting_state: Sequence[Array]) -> None:
        """`starting_state` is empty for the model's first state."""
        self.is_carried, self._starting_state = carry, starting_state
        if not carry:
            self._waiting, self._is_fresh = [], True
            self._lost, self._other_lost = {}, set()

    def reads_carried_state(self, node: Node) -> bool:
        return self.is_carried and bool(state_of(node))

    def note_wrong(self, node: Node) -> None:
        if not self.is_carried:
            self._wrong_at_once.add(node.index)

    def counts(self, node: Node) -> bool:
        """A node that is wrong from the first state is best shown there."""
        return not (self.reads_carried_state(node) and node.index in self._wrong_at_once)

    def lose_track_of(self, node: Node, why: str = _MISSED) -> None:
        """The referee has missed an execution, so its state for this node is no longer valid."""
        self._lost = dict.fromkeys(state_of(node), why) | self._lost

    def why_lost(self, node: Node) -> str:
        return next((self._lost[each] for each in state_of(node) if each in self._lost), "")

    def lose_track_of_other(self, node: Node) -> None:
        self._other_lost |= state_of(node)

    def is_other_lost(self, node: Node) -> bool:
        return bool(state_of(node) & self._other_lost)

    def postpone(self, question: Question) -> None:
        self._waiting.append(question)
        if len(self._waiting) == _MAX_WAITING:
            self._catch_up()

    def ask(self, question: Question) -> Ruling:
        self._catch_up()
        return self._show(question)

    def _catch_up(self) -> None:
        waiting, self._waiting = self._waiting, []
        for each in waiting:
            self._show(replace(each, reads_session=False, adopts=()))

    def _show(self, question: Question) -> Ruling:
        if self._is_fresh:
            question = replace(question, resets_state=True, starting_state=self._starting_state)
        self._is_fresh = False
        return self._ask(question)


def state_of(node: Node) -> set[int]:
    return {each.index for each in node.inputs if each and each.kind == "state"}
