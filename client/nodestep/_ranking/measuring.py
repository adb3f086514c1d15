"""Each layer's own and accumulated quantization error, over a data set."""

from __future__ import annotations

import random
from typing import NamedTuple

import numpy as np

from nodestep._compare.live import Live
from nodestep._compare.tally import DeviationSums
from nodestep._inputs.data_set import Sample
from nodestep._model import Array, TensorInfo
from nodestep._ranking.float_model import FloatModel, real_values, stored_values
from nodestep._ranking.pairing import Pair
from nodestep._ranking.results import Extremes, RankedLayer
from nodestep._recordings.pass_start import PassStart
from nodestep._session import Session

_MAX_KEPT = 32


class Kept(NamedTuple):
    inputs: list[Array]
    """The float model's."""
    power: tuple[float, float]
    """The signal and the noise of the quantized model's outputs."""


class _Tally:
    def __init__(self, pair: Pair) -> None:
        self.pair = pair
        self.own, self.accumulated = DeviationSums(), DeviationSums()
        self._values = self._clipped = 0
        self._low, self._high = np.inf, -np.inf

    def observe(self, stored: Array, real: Array) -> None:
        tensor = self.pair.stored
        self.accumulated.add(real_values(tensor, stored), real)
        if tensor.quantization and stored.size:
            steps = tensor.quantization.steps(np.nan_to_num(real))
            self._values += steps.size
            self._clipped += int(np.count_nonzero(steps != stored_values(tensor, real)))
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


class Measurement:
    def __init__(self, session: Session, real: FloatModel) -> None:
        self._session, self._real = session, real
        self._tallies = [_Tally(pair) for pair in real.pairing.pairs]
        self._random = random.Random(0)
        self._kept: list[Kept] = []
        self.count = 0
        self.output = DeviationSums()
        self.seen: dict[int, Extremes] = {}
        """Of the float model's tensors, by index."""

    def layers(self) -> list[RankedLayer]:
        return [tally.result() for tally in self._tallies]

    def kept(self) -> list[Kept]:
        """A fair draw in random order, since a data set may be sorted by class."""
        return random.Random(0).sample(self._kept, len(self._kept))

    def add(self, sample: Sample) -> None:
        quantized, real = self._session, self._real.session
        inputs = sample.inputs
        real_inputs = self._real.inputs_for(inputs, sample.unrounded())
        PassStart().begin(quantized, inputs)
        PassStart().begin(real, real_inputs)
        stored, truths = _traced(quantized), _traced(real)
        self._keep(Kept(real_inputs, self._output_power()))
        for tensor, value in zip(real.inputs, real_inputs, strict=True):
            self._see(tensor, value)
        for tally in self._tallies:
            pair = tally.pair
            self._see(pair.real, truths[pair.real.index])
            tally.observe(stored[pair.stored.index], pair.to_ours(truths[pair.real.index]))

        # Each layer now reads the float model's tensors, as its input can store them. The float
        # layer reads the same, so that a tensor's poor range is not blamed on the layer after it.
        for tally in self._tallies:
            pair = tally.pair
            found = quantized.debug_get_output(*_place(quantized, pair.stored))
            expected = pair.to_ours(real.debug_get_output(*_place(real, pair.real)))
            tally.own.add(real_values(pair.stored, found), expected)

            fed = stored_values(pair.stored, pair.to_ours(truths[pair.real.index]))
            if Live(quantized).replace(*_place(quantized, pair.stored), fed):
                shared = pair.to_theirs(real_values(pair.stored, fed))
                Live(real).replace(*_place(real, pair.real), shared)

    def _output_power(self) -> tuple[float, float]:
        real, signal, noise = self._real, 0.0, 0.0
        truths = real.as_our_outputs(real.session.run())
        for each, stored, truth in zip(real.outputs, self._session.run(), truths, strict=False):
            if truth.dtype.kind == "f":
                found, wide = real_values(each.stored, stored), truth.astype(np.float64)
                self.output.add(found, wide)
                signal += float(np.square(wide).sum())
                noise += float(np.square(found - wide).sum())
        return signal, noise

    def _keep(self, sample: Kept) -> None:
        self.count += 1
        if len(self._kept) < _MAX_KEPT:
            self._kept.append(sample)
        elif (place := self._random.randrange(self.count)) < _MAX_KEPT:
            self._kept[place] = sample

    def _see(self, tensor: TensorInfo, value: Array) -> None:
        finite = value[np.isfinite(value)].astype(np.float64)
        span = float(finite.min(initial=0)), float(finite.max(initial=0))
        self.seen[tensor.index] = self.seen.get(tensor.index, Extremes()).with_sample(span)


def _traced(session: Session) -> dict[int, Array]:
    return {
        tensor.index: value
        for node, outputs in session.trace()
        for tensor, value in zip(node.outputs, outputs, strict=True)
    }


def _place(session: Session, tensor: TensorInfo) -> tuple[int, int]:
    assert tensor.producer is not None
    return tensor.producer, session.nodes[tensor.producer].outputs.index(tensor)
