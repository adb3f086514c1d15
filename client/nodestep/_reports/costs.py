"""Time set against work, per node and per operator."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from nodestep._model import Node
from nodestep._reports import cells
from nodestep._reports.table import Column, render_table
from nodestep._timing import Clock, cost_title, format_cost, format_seconds

EMULATOR_CAVEAT = "Emulated instructions are not cycles: no wait states, pipeline or cache."


@dataclass(frozen=True)
class Cost:
    """The cost of one node, or of several together."""

    nodes: int
    seconds: float
    macs: int | None
    bytes_moved: int | None
    """None if the size of an operand is unknown."""


def _add(costs: Sequence[Cost]) -> Cost:
    macs = [each.macs for each in costs if each.macs is not None]
    moved = [each.bytes_moved for each in costs if each.bytes_moved is not None]
    return Cost(
        len(costs),
        sum(each.seconds for each in costs),
        sum(macs) if macs else None,
        sum(moved) if len(moved) == len(costs) else None,
    )


class Costs:
    def __init__(self, nodes: Sequence[Node], seconds: Sequence[float], clock: Clock) -> None:
        self.clock = clock
        self.nodes = [
            Cost(1, time, node.traits.multiply_accumulates, node.traits.bytes_moved)
            for node, time in zip(nodes, seconds, strict=True)
        ]
        self.total = _add(self.nodes)
        groups: dict[str, list[Cost]] = defaultdict(list)
        for node, cost in zip(nodes, self.nodes, strict=True):
            groups[node.op].append(cost)
        totals = [(op, _add(group)) for op, group in groups.items()]
        self.operators = dict(sorted(totals, key=lambda total: -total[1].seconds))

    def share(self, cost: Cost) -> float:
        return cost.seconds / self.total.seconds if self.total.seconds else 0.0

    def as_json(self, cost: Cost) -> dict[str, Any]:
        per_mac = cost.seconds / cost.macs if cost.macs else None
        counted = per_mac * self.clock.hz if per_mac is not None and self.clock.virtual else None
        return {
            "share": self.share(cost),
            "macs": cost.macs,
            "bytes_moved": cost.bytes_moved,
            "seconds_per_mac": per_mac,
            "instructions_per_mac": counted,
        }

    def operators_as_json(self) -> list[dict[str, Any]]:
        return [
            {"op": op, "nodes": cost.nodes, "seconds": cost.seconds, **self.as_json(cost)}
            for op, cost in self.operators.items()
        ]

    def time_cells(self, cost: Cost) -> list[str]:
        return [format_cost(cost.seconds, self.clock), f"{self.share(cost):.1%}"]

    def node_table(self, nodes: Sequence[Node], width: int | None = None) -> str:
        rows = [[*cells.identity(node)[:3], *self._cells(self.nodes[node.index])] for node in nodes]
        return render_table([*cells.NODE_COLUMNS[:3], *self._columns()], rows, width)

    def operator_table(self, width: int | None = None) -> str:
        columns = [cells.NODE_COLUMNS[2], Column("nodes", right=True), *self._columns()]
        return render_table(columns, self.operator_rows(), width)

    def operator_rows(self) -> list[list[str]]:
        totals = [*self.operators.items(), ("all", self.total)]
        return [[op, f"{cost.nodes:,}", *self._cells(cost)] for op, cost in totals]

    def titles(self) -> list[str]:
        return [cost_title(self.clock), "share", "MACs", "per MAC", "bytes"]

    def _columns(self) -> list[Column]:
        return [Column(title, right=True) for title in self.titles()]

    def _cells(self, cost: Cost) -> list[str]:
        macs, moved = ("-" if n is None else f"{n:,}" for n in (cost.macs, cost.bytes_moved))
        return [*self.time_cells(cost), macs, self.per_mac(cost), moved]

    def per_mac(self, cost: Cost) -> str:
        if not cost.macs:
            return "-"
        seconds = cost.seconds / cost.macs
        return f"{seconds * self.clock.hz:.2f}" if self.clock.virtual else format_seconds(seconds)
