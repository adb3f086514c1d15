"""A running program's own inference as the subject. Nothing is written to the target."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from nodestep._compare.live import Live
from nodestep._compare.sides import Difference, Outputs, Side
from nodestep._model import Array, TensorInfo
from nodestep._recordings.pass_start import PassStart
from nodestep._recordings.recording import digest
from nodestep._session import Session
from nodestep_proto.errors import UsageError


class Observed(Live):
    """The pass that the session is in, from the inputs and the state that it began with."""

    def __init__(self, session: Session, other: Side, inputs: Sequence[Array]) -> None:
        """Also makes the other side start from that state."""
        super().__init__(session)
        self.own_inputs, self.can_replace = inputs, False
        self._long_lived = [
            each
            for each in (*session.inputs, *(each for node in self.nodes for each in node.outputs))
            if each.kind != "weight" and each.last_use > _made_at(each) + 1
        ]
        self._known = {
            tensor: digest(value) for tensor, value in zip(session.inputs, inputs, strict=True)
        }
        """The digest that each tensor had when it was made."""
        self._overwriters: dict[TensorInfo, int] = {}
        if not session.model.has_state:
            return
        if not (isinstance(other, Live) and _has_state_access(session, other.session)):
            raise UsageError(
                f"the program's own inference depends on its state, which {other.name} cannot be "
                "given. Compare against reference, or give inputs, which start from the first state"
            )
        other.start = PassStart(state=list(session.get_state(at_start=True).values()))
        self.notes = ("Both sides began with the state that the program had reached.",)

    def begin(self, inputs: Sequence[Array], *, carry: bool = False) -> None:
        pass

    def advance(self, first: int, expected: Sequence[Outputs]) -> Difference | None:
        """No replay can look for a stray write later, so waiting tensors are watched meanwhile."""
        start, end = first, first + len(expected)
        while start < end:
            last = next((node for node in range(start, end) if self._waiting_at(node)), end - 1)
            made = list(expected[start - first : last + 1 - first])
            if difference := super().advance(start, made):
                last = difference.node
                found = [
                    each if isinstance(each, np.ndarray) else None for each in difference.outputs
                ]
                made[last - start :] = [found]
            self._remember(start, made)
            self._look_for_stray_writes(last)
            if difference:
                return difference
            start = last + 1
        return None

    def find_overwriter(self, tensor: TensorInfo, value: Array, last: int) -> int | None:
        return self._overwriters.get(tensor, last)

    def _waiting_at(self, node: int) -> list[TensorInfo]:
        """The tensors that were made before this node, and are needed after it."""
        return [
            each
            for each in self._long_lived
            if _made_at(each) < node < each.last_use and each not in self._overwriters
        ]

    def _remember(self, first: int, made: Sequence[Outputs]) -> None:
        for node, outputs in zip(self.nodes[first:], made, strict=False):
            for tensor, value in zip(node.outputs, outputs, strict=True):
                if value is not None and tensor in self._long_lived:
                    self._known[tensor] = digest(value)

    def _look_for_stray_writes(self, node: int) -> None:
        waiting = [each for each in self._waiting_at(node) if each in self._known]
        for tensor, found in zip(waiting, self._digests(waiting), strict=True):
            if found != self._known[tensor]:
                self._overwriters[tensor] = node


def _made_at(tensor: TensorInfo) -> int:
    return -1 if tensor.producer is None else tensor.producer


def _has_state_access(*sessions: Session) -> bool:
    return all("state" in each.target.capabilities for each in sessions)
