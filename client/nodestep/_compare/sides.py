"""A side of a comparison: the subject, which is judged, or the other, which it is held against."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nodestep._inspection import MemoryCheck
from nodestep._model import Array, Model, Node, TensorInfo
from nodestep._recordings.pass_start import PassStart
from nodestep._recordings.recording import Digest
from nodestep._rpc.referee import Question, Ruling
from nodestep_proto.errors import UsageError

Outputs = Sequence[Array | None]
"""Of one node. None stands for an output that the side does not have."""

Values = Mapping[int, Array]
"""By the index of the subject's tensor."""


def shares_user_kernel(ours: Node, theirs: Node) -> bool:
    """Two sides that run the same kernel of the user's share any fault in it."""
    return ours.kernel == theirs.kernel and ours.kernel.startswith("user/")


class Difference(NamedTuple):
    """A node whose outputs are not known to be the expected ones."""

    node: int
    outputs: Sequence[Array | Digest | None]


class Side(ABC):
    """The nodes of the two sides correspond by index."""

    name: str
    model: Model
    nodes: Sequence[Node]
    """The model's nodes, with the kernels that this side has for them."""
    notes: Sequence[str] = ()
    own_inputs: Sequence[Array] | None = None
    """The only inputs for which it has results, if it is a recording."""
    start = PassStart()
    """What a pass begins with, unless it carries on from the last."""
    can_replace = False
    """Whether it can carry on from the other side's tensors."""
    holds_tensors = False
    """Whether `referee` answers, and can read this side's tensors where they are."""
    is_another_model = False
    """Whether its file is not the subject's, so that its weights may differ."""

    @property
    def carries(self) -> bool:
        """Whether the sample that it has given last follows on from the state before."""
        return False

    @abstractmethod
    def begin(self, inputs: Sequence[Array], *, carry: bool = False) -> None:
        """Starts a pass from the model's first state or, with `carry`, from what the last left."""

    @abstractmethod
    def advance(self, first: int, expected: Sequence[Outputs]) -> Difference | None:
        """Runs a node for each of `expected`, but stops on one that gives something else.

        Raises TargetError, with the node, if one fails.
        """

    @abstractmethod
    def compute(self, first: int, end: int) -> list[Outputs]:
        """The outputs of these nodes in the current pass. It may stop before one that fails."""

    @abstractmethod
    def trace(self) -> list[Outputs]:
        """Every node's outputs in the pass that has just begun."""

    @abstractmethod
    def run(self, inputs: Sequence[Array]) -> list[Array]:
        """The graph's outputs, from the model's first state."""

    def referee(self, question: Question) -> Ruling | None:
        """The ruling of this side's server, if that has the node's tensors at hand."""
        return None

    def why_missing(self, node: int) -> str:
        """Why it gave None for an output of this node."""
        return f"{self.name} has no value for it"

    def replace(self, node: int, output: int, value: Array) -> bool:
        """Gives later nodes this value instead. False if that cannot be done."""
        return False

    def overwritten(self, tensors: Sequence[TensorInfo], values: Values) -> list[TensorInfo]:
        """Those of these live tensors that no longer have their value."""
        return []

    def find_overwriter(self, tensor: TensorInfo, value: Array, last: int) -> int | None:
        """Replays the pass up to `last`, to see which node changes the tensor."""
        return None

    def damaged_weights(self) -> list[tuple[int, str]]:
        """Nodes that read a damaged constant, each with a name for it."""
        return []

    def check_memory(self) -> MemoryCheck:
        """How its nodes use memory in the current pass. Raises TargetError if one fails."""
        raise UsageError(f"the memory of {self.name} cannot be checked")
