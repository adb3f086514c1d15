"""A comparison as flat records, and as a notebook shows it."""

from __future__ import annotations

from typing import Any

from nodestep._compare import report
from nodestep._compare.results import NodeComparison, Results
from nodestep._reports import cells
from nodestep._reports.notebook import Table, render_cell


def comparison_as_records(results: Results) -> list[dict[str, Any]]:
    return list(map(_record, results.nodes))


def _record(each: NodeComparison) -> dict[str, Any]:
    """The figures are those of the node's worst output."""
    node, output = each.node, each.worst_output
    own, accumulated = (output.own, output.accumulated) if output else (None, None)
    return {
        "index": node.index,
        "name": node.name,
        "op": node.op,
        "kernel": node.kernel,
        "verdict": each.verdict,
        "compared": output and output.compared,
        "differing": output and output.differing,
        "wrong": output and output.wrong,
        "max_error": own and own.max,
        "own_db": own and own.sqnr_db,
        "accumulated_db": accumulated and accumulated.sqnr_db,
        "findings": "; ".join(each.findings),
    }


def comparison_as_cell(results: Results) -> str:
    outputs = [each.worst_output for each in results.nodes]
    errors = [report.relative_error(each.own) if each and each.own else None for each in outputs]
    rows = [
        [*cells.identity(each.node), report.verdict_cell(each), "" if e is None else f"{e:.3%}"]
        for each, e in zip(results.nodes, errors, strict=True)
    ]
    header = ["#", "node", "operator", "kernel", "verdict", "own error"]
    lines = [*map(report.sentence, report.conclusion(results)), *results.notes]
    lines += [f"{each.node}: {text}" for each in results.nodes for text in each.findings]
    return render_cell(report.headline(results), lines, [Table("Nodes", header, rows, 5, errors)])
