"""One model's nodes under each configuration of a target, a column for each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from nodestep._bench.results import Report, Result
from nodestep._reports import cells
from nodestep._timing import format_cost

Table = tuple[str, list[str], list[list[str]]]
"""A title, a header and rows. The first two columns name the node."""


def side_by_side(report: Report) -> Iterator[Table]:
    alike: dict[object, list[Result]] = defaultdict(list)
    for each in report.results:
        graph = tuple(node.op for node in each.model.nodes)
        alike[each.job.url, each.model.digest, each.clock, graph].append(each)
    for results in alike.values():
        if len(results) > 1 and not all(each.model.engine for each in results[1:]):
            yield _table(results)


def _table(results: list[Result]) -> Table:
    first = results[0]

    def costs(seconds: list[float]) -> list[str]:
        return [format_cost(each, first.clock) for each in seconds]

    rows = [
        [str(node.index), node.op, *costs([each.alone[node.index].median for each in results])]
        for node in cells.working_nodes(first.model)[0]
    ]
    wholes = [each.whole.median for each in results]
    rows.append(["", "whole run", *costs(wholes)])
    if wholes[0]:
        rows.append(["", "over the first", *(f"{each / wholes[0]:.2f}x" for each in wholes)])
    unit = "instructions" if first.clock.virtual else "time"
    title = f"{first.model.name} side by side: the {unit} of each node alone"
    return title, ["#", "operator", *(each.job.name for each in results)], rows
