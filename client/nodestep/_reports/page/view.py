"""What a page shows. report.js reads these fields by name."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from nodestep._model import Model
from nodestep._reports import cells, summary
from nodestep._reports.arena import Block, blocks_of, live_bytes

Statement = tuple[str, str]
"""A label, such as "Next step" or none, and what follows it."""

Ticks = list[tuple[float, str]]
"""Values on an axis with their labels. The first and the last are its ends."""


@dataclass
class Series:
    """Something about each node: a value to draw or sort by, and how to spell it."""

    label: str
    values: Sequence[float | None] | None
    """None for text, which sorts as it is. Charts mark a value of None, to tell it from zero."""
    texts: Sequence[str]


@dataclass
class Bars:
    title: str
    caption: str
    series: Sequence[Series]
    """A single one is coloured by operator."""
    ticks: Ticks
    kind: str = "bars"


@dataclass
class ArenaMap:
    title: str
    caption: str
    blocks: Sequence[Block]
    ticks: Ticks
    peak: int
    peak_label: str
    kind: str = "arena"


@dataclass
class Histogram:
    title: str
    caption: str
    ends: tuple[str, str]
    counts: dict[str, Sequence[int]]
    kind: str = "histogram"


@dataclass
class HeatMap:
    title: str
    caption: str
    rows: Sequence[Sequence[int]]
    kind: str = "heatmap"


@dataclass
class View:
    """One tab: usually one model on one target."""

    title: str
    setup: dict[str, str] = field(default_factory=dict)
    """What ran where, and on which inputs. It stands under the title, and `facts` at the end."""
    verdict: list[Statement] = field(default_factory=list)
    tone: Literal["plain", "good", "unsure", "bad"] = "plain"
    figures: dict[str, str] = field(default_factory=dict)
    listings: list[list[str]] = field(default_factory=list)
    """Each is a heading, and then lines of code or values."""
    notes: list[str] = field(default_factory=list)
    charts: list[Bars | ArenaMap] = field(default_factory=list)
    nodes: list[dict[str, str]] = field(default_factory=list)
    columns: list[Series] = field(default_factory=list)
    """Of the node table, after each node's identity."""
    findings: dict[int, list[str]] = field(default_factory=dict)
    panels: dict[int, list[Histogram | HeatMap]] = field(default_factory=dict)
    """Findings and panels are shown for the selected node."""
    selected: int = 0
    flagged: list[int] = field(default_factory=list)
    flag_label: str = ""
    tables: list[dict[str, Any]] = field(default_factory=list)
    facts: dict[str, str] = field(default_factory=dict)

    def flag(self, nodes: Sequence[int], label: str) -> None:
        """Marks these nodes in every chart, and labels and selects the first."""
        if nodes:
            self.flagged, self.flag_label, self.selected = list(nodes), label, nodes[0]

    def add_target(
        self, target: str, facts: Mapping[str, str], elf: str | PathLike[str] | None = None
    ) -> None:
        if "engine" not in facts:  # An engine's target is only its name again.
            self.setup["target"] = target
        if elf:
            self.setup["firmware"] = Path(elf).name
        for name, text in facts.items():
            (self.setup if name in ("runtime", "engine", "cpu") else self.facts)[name] = text

    def add_table(
        self, title: str, header: Sequence[str], rows: Sequence[Sequence[str]], labels: int = 1
    ) -> None:
        """After the first `labels` columns come numbers."""
        self.tables.append({"title": title, "header": header, "rows": rows, "labels": labels})


def model_view(title: str, model: Model) -> View:
    """The nodes and the arena, which every report has."""
    view = View(title, notes=list(model.notes), facts={"model digest": model.digest})
    if model.engine:
        view.setup["engine"] = model.engine
    view.figures = {"nodes": f"{len(model.nodes):,}"}
    if model.image_bytes:
        view.figures |= {"arena": f"{model.arena_bytes:,} B", "image": f"{model.image_bytes:,} B"}
    for node in model.nodes:
        shape, inputs, outputs = cells.flow(model, node)
        kernel = "cannot run" if node.problem else node.kernel
        identity = {"name": node.name, "op": node.op, "kernel": kernel}
        identity["attributes"] = cells.attributes(node)
        view.nodes.append({**identity, "shape": shape, "inputs": inputs, "outputs": outputs})
    if model.image_bytes and any(live := live_bytes(model)):
        view.columns.append(counts("live bytes", live))
        view.charts.append(_arena_map(model, live))
    return view


def info_view(title: str, model: Model) -> View:
    """The model's view, which also marks the nodes that cannot run."""
    view = model_view(title, model)
    view.findings = {node.index: [node.problem] for node in model.nodes if node.problem}
    if view.findings:
        view.verdict, view.tone = [("", f"{summary.problem_count(model)}.")], "bad"
        view.flag(list(view.findings), "cannot run")
    return view


def counts(label: str, values: Sequence[float | None]) -> Series:
    return Series(label, values, ["" if each is None else f"{each:,.0f}" for each in values])


def round_ticks(top: float, spell: Callable[[float], str]) -> Ticks:
    """From zero to `top` or just above, in a few round steps."""
    if top <= 0:
        return [(0, "0"), (1, "")]
    power = 10.0 ** math.floor(math.log10(top / 4))
    step = next(power * each for each in (1, 2, 2.5, 5, 10) if power * each * 4 >= top * 0.9999)
    return [(step * i, spell(step * i)) for i in range(math.ceil(top / step) + 1)]


def _arena_map(model: Model, live: list[int]) -> ArenaMap:
    size = model.arena_bytes
    ticks = round_ticks(size, lambda offset: f"{offset:,.0f}")
    return ArenaMap(
        "Arena",
        "Tensors by address and by lifetime. The runtime's own data is not drawn.",
        blocks_of(model),
        [*(tick for tick in ticks if tick[0] < 0.88 * size), (size or 1, f"{size:,} B")],
        live.index(max(live)),
        f"peak, {max(live):,} B live",
    )
