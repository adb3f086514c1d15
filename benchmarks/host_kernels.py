"""TFLite models on the tuned kernels of this machine, beside LiteRT with XNNPACK on one thread.

Run: python benchmarks/host_kernels.py [--seconds S] [MODEL.tflite | FOLDER]...

The default is the public models and those of keras_models.py. Under each ratio stand the operators
that take most of our time.
"""

from __future__ import annotations

import argparse
import logging
import statistics
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from races import Sampler, our_time, peer_time, race, random_inputs, slowest_operators
from rows import CONVERTED_MODELS, MODELS, Row, show

import nodestep

LIMIT, MEAN_LIMIT = 1.1, 0.9
TURN_SECONDS, LEAST_TURNS = 0.002, 5


class CannotRaceError(Exception):
    """Its text says why."""


def require_same_results(session: nodestep.Session) -> None:
    """Node by node, since the two sides round differently and that grows through a network."""
    found = nodestep.compare(session, "litert", quick=True)
    if node := found.first_wrong:
        raise CannotRaceError(f"the two sides differ at node {node.index} ({node.op})")
    if found.unchecked:
        raise CannotRaceError(
            f"{len(found.unchecked)} of its nodes cannot be checked against LiteRT"
        )


def against_litert(model: Path, seconds: float) -> Row:
    from ai_edge_litert.interpreter import Interpreter

    with nodestep.open(model) as session:
        inputs = random_inputs(session)
        require_same_results(session)  # First, since this survives a crash of LiteRT.
        peer = Interpreter(model_path=str(model), num_threads=1)  # XNNPACK is its default.
        peer.allocate_tensors()
        for slot, value in zip(peer.get_input_details(), inputs, strict=True):
            peer.set_tensor(slot["index"], value)
        once = max(our_time(session, 1), peer_time(peer.invoke, 1))
        number = max(round(TURN_SECONDS / once), 1)
        sides: dict[str, Sampler] = {
            "nodestep": partial(our_time, session, number),
            "LiteRT": partial(peer_time, peer.invoke, number),
        }
        turns = max(round(seconds / (2 * (number + 1) * once)), LEAST_TURNS)
        row = race(f"{model.stem} / LiteRT", LIMIT, turns, sides)
        return row._replace(detail=f"{row.detail}\n    {slowest_operators(session)}")


def row_for(model: Path, seconds: float) -> Row:
    try:
        return against_litert(model, seconds)
    except (CannotRaceError, nodestep.Error) as error:
        reason = error.reason if isinstance(error, nodestep.Error) else error
        return Row(f"{model.stem} / LiteRT", None, LIMIT, str(reason))


def geometric_mean(rows: Sequence[Row]) -> Row:
    ratios = [row.ratio for row in rows if row.ratio is not None]
    mean = statistics.geometric_mean(ratios) if ratios else None
    return Row("Geometric mean / LiteRT", mean, MEAN_LIMIT, f"{len(ratios)} of {len(rows)} models")


def measure(
    places: Sequence[Path] = (MODELS, CONVERTED_MODELS), seconds: float = 2
) -> Iterator[Row]:
    rows = []
    for place in places:
        models = [place] if place.is_file() else sorted(place.glob("*.tflite"))
        if not models:
            remedy = "; benchmarks/keras_models.py writes them" if place == CONVERTED_MODELS else ""
            yield Row(place.name, None, LIMIT, f"there is no .tflite file at {place}{remedy}")
        for model in models:
            rows.append(row_for(model, seconds))
            yield rows[-1]
    yield geometric_mean(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("places", nargs="*", type=Path, default=(MODELS, CONVERTED_MODELS))
    parser.add_argument("--seconds", type=float, default=2, help="to race each model for")
    logging.disable(logging.WARNING)
    show(measure(**vars(parser.parse_args())))
