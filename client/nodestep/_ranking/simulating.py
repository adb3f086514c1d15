"""Asks the server what the output would be if other things were rounded."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nodestep._model import Array
from nodestep._ranking.results import RankedLayer
from nodestep._ranking.roundings import Quantized
from nodestep._rpc.data_sets import Roundings, Variant
from nodestep._rpc.events import with_progress

_NODE_WORK = 100_000
"""What simulating any node takes, as a number of multiply-accumulates."""
_WORK = 5 * 10**9
"""What one question may take, if fewer samples keep it within that."""
_MAX_WORK = 10 * _WORK
_MAX_DB = 120.0


class NotSimulatedError(Exception):
    """Its text says why."""


def decibels(powers: Array) -> Array:
    """From signals and noises along the last axis, summed over the samples along the first."""
    signal, noise = np.moveaxis(powers.sum(axis=0), -1, 0)
    with np.errstate(all="ignore"):
        ratio = np.where(noise == 0, math.inf, signal / noise)
        return np.asarray(np.clip(10 * np.log10(ratio), -_MAX_DB, _MAX_DB))


class Simulator:
    def __init__(self, quantized: Quantized, samples: Sequence[Sequence[Array]]) -> None:
        """`samples` are the float model's inputs."""
        self.quantized, self._samples = quantized, samples
        self._session = quantized.real.session
        self._outputs = [t.index for t in self._session.outputs if t.dtype.kind == "f"]
        self._pass_work = sum(
            _NODE_WORK + (node.traits.multiply_accumulates or 0) for node in self._session.nodes
        )
        self.fixed_ranges: frozenset[int] = frozenset()
        """Known once anything has been simulated."""

    def at_output(self, work: str, changes: Sequence[Roundings]) -> Array:
        """By sample and change, the signal and the noise. Change 0 is the model as it is."""
        variants = [Variant(each, self._outputs) for each in (Roundings(), *changes)]
        return self._run(work, variants, len(changes))

    def with_costs(self, layers: Sequence[RankedLayer]) -> tuple[list[RankedLayer], int]:
        """Also says how many samples were used."""
        model, variants = self.quantized, [Variant(Roundings(), self._outputs)]
        for layer in layers:
            pair, result = layer.pair, [layer.pair.real.index]
            parts = [Roundings(weights=model.weights_of([pair]))]
            for tensors in (model.sources(pair), result):
                parts.append(
                    Roundings({k: model.tensors[k] for k in tensors if k in model.tensors})
                )
            variants.append(Variant(model.substituted(pair), self._outputs))
            variants += [Variant(each, result, alone=True) for each in parts]
        powers = self._run("simulating layers", variants, len(layers) // 2 + 3)
        base, *figures = decibels(powers).tolist()
        costed = []
        for k, layer in enumerate(layers):
            output, *split = figures[4 * k : 4 * k + 4]
            weights, inputs, own = (each if each < _MAX_DB else None for each in split)
            costed.append(
                replace(
                    layer,
                    cost_db=output - base,
                    weights_db=weights,
                    input_range_db=inputs,
                    output_range_db=own,
                )
            )
        return costed, len(powers)

    def _run(self, work: str, variants: Sequence[Variant], passes: int) -> Array:
        """`passes` is roughly how many whole passes the variants amount to."""
        each_work = (passes + 2) * self._pass_work
        if each_work > _MAX_WORK:
            raise NotSimulatedError("the model is too large")
        samples = self._samples[: max(_WORK // each_work, 2)]
        remote, powers = self._session.remote, []
        for inputs in with_progress(work, samples, len(samples)):
            remote.set_inputs(dict(enumerate(inputs)))
            simulated = remote.simulate_rounding(self.quantized.roundings, variants)
            if simulated.problem:
                raise NotSimulatedError(simulated.problem)
            if not np.isfinite(simulated.powers).all():
                raise NotSimulatedError("the float model gives NaN or infinity")
            self.fixed_ranges = simulated.fixed_ranges
            powers.append(simulated.powers)
        return np.stack(powers)
