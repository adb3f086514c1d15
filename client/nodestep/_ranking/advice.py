"""Simulates each remedy, and keeps those that gain enough."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from nodestep._model import Array
from nodestep._ranking import remedies
from nodestep._ranking.results import Advice, Extremes, RankedLayer
from nodestep._ranking.simulating import Simulator, decibels
from nodestep_proto.support.text import counted

MIN_SAMPLES = 8
_FAITHFUL_DB = 3.0
"""How closely the simulation must give the error that was measured."""
_MIN_GAIN_DB = 3.0
_PRICES_DB = {"per_channel": 0.0, "range": 0.0, "int16": 3.0, "float": 3.0}
"""What a remedy that costs time or memory must gain beyond one that is free."""
HEALTHY_DB = 30.0
"""From here on, only free remedies are advised. One that reaches it comes first."""
_AS_GOOD_DB = 1.0


def advise(
    simulator: Simulator,
    layers: Sequence[RankedLayer],
    seen: Mapping[int, Extremes],
    measured: Array,
) -> tuple[list[Advice], str]:
    """Also gives a note. `measured` is the real output's signal and noise in each sample."""
    model = simulator.quantized
    tried = [
        *remedies.per_channel(model),
        *remedies.better_ranges(model, seen, simulator.fixed_ranges),
        *remedies.wider_activations(model),
        *remedies.float_layers(model, layers),
    ]
    powers = simulator.at_output("simulating remedies", [each.changes for each in tried])
    base, real = float(decibels(powers)[0]), float(decibels(measured[: len(powers)]))
    figures = f"{base:.1f} dB at the output where the model gives {real:.1f}"
    if not abs(base - real) <= _FAITHFUL_DB:
        doubt = f"No advice, and the costs are in doubt: the simulation gives {figures}"
        if real > base:
            return [], f"{doubt}. The error then rests on a few samples: try others."
        return [], (
            f"{doubt}, so rounding does not explain the error. Check that this is the float model "
            "that was quantized, and check the kernels with compare --against reference."
        )

    whole, *halves = (_gains(each) for each in (powers, powers[::2], powers[1::2]))
    without_one = np.min([_gains(np.delete(powers, k, 0)) for k in range(len(powers))], axis=0)
    useful = []
    for (advice, _), gain, least, *parts in zip(tried, whole, without_one, *halves, strict=True):
        price = _PRICES_DB[advice.kind]
        # A gain that rests on one sample, or that only half of them show, is luck.
        is_steady = min(parts) >= (_MIN_GAIN_DB + price) / 2
        is_enough = min(gain, least) >= _MIN_GAIN_DB + price
        if is_enough and is_steady and not (price and real >= HEALTHY_DB):
            useful.append(replace(advice, gain_db=gain))
    chosen = [_least_change([a for a in useful if a.kind == kind]) for kind in _PRICES_DB]

    def merit(advice: Advice) -> tuple[bool, float]:
        price = _PRICES_DB[advice.kind]
        return not price and real + advice.gain_db >= HEALTHY_DB, advice.gain_db - price

    ordered = sorted(filter(None, chosen), key=merit, reverse=True)
    note = f"Remedies were simulated on {counted(len(powers), 'sample')}, from {figures}."
    if not ordered:
        note += " No advice: none gains enough to be worth its price."
    return ordered, note


def _gains(powers: Array) -> list[float]:
    base, *changed = decibels(powers).tolist()
    return [each - base for each in changed]


def _least_change(choices: Sequence[Advice]) -> Advice | None:
    """The first that is about as good as the best."""
    best = max((each.gain_db for each in choices), default=0)
    return next((each for each in choices if each.gain_db >= best - _AS_GOOD_DB), None)
