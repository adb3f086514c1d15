"""A running program's own inference as the subject. Nothing is written to the target."""

from __future__ import annotations

from collections.abc import Sequence

from nodestep._compare.live import Live
from nodestep._compare.sides import Side
from nodestep._model import Array, TensorInfo
from nodestep._session import Session
from nodestep_proto.errors import UsageError

_NO_REPLAY = (
    "The program was only observed, so it is not known which node overwrote a tensor. "
    "--check-memory finds it."
)


def has_own_inputs(session: Session) -> bool:
    """Whether the session began in an inference of a program that we have attached to."""
    return "own_inputs" in session.target.capabilities


class Observed(Live):
    """The pass that the session is in, from the inputs and the state that it began with."""

    def __init__(self, session: Session, other: Side, inputs: Sequence[Array]) -> None:
        """Also makes the other side start from that state."""
        super().__init__(session)
        self.own_inputs, self.can_replace = inputs, False
        if not session.model.has_state:
            return
        if not (isinstance(other, Live) and _has_state_access(session, other.session)):
            raise UsageError(
                f"the program's own inference depends on its state, which {other.name} cannot be "
                "given. Compare against reference, or give inputs, which start from the first state"
            )
        other.first_state = session.remote.get_state(at_start=True)
        self.notes = ("Both sides began with the state that the program had reached.",)

    def begin(self, inputs: Sequence[Array], *, carry: bool = False) -> None:
        pass

    def find_overwriter(self, tensor: TensorInfo, value: Array, last: int) -> int | None:
        if _NO_REPLAY not in self.notes:
            self.notes = (*self.notes, _NO_REPLAY)
        return None


def _has_state_access(*sessions: Session) -> bool:
    return all("state" in each.target.capabilities for each in sessions)
