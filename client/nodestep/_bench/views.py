"""A benchmark as a page and as a trace."""

from __future__ import annotations

from nodestep._bench import text
from nodestep._bench.results import Report, Result
from nodestep._bench.side_by_side import side_by_side
from nodestep._reports.chrome_trace import Process, render_trace
from nodestep._reports.page import render_page
from nodestep._reports.page.timing import add_costs, add_groups, time_chart
from nodestep._reports.page.view import Series, View, model_view
from nodestep._reports.summary import title
from nodestep._timing import format_cost


def report_as_trace(report: Report) -> str:
    return render_trace(
        [
            Process(_title(result), result.model, result.clock, _tracks(result))
            for result in report.results
        ]
    )


def _tracks(result: Result) -> dict[str, list[float]]:
    tracks = {"in sequence, medians": result.in_sequence, "each node alone, medians": result.alone}
    return {name: [each.median for each in times] for name, times in tracks.items() if times}


def report_as_page(report: Report, inputs: str) -> str:
    views = [_view(result, report.has_regressed(result)) for result in report.results]
    if len(views) > 1 or report.failures or report.not_compared:
        summary = View("Summary")
        rows = [text.summary_row(result) for result in report.results]
        summary.add_table("Whole runs", text.SUMMARY_TITLES[: len(rows[0])], rows, labels=2)
        for table in side_by_side(report):
            summary.add_table(*table, labels=2)
        summary.notes += [f"Failed: {each.job}: {each.message}" for each in report.failures]
        summary.notes += text.all_findings(report)
        views.insert(0, summary)
    for view in views:
        view.setup["inputs"] = inputs
    if conclusion := text.conclusion(report):
        views[0].verdict = [("", conclusion)]
    views[0].tone = "good" if report.passed else "bad"
    return render_page("bench", views)


def _title(result: Result) -> str:
    return title(result.model, result.job.name)


def _view(result: Result, has_regressed: bool) -> View:
    clock, check = result.clock, result.check
    view = model_view(_title(result), result.model)
    view.add_target(result.target.name, result.target.facts)
    view.facts |= {"threads": str(result.threads), "clock": str(clock)}
    view.notes += text.findings_of(result)
    add_costs(view, result.costs, result.whole.median, "alone")
    view.figures["spread of the whole run"] = text.spread(result.whole)

    def series(label: str, seconds: list[float]) -> Series:
        return Series(label, seconds, [format_cost(each, clock) for each in seconds])

    add_groups(view, result.model, result.groups)
    sequenced = []
    if result.in_sequence:
        texts = [text.in_sequence(result, node.index) for node in result.model.nodes]
        sequenced = [Series("in sequence", [each.median for each in result.in_sequence], texts)]
    spreads = [each.spread for each in result.alone]
    view.columns[1:1] = [Series("spread", spreads, [*map(text.spread, result.alone)]), *sequenced]
    bars = [series("alone", [each.median for each in result.alone]), *sequenced]
    if check and check.nodes:
        bars.append(series("baseline, alone", [each.before.median for each in check.nodes]))
        growths = [each.growth for each in check.nodes]
        view.columns.insert(1, Series("change", growths, [*map(text.change, check.nodes)]))
        view.flag(check.slower_nodes, "slower")
    view.tone = "bad" if has_regressed else "plain"
    view.charts.insert(0, time_chart(bars, clock, text.describe_method(result)))
    return view
