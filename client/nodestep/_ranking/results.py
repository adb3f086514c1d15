"""What a ranking found."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from nodestep._compare.results import Deviation
from nodestep._model import Node
from nodestep._ranking.pairing import Pair

Range = tuple[float, float]
AdviceKind = Literal["per_channel", "range", "int16", "float"]


class Extremes(NamedTuple):
    """Of a tensor over many samples. Both ranges include zero."""

    outer: Range = (0.0, 0.0)
    inner: Range = (0.0, 0.0)
    """What the range would be without the one sample that gives each end."""

    def with_sample(self, span: Range) -> Extremes:
        lows, highs = (sorted(ends) for ends in zip(self.outer, self.inner, span, strict=True))
        return Extremes((lows[0], highs[-1]), (lows[1], highs[-2]))


@dataclass(frozen=True)
class RankedLayer:
    """What could not be measured, or does not apply to the layer, is None."""

    pair: Pair = field(repr=False)
    own: Deviation | None
    accumulated: Deviation | None
    clipped: float | None
    """The share of the float values that lie outside what the integers can stand for."""
    range_used: float | None
    """The share of the integer range that the stored values span."""
    cost_db: float | None = None
    """What the output's SQNR gains when this layer's weights and result are not rounded."""
    weights_db: float | None = None
    """The SQNR of the layer's result when only its weights are rounded."""
    input_range_db: float | None = None
    """The same, when only its inputs are."""
    output_range_db: float | None = None
    """The same, when only the result is."""

    @property
    def node(self) -> Node:
        return self.pair.node


@dataclass(frozen=True)
class Advice:
    kind: AdviceKind
    text: str
    gain_db: float
    """What the output's SQNR gained in simulation, by this change alone."""
    code: str
    """The change as the converter takes it. Empty if the converter has no such setting."""
    nodes: tuple[str, ...] = ()
    """The converter's names of the nodes to keep in float."""
    ranges: Mapping[str, Range] = field(default_factory=dict)
    """The better ranges, by the converter's names of the tensors."""


@dataclass(frozen=True, eq=False)
class Results:
    """The data of a Ranking, which its reports are made from."""

    model: str
    against: str
    samples: int
    layers: tuple[RankedLayer, ...] = field(repr=False)
    """The costliest first or, if nothing was simulated, the largest own error."""
    unpaired: Sequence[Node] = field(repr=False)
    unpaired_real: Sequence[Node] = field(repr=False)
    output_db: float | None
    """The SQNR of the quantized model's outputs."""
    advice: tuple[Advice, ...] = ()
    """Alternatives, of which the first is the one to try first."""
    notes: tuple[str, ...] = ()
    """What the simulation covered, and why there is no advice if there is none."""
