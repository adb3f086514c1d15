"""A ranking as text, as JSON, as a page and in a notebook."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from nodestep._compare.location import spell_indices
from nodestep._compare.page import error_chart
from nodestep._compare.report import deviation_as_json, wrapped
from nodestep._compare.results import Deviation
from nodestep._model import Model
from nodestep._ranking.results import Advice, RankedLayer, Results
from nodestep._reports import cells
from nodestep._reports.notebook import Table, render_cell
from nodestep._reports.page import render_page
from nodestep._reports.page.view import Bars, Series, model_view, round_ticks
from nodestep._reports.table import Column, render_table
from nodestep_proto.support.text import counted, printable

_Measures = dict[str, tuple[Callable[[RankedLayer], float | None], str]]
"""By title: how to get a figure, and how to spell it."""


def _decibels(deviation: Deviation | None) -> float | None:
    return deviation.sqnr_db if deviation and deviation.sqnr_db != math.inf else None


_MEASURES: _Measures = {
    # Adding zero turns -0.0 into 0.0.
    "cost dB": (lambda layer: layer.cost_db and round(layer.cost_db, 1) + 0.0, ".1f"),
    "own dB": (lambda layer: _decibels(layer.own), ".1f"),
    "acc dB": (lambda layer: _decibels(layer.accumulated), ".1f"),
    "clipped": (lambda layer: layer.clipped, ".2%"),
    "range": (lambda layer: layer.range_used, ".0%"),
}
_PARTS: _Measures = {
    "weights dB": (lambda layer: layer.weights_db, ".1f"),
    "input range dB": (lambda layer: layer.input_range_db, ".1f"),
    "output range dB": (lambda layer: layer.output_range_db, ".1f"),
}
_PARTS_TITLE = "The SQNR of a layer when only one thing is rounded"
_PARTS_SHOWN = 5
_LEGEND = (
    "cost: what the output gains with the float layer in its place; own, acc: SQNR of the layer "
    "alone and of all up to it, lower is worse; clipped: float values beyond the integers' range; "
    "range: how much of it is used"
)


def _spelled(value: float | None, style: str) -> str:
    return "-" if value is None else f"{value:{style}}"


def headline(ranking: Results) -> str:
    return printable(
        f"{ranking.model} against {ranking.against}, {counted(ranking.samples, 'sample')}"
    )


def _notes(ranking: Results) -> list[str]:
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


def _conclusion(ranking: Results) -> str:
    worst = ranking.layers[0]
    text = f"{_flag(ranking).capitalize()}: node {worst.node.index} ({worst.node.op})."
    if ranking.output_db is not None:
        text = f"SQNR of the output: {ranking.output_db:.1f} dB. {text}"
    return printable(text)


def _flag(ranking: Results) -> str:
    return "largest own error" if ranking.layers[0].cost_db is None else "largest cost"


def _advice_line(number: int, advice: Advice) -> str:
    return printable(f"Advice {number}, which gains {advice.gain_db:.1f} dB: {advice.text}.")


def _rows(ranking: Results, measures: _Measures) -> list[list[str]]:
    return [
        [
            str(rank),
            *cells.identity(layer.node)[:3],
            *(_spelled(measure(layer), style) for measure, style in measures.values()),
        ]
        for rank, layer in enumerate(ranking.layers, 1)
    ]


def _table(ranking: Results, measures: _Measures, count: int | None = None) -> str:
    columns = [Column("rank", right=True), *cells.NODE_COLUMNS[:3]]
    columns += [Column(title, right=True) for title in measures]
    return render_table(columns, _rows(ranking, measures)[:count])


def as_text(ranking: Results) -> str:
    lines = [_table(ranking, _MEASURES), *wrapped(_LEGEND), ""]
    if ranking.layers[0].cost_db is not None:
        lines += [f"{_PARTS_TITLE}:", _table(ranking, _PARTS, _PARTS_SHOWN), ""]
    for note in (*_notes(ranking), _conclusion(ranking), *ranking.notes):
        lines += wrapped(printable(note))
    for number, advice in enumerate(ranking.advice, 1):
        lines += ["", *wrapped(_advice_line(number, advice))]
        lines += [f"    {printable(line)}" for line in advice.code.splitlines()]
    return "\n".join(lines)


def as_cell(ranking: Results) -> str:
    measures = _PARTS | dict(reversed(_MEASURES.items()))
    header = ["rank", "#", "node", "operator", *measures]
    costs = [layer.cost_db for layer in ranking.layers]
    lines = [_conclusion(ranking), *ranking.notes, *_notes(ranking)]
    lines += [_advice_line(*numbered) for numbered in enumerate(ranking.advice, 1)]
    code = [f"# Advice {k}\n{each.code}" for k, each in enumerate(ranking.advice, 1) if each.code]
    table = Table("Layers", header, _rows(ranking, measures), 4, costs)
    return render_cell(headline(ranking), lines, [table], code)


def as_records(ranking: Results) -> list[dict[str, Any]]:
    return [
        {
            "index": layer.node.index,
            "name": layer.node.name,
            "op": layer.node.op,
            **_simulated(layer),
            "own_db": layer.own and layer.own.sqnr_db,
            "accumulated_db": layer.accumulated and layer.accumulated.sqnr_db,
            "clipped": layer.clipped,
            "range_used": layer.range_used,
        }
        for layer in ranking.layers
    ]


def _simulated(layer: RankedLayer) -> dict[str, float | None]:
    names = ("cost_db", "weights_db", "input_range_db", "output_range_db")
    return {name: getattr(layer, name) for name in names}


def as_json(ranking: Results) -> dict[str, Any]:
    output = ranking.output_db
    return {
        "model": ranking.model,
        "against": ranking.against,
        "samples": ranking.samples,
        "output_db": output if output is None or math.isfinite(output) else str(output),
        "advice": list(map(asdict, ranking.advice)),
        "notes": list(ranking.notes),
        "ranking": [
            {
                **cells.node_as_json(layer.pair.node),
                "float_node": layer.pair.real.producer,
                "paired_by": layer.pair.by,
                "own": deviation_as_json(layer.own),
                "accumulated": deviation_as_json(layer.accumulated),
                "clipped": layer.clipped,
                "range_used": layer.range_used,
                **_simulated(layer),
            }
            for layer in ranking.layers
        ],
        "unpaired": [node.index for node in ranking.unpaired],
        "unpaired_float": [node.index for node in ranking.unpaired_real],
    }


def as_page(ranking: Results, model: Model, inputs: str) -> str:
    view = model_view(headline(ranking), model)
    view.setup["inputs"] = inputs
    view.verdict = [("", _conclusion(ranking))]
    for number, advice in enumerate(ranking.advice, 1):
        view.listings.append([_advice_line(number, advice), *advice.code.splitlines()])
    view.notes += [*ranking.notes, *_notes(ranking), _LEGEND]
    view.flag([ranking.layers[0].pair.node.index], _flag(ranking))
    # Of a node's several outputs, the worst is shown.
    worst = {layer.pair.node.index: layer for layer in reversed(ranking.layers)}
    layers = [worst.get(node.index) for node in model.nodes]
    own = [layer.own if layer else None for layer in layers]
    accumulated = [layer.accumulated if layer else None for layer in layers]
    view.charts.insert(0, error_chart({"own": own, "accumulated": accumulated}))
    for title, (measure, style) in reversed((_MEASURES | _PARTS).items()):
        values = [measure(layer) if layer else None for layer in layers]
        finite = [None if value is None else max(value, -1e300) for value in values]
        view.columns.insert(0, Series(title, finite, [_spelled(value, style) for value in values]))
    if (peak := ranking.layers[0].cost_db) is not None:
        gains = [layer.cost_db if layer else None for layer in layers]
        costs = [None if each is None else max(each, 0) for each in gains]
        series = Series("cost", costs, view.columns[0].texts)
        caption = "What the output's SQNR gains with the float layer in the place of each."
        ticks = round_ticks(peak + 0.1, lambda each: f"{each:g} dB")
        view.charts.insert(0, Bars("Cost per layer", caption, [series], ticks))
    return render_page("compare", [view])
