"""Each layer's own and accumulated quantization error, over a data set."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nodestep._compare.live import Live
from nodestep._compare.results import Deviation
from nodestep._compare.tally import DeviationSums
from nodestep._inputs.samples import Sample
from nodestep._model import Array, Node, TensorInfo
from nodestep._ranking.pairing import Pair, Pairing
from nodestep._recordings.pass_start import PassStart
from nodestep._rpc.events import report_progress
from nodestep._session import Session, borrows_sessions
from nodestep_proto.errors import UsageError


@dataclass(frozen=True)
class RankedLayer:
    pair: Pair
    own: Deviation | None
    accumulated: Deviation | None
    clipped: float | None
    """The share of the float values that lie outside what the integers can stand for."""
    range_used: float | None
    """The share of the integer range that the stored values span."""


@dataclass(frozen=True)
class Ranking:
    model: str
    against: str
    samples: int
    layers: tuple[RankedLayer, ...]
    """The largest own error first."""
    unpaired: Sequence[Node]
    unpaired_real: Sequence[Node]


class _Tally:
    def __init__(self, pair: Pair) -> None:
        self.pair = pair
        self.own, self.accumulated = DeviationSums(), DeviationSums()
        self._values = self._clipped = 0
        self._low, self._high = np.inf, -np.inf

    def observe(self, stored: Array, real: Array) -> None:
        tensor = self.pair.stored
        self.accumulated.add(_real(tensor, stored), real)
        if tensor.quantization and stored.size:
            steps = tensor.quantization.steps(np.nan_to_num(real))
            self._values += steps.size
            self._clipped += int(np.count_nonzero(steps != _stored(tensor, real)))
            self._low, self._high = (
                min(self._low, int(stored.min())),
                max(self._high, int(stored.max())),
            )

    def result(self) -> RankedLayer:
        levels = 1 << 8 * self.pair.stored.dtype.itemsize
        return RankedLayer(
            self.pair,
            self.own.result(),
            self.accumulated.result(),
            self._clipped / self._values if self._values else None,
            (self._high - self._low + 1) / levels if self._values else None,
        )


@borrows_sessions
def rank_layers(quantized: Session, real: Session, samples: Sequence[Sample]) -> Ranking:
    ours, theirs = quantized.model, real.model
    if not any(tensor.quantization for tensor in ours.tensors if tensor.kind == "activation"):
        raise UsageError(f"{ours.name} has no quantized layer: give the quantized model first")
    if any(tensor.quantization for tensor in theirs.tensors if tensor.kind == "activation"):
        raise UsageError(
            f"{theirs.name} is quantized too, so it cannot be the float model. To compare two "
            "versions of a model, save a --dump of one and give that"
        )
    pairing = Pairing(ours, theirs)
    if not pairing.pairs:
        raise UsageError(f"no layer of {ours.name} could be paired with one of {theirs.name}")
    tallies = [_Tally(pair) for pair in pairing.pairs]
    for done, sample in enumerate(samples, 1):
        _measure(quantized, real, pairing, tallies, sample.inputs)
        report_progress("ranking layers", done, len(samples))
    layers = sorted(
        (tally.result() for tally in tallies),
        key=lambda each: each.own.sqnr_db if each.own else np.inf,
    )
    return Ranking(
        ours.name, theirs.name, len(samples), tuple(layers), pairing.unpaired, pairing.unpaired_real
    )


def _measure(
    quantized: Session, real: Session, pairing: Pairing, tallies: list[_Tally], inputs: list[Array]
) -> None:
    real_inputs = {
        each.real.index: each.to_theirs(_real(each.stored, value))
        for each, value in zip(pairing.inputs, inputs, strict=True)
    }
    PassStart().begin(quantized, inputs)
    PassStart().begin(real, [real_inputs[tensor.index] for tensor in real.inputs])
    stored, truths = _traced(quantized), _traced(real)
    for tally in tallies:
        pair = tally.pair
        truth = pair.to_ours(truths[pair.real.index])
        tally.observe(stored[pair.stored.index], truth)

    # Each layer now reads the float model's tensors, as its input can store them. The float layer
    # reads the same, so that a tensor's poor range is not blamed on the layer after it.
    for tally in tallies:
        pair = tally.pair
        found = quantized.debug_get_output(*_place(quantized, pair.stored))
        expected = pair.to_ours(real.debug_get_output(*_place(real, pair.real)))
        tally.own.add(_real(pair.stored, found), expected)

        fed = _stored(pair.stored, pair.to_ours(truths[pair.real.index]))
        if Live(quantized).replace(*_place(quantized, pair.stored), fed):
            shared = pair.to_theirs(_real(pair.stored, fed))
            Live(real).replace(*_place(real, pair.real), shared)


def _traced(session: Session) -> dict[int, Array]:
    return {
        tensor.index: value
        for node, outputs in session.trace()
        for tensor, value in zip(node.outputs, outputs, strict=True)
    }


def _place(session: Session, tensor: TensorInfo) -> tuple[int, int]:
    assert tensor.producer is not None
    return tensor.producer, session.nodes[tensor.producer].outputs.index(tensor)


def _real(tensor: TensorInfo, value: Array) -> Array:
    return tensor.quantization.dequantize(value) if tensor.quantization else value


def _stored(tensor: TensorInfo, real: Array) -> Array:
    if not tensor.quantization:
        return real.astype(tensor.dtype)
    return tensor.quantization.quantize(np.nan_to_num(real), tensor.dtype)
