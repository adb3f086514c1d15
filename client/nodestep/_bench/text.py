"""A benchmark for a terminal or a CI log. The verdict comes last, where it is easy to find."""

from __future__ import annotations

from collections.abc import Iterator

from nodestep._bench.results import Budgets, Change, Check, Report, Result, Samples
from nodestep._bench.side_by_side import side_by_side
from nodestep._bench.yardstick import QUIET_DRIFT
from nodestep._reports import cells, groups
from nodestep._reports.costs import EMULATOR_CAVEAT
from nodestep._reports.table import Column, paragraph, render_table
from nodestep._timing import format_cost, format_seconds
from nodestep_proto.model_files.tvm import VM_FORMAT

SUMMARY_TITLES = ("target", "model", "whole run", "spread", "outliers", "change")
_MAX_NODES_NAMED = 12


def report_as_text(report: Report, *, brief: bool) -> str:
    parts = [] if brief else [_details(result) for result in report.results]
    for title, header, rows in () if brief else side_by_side(report):
        columns = [Column(each, right=k != 1) for k, each in enumerate(header)]
        parts.append(f"{paragraph(title)}\n{render_table(columns, rows)}")
    if report.results:
        columns = [
            Column(SUMMARY_TITLES[0], min_width=12),
            Column(SUMMARY_TITLES[1], min_width=12, keep_end=True),
            *(Column(title, right=True) for title in SUMMARY_TITLES[2:]),
        ]
        rows = [summary_row(result) for result in report.results]
        parts.append(render_table(columns[: len(rows[0])], rows))
    engines = {each.job.name: each.model.engine for each in report.results if each.model.engine}
    if engines:
        parts.append("\n".join(paragraph(f"{name} is {each}.") for name, each in engines.items()))
    if findings := all_findings(report):
        parts.append("\n".join(map(paragraph, findings)))
    if verdict := conclusion(report):
        parts.append(paragraph(verdict))
    return "\n\n".join(parts)


def summary_row(result: Result) -> list[str]:
    whole, check = result.whole, result.check
    row = [
        result.job.name,
        result.model.name,
        format_cost(whole.median, result.clock) + (" instr." if result.clock.virtual else ""),
        spread(whole),
        f"{whole.outliers} of {len(whole.seconds)}" if whole.seconds[1:] else "-",
    ]
    if check:
        row.append(change(check.whole) if check.whole else "not compared")
    return row


def conclusion(report: Report) -> str:
    sentences = list(_verdicts(report))
    if report.failures:
        asked = len(report.results) + len(report.failures)
        sentences.append(f"{len(report.failures)} of {asked} benchmarks failed.")
    return " ".join(sentences)


def _verdicts(report: Report) -> Iterator[str]:
    if report.regressed:
        yield f"REGRESSION: {'; '.join(_regressions(report))}."
    if report.too_noisy:
        yield "The machine was too noisy to tell whether times grew: run again when it is quiet."
    if report.limit is not None and report.not_compared:
        yield (
            f"INCOMPLETE: {len(report.not_compared)} of the baseline's entries could not be "
            "compared. Give those models too or, if they are retired, save a new baseline."
        )
    if report.regressed or report.too_noisy:
        return
    if report.limit is not None and not report.not_compared:
        asked = len(report.results) + len(report.failures)
        compared = sum(bool(each.check and each.check.whole) for each in report.results)
        scope = f" in the {compared} of {asked} that could be compared" if compared < asked else ""
        if compared:
            yield f"No regression over {report.limit * 100:g}%{scope}."
        else:
            yield "No time could be compared with the baseline."
    if report.budgets != Budgets() and not report.failures:
        yield "Within budget."


def _regressions(report: Report) -> Iterator[str]:
    if report.limit is not None:
        checks = [each.check for each in report.results if each.check]
        if any(each.has("slower") for each in checks):
            yield f"slower than the baseline by more than {report.limit * 100:g}%"
        if any(each.larger for each in checks):
            yield f"larger than the baseline by more than {report.limit * 100:g}%"
        if any(each.changed_outputs for each in checks):
            yield "outputs differ from the baseline's"
    if any(each.over_budget for each in report.results):
        yield "over budget"


def all_findings(report: Report) -> list[str]:
    return [
        *(line for result in report.results for line in findings_of(result)),
        *(f"Not compared: the baseline's {job}" for job in report.not_compared),
    ]


def findings_of(result: Result) -> Iterator[str]:
    subject = f"{result.model.name} on {result.job.name}"
    if result.check:
        yield from _changes(result, result.check, subject)
    yield from (f"Over budget: {subject}: {each}" for each in result.over_budget)
    if result.speedup:
        yield (
            f"Too noisy: {subject}: a fixed yardstick ran {result.speedup:.0%} faster than for the "
            "baseline, and the model did not. If the machine has changed, save the baseline again."
        )
    elif result.too_noisy:
        yield (
            f"Too noisy: {subject}: it took too long, but a fixed yardstick beside it was "
            f"{result.drift:.0%} slower too"
        )
    elif result.drift > QUIET_DRIFT:
        yield (
            f"Note: {subject}: a fixed yardstick ran {result.drift:.0%} slower than it can, so "
            "these times may be too high for a baseline."
        )


def _changes(result: Result, check: Check, subject: str) -> Iterator[str]:
    yield from (f"Note: {subject}: {note}." for note in check.notes)
    yield from (f"Larger: {subject}: {each}" for each in check.larger)
    yield from (f"Changed: {subject}: {each}" for each in check.changed_outputs)

    def slower(what: str, found: Change) -> str:
        costs = (format_cost(each.median, result.clock) for each in (found.before, found.after))
        unit = " instructions" if result.clock.virtual else ""
        return f"Slower: {subject}: {what}, {' to '.join(costs)}{unit} ({_growth(found)})"

    if check.whole and check.whole.verdict == "slower":
        yield slower("the whole run", check.whole)
    worst_first = sorted(
        check.slower_nodes, key=lambda i: check.nodes[i].before.median - result.alone[i].median
    )
    for index in worst_first[:_MAX_NODES_NAMED]:
        yield slower(cells.label(result.model.nodes[index]), check.nodes[index])
    if rest := sorted(worst_first[_MAX_NODES_NAMED:]):
        yield f"Slower: {subject}: also nodes {', '.join(map(str, rest))}"


def describe_method(result: Result) -> str:
    how = "Alone: called repeatedly by itself. In sequence: within whole passes."
    if result.model.format == VM_FORMAT:
        how = "Alone: the kernel called repeatedly by itself."
        if result.alone:
            seconds = result.whole.median - sum(each.median for each in result.alone)
            amount = format_seconds(seconds) if seconds > 0 else "too small to tell from noise"
            how += f" VM overhead, the whole run less its kernels: {amount}."
    elif result.model.engine:
        how = groups.ENGINE_METHOD
    if result.clock.virtual:
        return f"{how} Costs are in instructions. {EMULATOR_CAVEAT}"
    return (
        f"{how} Medians of {result.method.repeat} repeats on the {result.clock.name} clock; "
        "spread is their interquartile range."
    )


def spread(samples: Samples) -> str:
    return "-" if samples.spread is None else f"{samples.spread:.1%}"


def change(found: Change) -> str:
    return (
        _growth(found)
        + {"slower": " !", "too noisy": " ?", "noise": " ?", "fine": "  "}[found.verdict]
    )


def in_sequence(result: Result, index: int) -> str:
    """A single call can be over before a coarse clock has moved."""
    median = result.in_sequence[index].median
    if not median and result.model.nodes[index].kernel:
        return f"<{format_seconds(1 / result.clock.hz)}"
    return format_cost(median, result.clock)


def _growth(found: Change) -> str:
    if found.growth is None:
        return "new" if found.after.median else "-"
    return f"{round(found.growth, 3) + 0:+.1%}"


def _details(result: Result) -> str:
    facts = {**result.target.facts, "threads": result.threads}
    lines = [
        paragraph(f"{result.model.name} on {result.job.name}"),
        paragraph("; ".join(f"{key}: {value}" for key, value in facts.items())),
        "",
        _node_table(result),
        *(["", groups.group_table(result.model, result.groups)] if result.groups else []),
        paragraph(describe_method(result)),
    ]
    if result.check and any(each.verdict != "fine" for each in result.check.nodes):
        lines.append("! slower than the limit allows; ? over the limit, but within the noise.")
    return "\n".join([*lines, "", result.costs.operator_table()])


def _node_table(result: Result) -> str:
    nodes, left_out = cells.working_nodes(result.model)
    alone = [result.alone[node.index] for node in nodes]
    numbers = {}
    if result.in_sequence:
        numbers["in seq."] = [in_sequence(result, node.index) for node in nodes]
    numbers["alone"] = [format_cost(each.median, result.clock) for each in alone]
    if result.method.repeat > 1:
        numbers["spread"] = [spread(each) for each in alone]
        numbers["outl."] = [str(each.outliers or "") for each in alone]
    if result.check and result.check.nodes:
        numbers["change"] = [change(result.check.nodes[node.index]) for node in nodes]
    # When all columns are shown, there is no room for the kernel.
    identity = cells.NODE_COLUMNS[: 3 if len(numbers) > 4 else 4]
    rows = [
        [*cells.identity(node)[: len(identity)], *values]
        for node, *values in zip(nodes, *numbers.values(), strict=True)
    ]
    columns = [*identity, *(Column(title, right=True) for title in numbers)]
    return render_table(columns, rows) + left_out
