"""The parts of a page that show time."""

from __future__ import annotations

from collections.abc import Sequence

from nodestep._model import Model
from nodestep._reports import groups
from nodestep._reports.costs import Costs
from nodestep._reports.page.view import Bars, Series, View, counts, round_ticks
from nodestep._timing import Clock, FusedGroup, cost_title, format_cost


def add_costs(view: View, costs: Costs, whole_seconds: float, label: str) -> Series:
    """Adds columns and totals, and returns the column of times."""
    clock, nodes = costs.clock, costs.nodes
    title = "instructions" if clock.virtual else "whole run"
    view.figures = {title: format_cost(whole_seconds, clock), **view.figures}
    if costs.total.macs:
        view.figures["multiply-accumulates"] = f"{costs.total.macs:,}"

    seconds = [each.seconds for each in nodes]
    times = Series(label, seconds, [format_cost(each, clock) for each in seconds])
    per_mac = [each.seconds / each.macs if each.macs else None for each in nodes]
    view.columns[:0] = [
        times,
        Series("share", seconds, [f"{costs.share(each):.1%}" for each in nodes]),
        counts("MACs", [each.macs for each in nodes]),
        Series("per MAC", per_mac, [costs.per_mac(each) if each.macs else "" for each in nodes]),
        counts("bytes moved", [each.bytes_moved for each in nodes]),
    ]
    view.add_table("Operators", ["operator", "nodes", *costs.titles()], costs.operator_rows())
    if seconds and not view.flagged:
        view.selected = seconds.index(max(seconds))
    return times


def add_groups(view: View, model: Model, fused: Sequence[FusedGroup]) -> None:
    if fused:
        view.add_table("Fused groups", groups.TITLES, groups.group_rows(model, fused), labels=3)


def time_chart(series: Sequence[Series], clock: Clock, method: str) -> Bars:
    top = max((value or 0 for each in series for value in each.values or ()), default=0)
    unit = clock.hz if clock.virtual else 1
    ticks = round_ticks(top * unit, lambda value: format_cost(value / unit, clock))
    title = f"{cost_title(clock).capitalize()} per node"
    return Bars(title, method, series, [(value / unit, text) for value, text in ticks])
