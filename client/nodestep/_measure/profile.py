"""Where the time goes."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from nodestep._measure.collectors import check_collectors, collect
from nodestep._model import Model, Node
from nodestep._reports import cells, costs, groups
from nodestep._reports.notebook import Table, render_cell
from nodestep._reports.spreadsheet import render_csv
from nodestep._reports.table import Column, paragraph, render_table
from nodestep._rpc.remote_session import RemoteSession
from nodestep._target import TargetInfo
from nodestep._timing import (
    FusedGroup,
    Timing,
    TimingOptions,
    clock_as_json,
    format_cost,
    timing_as_json,
)
from nodestep_proto.model_files.tvm import VM_FORMAT

_FORMAT_VERSION = 1
_WHOLE_RUN_REPEATS = 3
_CSV_KEYS = (
    *("index", "name", "op", "kernel", "median_seconds", "instructions", "share"),
    *("macs", "bytes_moved", "seconds_per_mac", "instructions_per_mac"),
)


def take_profile(
    session: RemoteSession, collectors: Sequence[str] | None, options: TimingOptions
) -> Profile:
    """Leaves the session as it was."""
    names = check_collectors(session.target, collectors)

    def measure() -> Profile:
        timings = session.run_individual(options)
        counts = {name: collect(session, name, timings) for name in names}
        fused = session.time_groups(options) if session.model.engine else []
        whole = session.benchmark(replace(options, repeat=min(options.repeat, _WHOLE_RUN_REPEATS)))
        return Profile(session.model, session.target, timings, whole, counts, fused)

    return session.lend(measure)


class Profile:
    """Each node timed on its own, and the whole graph. Times shown are medians of the repeats."""

    def __init__(
        self,
        model: Model,
        target: TargetInfo,
        timings: Sequence[Timing],
        whole: Timing,
        counts: Mapping[str, tuple[float, ...]],
        fused: Sequence[FusedGroup] = (),
    ) -> None:
        self.model, self.target = model, target
        self.nodes: tuple[Node, ...] = model.nodes
        self.timings: tuple[Timing, ...] = tuple(timings)
        """One per node."""
        self.whole: Timing = whole
        self.counts: Mapping[str, tuple[float, ...]] = counts
        """For each collector besides time, one value per node."""
        self.groups: tuple[FusedGroup, ...] = tuple(fused)
        """The nodes that an engine runs as one."""
        self.costs = costs.Costs(model.nodes, [each.median for each in timings], whole.clock)
        self.macs: tuple[int | None, ...] = tuple(each.macs for each in self.costs.nodes)
        """Multiply-accumulates per node, or None for an operator that is not made of them."""
        self.bytes_moved: tuple[int | None, ...] = tuple(n.bytes_moved for n in self.costs.nodes)
        """Per node: each of its inputs, weights and outputs, once. None if a size is unknown."""
        self.vm_overhead_seconds: float | None = None
        """In TVM's virtual machine: the whole run less its kernels. Noise can make it negative."""
        if model.format == VM_FORMAT:
            self.vm_overhead_seconds = whole.median - self.costs.total.seconds

    def __str__(self) -> str:
        return self.table()

    def table(self, *, sort: bool = False, costs: bool = False, width: int | None = None) -> str:
        """Times per node and per operator, fitted to `width`, by default the terminal's.

        `sort` puts the slowest nodes first, and `costs` adds each node's work.
        """
        nodes, left_out = cells.working_nodes(self.model)
        if sort:
            nodes.sort(key=lambda node: -self.timings[node.index].median)
        parts = [self._time_table(nodes, width) + left_out]
        if self.groups:
            parts.append(groups.group_table(self.model, self.groups, width))
        if self.counts:
            parts.append(self._count_table(nodes, width))
        if costs:
            parts.append(self.costs.node_table(nodes, width))
        parts.append(self.costs.operator_table(width))
        parts.append(
            "\n".join(
                paragraph(line, width) for line in (self.describe_totals(), self.describe_method())
            )
        )
        return "\n\n".join(parts)

    def csv(self) -> str:
        """One row per node."""
        header = [*_CSV_KEYS, "shape", "inputs", "outputs"]
        header += [f"count:{name}" for name in self.counts]
        header += ["engine", "fused_nodes", "fused_seconds"] if self.model.engine else []
        return render_csv(
            header,
            [
                [
                    *(row[key] for key in _CSV_KEYS),
                    *cells.flow(self.model, node),
                    *row["counts"].values(),
                    *self._engine_cells(node),
                ]
                for node, row in zip(self.nodes, map(self._row, self.nodes), strict=True)
            ],
        )

    def records(self) -> list[dict[str, Any]]:
        """One for each node, as `pandas.DataFrame` takes them."""
        return [
            {key: row[key] for key in _CSV_KEYS}
            | {f"count:{name}": count for name, count in row["counts"].items()}
            for row in map(self._row, self.nodes)
        ]

    def _repr_html_(self) -> str:
        nodes, _ = cells.working_nodes(self.model)
        header = ["#", "node", "operator", "kernel"]
        header += ["instructions" if self.whole.clock.virtual else "time", "share"]
        rows = [
            [*cells.identity(node), *self.costs.time_cells(self.costs.nodes[node.index])]
            for node in nodes
        ]
        table = Table("Nodes", header, rows, 4, [self.timings[each.index].median for each in nodes])
        title = f"{self.model.name} on {self.target.name}"
        return render_cell(title, [self.describe_totals(), self.describe_method()], [table])

    def json(self) -> str:
        return json.dumps(self.as_json(), indent=2)

    def as_json(self) -> dict[str, Any]:
        overhead = self.vm_overhead_seconds
        return {
            "format_version": _FORMAT_VERSION,
            "target": {"name": self.target.name, "facts": dict(self.target.facts)},
            "clock": clock_as_json(self.whole.clock),
            "nodes": [self._row(node) for node in self.nodes],
            "groups": groups.groups_as_json(self.groups),
            "operators": self.costs.operators_as_json(),
            "sum_of_nodes_seconds": self.costs.total.seconds,
            "whole": timing_as_json(self.whole),
            **({} if overhead is None else {"vm_overhead_seconds": overhead}),
        }

    def _row(self, node: Node) -> dict[str, Any]:
        return {
            **cells.node_as_json(node),
            **timing_as_json(self.timings[node.index]),
            **self.costs.as_json(self.costs.nodes[node.index]),
            "counts": {name: values[node.index] for name, values in self.counts.items()},
        }

    def _engine_cells(self, node: Node) -> list[Any]:
        engine = self.model.engine
        for group in self.groups:
            if node.index in group.nodes:
                return [engine, groups.spell_nodes(group.nodes), group.timing.median]
        return [engine, None, None] if engine else []

    def _time_table(self, nodes: Sequence[Node], width: int | None) -> str:
        clock = self.whole.clock
        columns = [
            *cells.NODE_COLUMNS,
            Column("instr." if clock.virtual else "time", right=True),
            Column("share", right=True),
            *cells.FLOW_COLUMNS,
        ]
        rows = [
            [
                *cells.identity(node),
                *self.costs.time_cells(self.costs.nodes[node.index]),
                *cells.flow(self.model, node),
            ]
            for node in nodes
        ]
        return render_table(columns, rows, width)

    def _count_table(self, nodes: Sequence[Node], width: int | None) -> str:
        titles = ["stack bytes" if name == "stack" else name for name in self.counts]
        columns = [*cells.NODE_COLUMNS[:3], *(Column(title, right=True) for title in titles)]
        rows = [
            [
                *cells.identity(node)[:3],
                *(f"{values[node.index]:,.0f}" for values in self.counts.values()),
            ]
            for node in nodes
        ]
        return render_table(columns, rows, width)

    def describe_totals(self) -> str:
        clock = self.whole.clock
        unit = " instructions" if clock.virtual else ""
        overhead = ""
        if (seconds := self.vm_overhead_seconds) is not None:
            amount = format_cost(seconds, clock) if seconds > 0 else "too small to tell from noise"
            overhead = f"; VM overhead {amount}"
        return (
            f"Sum of nodes {format_cost(self.costs.total.seconds, clock)}{unit}; "
            f"measured whole run {format_cost(self.whole.median, clock)}{unit}{overhead}."
        )

    def describe_method(self) -> str:
        if self.whole.clock.virtual:
            return costs.EMULATOR_CAVEAT
        method = (
            f"Medians on the target's {self.whole.clock.name} clock; "
            f"each node timed alone, {len(self.timings[0].results)} times."
        )
        if self.vm_overhead_seconds is not None:
            return (
                f"{method} Engine: {self.model.engine}. The overhead is the whole run less its "
                "kernels: bytecode, shape checks, allocation and colder caches."
            )
        if self.model.engine:
            return f"{method} Engine: {self.model.engine}. {groups.ENGINE_METHOD}"
        return method
