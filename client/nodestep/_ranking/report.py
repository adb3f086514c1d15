"""A ranking as text, as JSON and as a page."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from nodestep._compare.location import spell_indices
from nodestep._compare.page import error_chart
from nodestep._compare.report import deviation_as_json, wrapped
from nodestep._compare.results import Deviation
from nodestep._model import Model
from nodestep._ranking.measuring import RankedLayer, Ranking
from nodestep._reports import cells
from nodestep._reports.page import render_page
from nodestep._reports.page.view import Series, model_view
from nodestep._reports.table import Column, render_table
from nodestep_proto.support.text import counted, printable


def _decibels(deviation: Deviation | None) -> float | None:
    return deviation.sqnr_db if deviation and deviation.sqnr_db != math.inf else None


_MEASURES: dict[str, tuple[Callable[[RankedLayer], float | None], str]] = {
    "own dB": (lambda layer: _decibels(layer.own), ".1f"),
    "acc dB": (lambda layer: _decibels(layer.accumulated), ".1f"),
    "clipped": (lambda layer: layer.clipped, ".2%"),
    "range": (lambda layer: layer.range_used, ".0%"),
}
_LEGEND = (
    "own, acc: SQNR of the layer alone and of all up to it, lower is worse; clipped: float values "
    "beyond the integers' range; range: how much of it is used"
)


def _spelled(value: float | None, style: str) -> str:
    return "-" if value is None else f"{value:{style}}"


def headline(ranking: Ranking) -> str:
    return printable(
        f"{ranking.model} against {ranking.against}, {counted(ranking.samples, 'sample')}"
    )


def _notes(ranking: Ranking) -> list[str]:
    by_name = sum(layer.pair.by == "name" for layer in ranking.layers)
    notes = [f"Paired {by_name:,} by name and {len(ranking.layers) - by_name:,} by structure."]
    for name, nodes in (
        (ranking.model, ranking.unpaired),
        (ranking.against, ranking.unpaired_real),
    ):
        if nodes:
            notes.append(
                f"Not paired, in {name}: {spell_indices('node', [n.index for n in nodes])}."
            )
    if ranking.unpaired:
        notes.append("The own error of a layer includes that of unpaired nodes just before it.")
    return notes


def _conclusion(ranking: Ranking) -> str:
    node = ranking.layers[0].pair.node
    return printable(f"Largest own error: node {node.index} ({node.op}).")


def as_text(ranking: Ranking) -> str:
    columns = [Column("rank", right=True), *cells.NODE_COLUMNS[:3]]
    columns += [Column(title, right=True) for title in _MEASURES]
    rows = [
        [
            str(rank),
            *cells.identity(layer.pair.node)[:3],
            *(_spelled(measure(layer), style) for measure, style in _MEASURES.values()),
        ]
        for rank, layer in enumerate(ranking.layers, 1)
    ]
    notes = [line for note in _notes(ranking) for line in wrapped(note)]
    return "\n".join(
        [render_table(columns, rows), *wrapped(_LEGEND), "", *notes, _conclusion(ranking)]
    )


def as_json(ranking: Ranking) -> dict[str, Any]:
    return {
        "model": ranking.model,
        "against": ranking.against,
        "samples": ranking.samples,
        "ranking": [
            {
                **cells.node_as_json(layer.pair.node),
                "float_node": layer.pair.real.producer,
                "paired_by": layer.pair.by,
                "own": deviation_as_json(layer.own),
                "accumulated": deviation_as_json(layer.accumulated),
                "clipped": layer.clipped,
                "range_used": layer.range_used,
            }
            for layer in ranking.layers
        ],
        "unpaired": [node.index for node in ranking.unpaired],
        "unpaired_float": [node.index for node in ranking.unpaired_real],
    }


def as_page(ranking: Ranking, model: Model, inputs: str) -> str:
    view = model_view(headline(ranking), model)
    view.verdict = _conclusion(ranking)
    view.notes += [f"Inputs: {inputs}", *_notes(ranking), _LEGEND]
    view.flag([ranking.layers[0].pair.node.index], "largest own error")
    # Of a node's several outputs, the worst is shown.
    worst = {layer.pair.node.index: layer for layer in reversed(ranking.layers)}
    layers = [worst.get(node.index) for node in model.nodes]
    own = [layer.own if layer else None for layer in layers]
    accumulated = [layer.accumulated if layer else None for layer in layers]
    view.charts.insert(0, error_chart({"own": own, "accumulated": accumulated}))
    for title, (measure, style) in reversed(_MEASURES.items()):
        values = [measure(layer) if layer else None for layer in layers]
        finite = [None if value is None else max(value, -1e300) for value in values]
        view.columns.insert(0, Series(title, finite, [_spelled(value, style) for value in values]))
    return render_page("compare", [view])
