"""The nodes that an engine runs as one."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any

from nodestep._model import Model
from nodestep._reports.table import Column, render_table
from nodestep._timing import FusedGroup, format_seconds, timing_as_json

TITLES = ("fused nodes", "operators", "run as", "time")
ENGINE_METHOD = (
    "The whole run is the engine's as it ships. Each node and each fused group ran as a model of "
    "its own, so its time includes a call of the engine. A fused node ships only in its group."
)


def group_rows(model: Model, groups: Sequence[FusedGroup]) -> list[list[str]]:
    return [
        [
            spell_nodes(group.nodes),
            _operators(model, group),
            group.kernel,
            format_seconds(group.timing.median),
        ]
        for group in groups
    ]


def group_table(model: Model, groups: Sequence[FusedGroup], width: int | None = None) -> str:
    columns = [
        Column(TITLES[0], min_width=11),
        Column(TITLES[1], min_width=12),
        Column(TITLES[2]),
        Column(TITLES[3], right=True),
    ]
    return render_table(columns, group_rows(model, groups), width)


def groups_as_json(groups: Sequence[FusedGroup]) -> list[dict[str, Any]]:
    return [
        {"nodes": list(group.nodes), "kernel": group.kernel, **timing_as_json(group.timing)}
        for group in groups
    ]


def spell_nodes(nodes: Sequence[int]) -> str:
    """Such as "2,5..8". A spreadsheet would take "5-8" for a date."""
    runs = (
        [node for _, node in run]
        for _, run in itertools.groupby(enumerate(nodes), lambda pair: pair[1] - pair[0])
    )
    return ",".join(f"{run[0]}..{run[-1]}" if run[1:] else str(run[0]) for run in runs)


def _operators(model: Model, group: FusedGroup) -> str:
    counts = Counter(model.nodes[index].op for index in group.nodes)
    return " + ".join(op if count == 1 else f"{count} {op}" for op, count in counts.items())
