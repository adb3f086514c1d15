"""The reference kernels or an engine as the other side, whose server also has the referee."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from nodestep._compare.live import Live
from nodestep._model import Array, Node
from nodestep._rpc.referee import Question, Ruling
from nodestep._session import Session


class Hosting(Live):
    """The server reads its own side's tensors, so that asking the referee moves no more bytes."""

    holds_tensors = True

    def __init__(self, session: Session, name: str) -> None:
        super().__init__(session, name)
        self._adopted: dict[tuple[int, int], Array] = {}
        """The subject's outputs that this side took over in the last question."""

    def begin(self, inputs: Sequence[Array], *, carry: bool = False) -> None:
        self._adopted = {}
        super().begin(inputs, carry=carry)

    def referee(self, question: Question) -> Ruling:
        node, adopts = question.node, []
        if question.reads_session and self.can_replace:
            adopts = [k for k in range(len(node.outputs)) if self._differs(question, node, k)]
        with self._naming_errors():
            ruling = self.session.remote.judge_node(replace(question, adopts=adopts))
        self._adopted = {(node.index, k): question.found[k] for k in adopts}
        return ruling

    def replace(self, node: int, output: int, value: Array) -> bool:
        return self._adopted.get((node, output)) is value or super().replace(node, output, value)

    def why_missing(self, node: int) -> str:
        if self.nodes[node].problem and not self.model.engine:
            return "there is no reference kernel for it"
        return super().why_missing(node)

    def _differs(self, question: Question, node: Node, output: int) -> bool:
        """A node with no kernel gives a constant or its own input, which cannot be replaced."""
        ours = self.nodes[node.index]
        is_replaceable = bool(ours.kernel) and ours.outputs[output].kind == "activation"
        return is_replaceable and question.found[output] is not (question.expected or ())[output]
