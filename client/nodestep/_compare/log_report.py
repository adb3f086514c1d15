"""What a log's report has beyond a session's: times, and what to print next."""

from __future__ import annotations

from typing import Any

from nodestep._compare import report
from nodestep._compare.location import spell_indices
from nodestep._compare.logs import LogComparison
from nodestep._compare.page import add_comparison
from nodestep._model import Model
from nodestep._reports.page import render_page
from nodestep._reports.page.view import Series, Statement, model_view
from nodestep._reports.table import Column, render_table
from nodestep._timing import format_seconds


def _with_undecided(result: LogComparison, said: list[Statement]) -> list[Statement]:
    """Adds the first node that differs, if any does, to what the comparison concluded."""
    if not result.differing:
        return said
    node = result.differing[0]
    advice = (
        f"Print the whole output of {spell_indices('node', list(result.print_next))}, and "
        "compare again."
        if result.print_next
        else "Compare against reference, which can carry on from the firmware's tensors."
    )
    before = said if result.comparison.wrong else report.wrong_inputs(result.comparison)
    first = f"node {node.index} ({node.op}). {advice}"
    return [*before, ("First that differs, with no verdict yet", first)]


def as_text(result: LogComparison) -> str:
    comparison = result.comparison
    body = f"{report.body_as_text(comparison)}\n\n"
    if result.ticks:
        total = sum(result.ticks.values())
        columns = [Column("#", right=True), Column("operator", min_width=8)]
        columns += [Column("time", right=True), Column("share", right=True)]
        rows = [
            [str(node), comparison.nodes[node].node.op, _time(result, node), f"{ticks / total:.1%}"]
            for node, ticks in result.ticks.items()
        ]
        body += f"As the firmware timed them:\n{render_table(columns, rows)}\n\n"
    return body + report.statements_as_text(_with_undecided(result, report.conclusion(comparison)))


def as_json(result: LogComparison) -> dict[str, Any]:
    described = report.comparison_as_json(result.comparison)
    for node in described["nodes"]:
        node["ticks"] = result.ticks.get(node["index"])
    return described | {
        "first_differing": result.differing[0].index if result.differing else None,
        "print_next": result.print_next,
        "ticks_per_second": result.ticks_per_second or None,
    }


def as_page(result: LogComparison, model: Model) -> str:
    """The firmware's kernels and memory are its own, so ours are not shown."""
    view = model_view("", model)
    view.charts, view.columns, view.figures = [], [], {"nodes": view.figures["nodes"]}
    for node in view.nodes:
        node["kernel"] = "(firmware)"
    add_comparison(view, result.comparison)
    view.verdict = _with_undecided(result, view.verdict)
    if result.gaps and not result.differing and view.tone != "bad":
        view.verdict.append(("Not judged", f"In {result.gaps[0]}"))
        view.tone = "unsure"
    if result.differing and view.tone != "bad":
        view.tone = "bad"
        view.flag([node.index for node in result.differing], "first that differs")
    if result.ticks:
        nodes = range(len(model.nodes))
        texts = [_time(result, node) if node in result.ticks else "" for node in nodes]
        view.columns.append(Series("time", [result.ticks.get(node) for node in nodes], texts))
    return render_page("compare", [view])


def _time(result: LogComparison, node: int) -> str:
    ticks, rate = result.ticks[node], result.ticks_per_second
    return format_seconds(ticks / rate) if rate else f"{ticks:,.0f} ticks"
