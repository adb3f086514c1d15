"""`nodestep.rank`: what each layer's quantization costs at the output, and what would help."""

from __future__ import annotations

import json
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from nodestep._inputs.data_set import Sample
from nodestep._open_options import FilePath
from nodestep._ranking import report
from nodestep._ranking.advice import HEALTHY_DB, MIN_SAMPLES, advise
from nodestep._ranking.array_samples import Samples, array_samples
from nodestep._ranking.float_model import FloatModel, is_quantized, open_float_model, read_weights
from nodestep._ranking.measuring import Measurement
from nodestep._ranking.results import Advice, RankedLayer, Results
from nodestep._ranking.roundings import Quantized
from nodestep._ranking.simulating import NotSimulatedError, Simulator, decibels
from nodestep._rpc.events import with_progress
from nodestep._session import Session, borrows_sessions
from nodestep_proto.errors import UsageError
from nodestep_proto.support.text import counted

_MATTERS_DB = 1.5
_INPUTS_MATTER_DB = 6.0
"""Within this of the output's SQNR, the inputs give a quarter of its noise or more."""
_ENOUGH_FOR_RANGES = 100


class Ranking(Results):
    """Made by `nodestep.rank`."""

    def __str__(self) -> str:
        return self.table()

    def table(self) -> str:
        """The report that `nodestep compare --against FLOAT_MODEL` prints."""
        return report.as_text(self)

    def records(self) -> list[dict[str, Any]]:
        """One for each layer, as `pandas.DataFrame` takes them."""
        return report.as_records(self)

    def json(self) -> str:
        return json.dumps({"format_version": 1, **report.as_json(self)}, indent=2, allow_nan=False)

    def _repr_html_(self) -> str:
        return report.as_cell(self)


@borrows_sessions
def rank(session: Session, samples: Samples, *, against: FilePath | Session) -> Ranking:
    """Ranks a quantized model's layers by what they cost at the output, and gives advice.

    Args:
        session: The quantized model. It is left as it was found.
        samples: As for `validate`. They should be like those that the model will meet.
        against: The float model, as a path or a session.
    """
    data, count = array_samples(session, samples)
    with open_float_model(session, against) as real:
        return rank_samples(session, real, data, count)


@borrows_sessions
def rank_samples(
    session: Session,
    real: FloatModel,
    samples: Iterable[Sample],
    count: int = 0,
    are_random: bool = False,
) -> Ranking:
    """`count` is how many to expect of samples that have no length, if that is known."""
    ours, theirs, pairing = session.model, real.session.model, real.pairing
    if not is_quantized(ours):
        raise UsageError(f"{ours.name} has no quantized layer: give the quantized model first")
    if not pairing.pairs:
        raise UsageError(f"no layer of {ours.name} could be paired with one of {theirs.name}")
    measured = Measurement(session, real)
    for sample in with_progress("ranking layers", samples, operator.length_hint(samples, count)):
        measured.add(sample)
    layers, advice, notes = _simulate(Quantized(real, read_weights(session)), measured, are_random)
    output = measured.output.result()
    return Ranking(
        ours.name,
        theirs.name,
        measured.count,
        tuple(layers),
        pairing.unpaired,
        pairing.unpaired_real,
        output.sqnr_db if output else None,
        tuple(advice),
        tuple(notes),
    )


def _simulate(
    model: Quantized, measured: Measurement, are_random: bool
) -> tuple[list[RankedLayer], list[Advice], list[str]]:
    layers = sorted(measured.layers(), key=lambda each: each.own.sqnr_db if each.own else np.inf)
    if not measured.output.result():
        return layers, [], ["Nothing was simulated: the models have no real outputs in common."]
    kept, notes = measured.kept(), []
    simulator = Simulator(model, [each.inputs for each in kept])
    try:
        layers, used = simulator.with_costs(layers)
        # A tenth of a decibel is chance, and then the own error decides.
        layers.sort(key=lambda each: -max(round(each.cost_db or 0, 1), 0))
        notes.append(f"Costs were simulated on {counted(used, 'sample')}.")
        whole, inputs = decibels(simulator.at_output("simulating inputs", [model.only_inputs()]))
        if inputs < min(whole + _INPUTS_MATTER_DB, HEALTHY_DB):
            notes.append(
                f"Rounding the inputs alone brings the output down to {inputs:.1f} dB. An input "
                "has one scale: check its range, and normalize its channels before the model."
            )
        elif (layers[0].cost_db or 0) < _MATTERS_DB:
            notes.append("The error is spread too evenly for any one layer to matter.")
        if are_random or measured.count < MIN_SAMPLES:
            return layers, [], [*notes, f"Advice needs {MIN_SAMPLES} or more real samples."]
        powers = np.array([each.power for each in kept])
        advice, note = advise(simulator, layers, measured.seen, powers)
    except NotSimulatedError as error:
        return layers, [], [*notes, f"No simulation, and so no advice: {error}."]
    notes.append(note)
    if measured.count < _ENOUGH_FOR_RANGES and any(each.kind == "range" for each in advice):
        notes.append(
            f"A range from only {measured.count} samples can clip new ones, and then gains less: "
            f"rank on {_ENOUGH_FOR_RANGES} or more."
        )
    return layers, advice, notes
