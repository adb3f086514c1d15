"""What a comparison found."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from nodestep._causes import Cause, WrongInput
from nodestep._compare.location import Layout
from nodestep._model import Array, Node, TensorInfo
from nodestep._recordings.pass_start import PassStart

Verdict = Literal["exact", "rounding", "wrong", "unchecked"]


@dataclass(frozen=True)
class Deviation:
    """How far values lie from the expected ones, in steps if they are integers.

    NaN and the infinities are left out. `sqnr_db` is infinite where nothing differs.
    """

    max: float
    mean: float
    cosine: float
    sqnr_db: float


@dataclass(frozen=True, eq=False)
class OutputComparison:
    """One output of a node. Counts are totals over all samples."""

    tensor: TensorInfo
    own: Deviation | None
    """What this node adds, when both sides have the same inputs."""
    accumulated: Deviation | None
    """How far the sides have drifted apart by here, when each runs on its own."""
    compared: int
    differing: int
    wrong: int
    """Those of the differing values that rounding does not explain."""
    saturated: int
    """Values at an end of the integer range, unless that end stands for zero."""
    nans: int
    infinities: int
    where: str
    """Such as "last row and column". Empty if nothing differs."""
    constant_channels: tuple[int, ...]
    """Channels that had one value throughout, so that a fault in them may have stayed hidden."""
    mismatches: Array | None = field(repr=False)
    """For each element, in how many samples it was wrong or, if none ever was, differed."""
    found: Array | None = field(repr=False)
    """The target's value, in the node's `sample`."""
    expected: Array | None = field(repr=False)
    _layout: Layout = field(repr=False)

    @property
    def channels(self) -> int:
        return self._layout.channels


@dataclass(frozen=True, eq=False)
class NodeComparison:
    node: Node
    verdict: Verdict
    findings: tuple[str, ...]
    """Why it has that verdict, a sentence each."""
    outputs: tuple[OutputComparison, ...]
    sample: str | None
    """The name of the sample that shows the verdict best."""
    wrong_samples: int
    stack_bytes: int | None
    """The most that it used, if memory was checked and the target can tell."""
    inputs: tuple[Array | None, ...] = field(repr=False)
    """What the node read in `sample`. None stands for weights, state and what was left out."""
    other_is_wrong: bool = False
    """Whether the referee found the other side wrong here. The verdict is the target's alone."""
    cause: Cause | None = None
    """Why it is wrong, if an experiment has shown that."""
    at_least_alignment: NodeComparison | None = field(default=None, repr=False)
    """Its result with only the alignment that is declared, if it is wrong there and not here."""
    _on_carried_state: bool = field(default=False, repr=False)

    @property
    def worst_output(self) -> OutputComparison | None:
        return max(self.outputs, key=lambda each: (each.wrong, each.differing), default=None)


@dataclass(frozen=True, eq=False)
class Results:
    """The data of a Comparison, which its reports are made from."""

    model: str
    target: str
    against: str
    samples: int
    stress_passes: int
    sequence_passes: int
    """Those in which the model's state was left to carry over."""
    exact: bool
    """Whether rounding was asked to count as wrong."""
    notes: tuple[str, ...]
    nodes: tuple[NodeComparison, ...] = field(repr=False)
    unchecked: tuple[Node, ...] = field(default=(), repr=False)
    """The nodes that compute something, could not be checked, and were not accepted as such."""
    further_passes: tuple[str, ...] = ()
    """What was run besides the samples, in words."""
    wrong_inputs: tuple[WrongInput, ...] = ()
    _own_inputs: Sequence[Array] | None = field(default=None, repr=False)
    """Those of the other side, if it is a recording."""
    _start: PassStart = field(default_factory=PassStart, repr=False)

    @property
    def wrong(self) -> tuple[Node, ...]:
        """In the plan that ships, and then those that only the least alignment shows."""
        shipped = [each.node for each in self.nodes if each.verdict == "wrong"]
        return (*shipped, *(each.node for each in self.nodes if each.at_least_alignment))

    @property
    def other_wrong(self) -> tuple[Node, ...]:
        return tuple(each.node for each in self.nodes if each.other_is_wrong)

    @property
    def first_wrong(self) -> Node | None:
        return next(iter(self.wrong), None)

    @property
    def first_wrong_frame(self) -> int | None:
        return None
