"""What a recorded pass began with besides its inputs, so that a session can repeat it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from nodestep._model import Array
from nodestep._session import Session


@dataclass(frozen=True)
class PassStart:
    """The default is the model's first state, with nothing replaced."""

    name: str = ""
    state: Sequence[Array] = ()
    """Each state tensor, or none for the model's first state."""
    replaced: Mapping[tuple[int, int], Array] = field(default_factory=dict)
    """By node and output."""

    def __bool__(self) -> bool:
        return bool(self.state or self.replaced)

    def is_like(self, other: PassStart) -> bool:
        return self._as_bytes() == other._as_bytes()

    def _as_bytes(self) -> object:
        replaced = {place: value.tobytes() for place, value in self.replaced.items()}
        return [value.tobytes() for value in self.state], replaced

    def begin(self, session: Session, inputs: Sequence[Array]) -> None:
        if self.state:
            session.set_state(dict(enumerate(self.state)))
        elif not inputs or session.model.has_state:
            session.reset_state()
        if inputs:
            session.remote.set_inputs(dict(enumerate(inputs)))
        for (node, output), value in sorted(self.replaced.items()):
            session.set_node_output(node, output, value)

    def notes(self) -> list[str]:
        notes = [f"The pass starts from the state in {self.name}."] if self.state else []
        return notes + [
            f"Output {output} of node {node} is replaced, as in {self.name}, so what that node "
            "computes is not seen."
            for node, output in sorted(self.replaced)
        ]
