"""The differences between two versions of a model, as text, JSON and a page."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from nodestep._model import Node
from nodestep._reports import cells
from nodestep._reports.page import render_page
from nodestep._reports.page.view import Series, model_view
from nodestep._reports.summary import model_as_json
from nodestep._reports.table import Column, paragraph, render_table
from nodestep._versions.changes import Change, Differences, LayerResult, nested_tensors
from nodestep_proto.support.text import counted


def headline(found: Differences) -> str:
    return f"{found.model.name} against {found.against.name}, on {counted(found.samples, 'sample')}"


def as_text(found: Differences) -> str:
    lines = [f"Changed: the graph's {each}" for each in found.interface]
    for change in found.changes:
        lines += [_title(found, change), *(f"  {each}" for each in change.details)]
    parts = ["\n".join(map(paragraph, lines or ["No node was added, removed or changed."]))]
    if parted := [each for each in found.layers if each.differs]:
        numbers = [Column(title, right=True) for title in ("other #", "max error", "SQNR dB")]
        rows = [[*cells.identity(each.node)[:3], *_figures(each)] for each in parted]
        parts.append(render_table([*cells.NODE_COLUMNS[:3], *numbers], rows))
    return "\n\n".join([*parts, "\n".join(map(paragraph, [*_notes(found), _verdict(found)]))])


def as_json(found: Differences) -> dict[str, Any]:
    def index(node: Node | None) -> int | None:
        return node.index if node else None

    def finite(value: float | None) -> float | None:
        return value if value is not None and math.isfinite(value) else None

    return {
        "model": model_as_json(found.model),
        "against": model_as_json(found.against),
        "samples": found.samples,
        "changes": [
            {
                "kind": each.kind,
                "node": index(each.node),
                "other_node": index(each.other),
                "details": each.details,
            }
            for each in found.changes
        ],
        "interface": found.interface,
        "first_differing": index(found.first_differing),
        "differing_outputs": found.differing_outputs,
        "not_compared": list(map(index, found.uncompared)),
        "nodes": [
            {
                "node": each.node.index,
                "other_node": each.other.index,
                "differs": each.differs,
                "max_error": finite(each.deviation.max if each.deviation else None),
                "sqnr_db": finite(each.deviation.sqnr_db if each.deviation else None),
            }
            for each in found.layers
        ],
    }


def as_page(found: Differences, inputs: str) -> str:
    view = model_view(headline(found), found.model)
    view.setup["inputs"] = inputs
    view.verdict, view.tone = [("", _verdict(found))], "bad" if found.found else "good"
    view.notes += _notes(found)
    view.notes += [f"Changed: the graph's {each}" for each in found.interface]
    view.notes += [_title(found, each) for each in found.changes]
    view.findings = {
        each.node.index: [*each.details] or ["Added."] for each in found.changes if each.node
    }
    view.flag(list(view.findings), "first change")
    worst = {each.node.index: each.deviation.max for each in found.layers if each.deviation}
    errors = [worst.get(node.index) for node in found.model.nodes]
    texts = ["" if each is None else f"{each:.3g}" for each in errors]
    view.columns.insert(0, Series("max error", errors, texts))
    return render_page("compare", [view])


def _title(found: Differences, change: Change) -> str:
    if change.node:
        return f"{change.kind.capitalize()}: {cells.label(change.node)}"
    assert change.other
    return f"Removed: {cells.label(change.other)} of {found.against.name}"


def _figures(layer: LayerResult) -> list[str]:
    if layer.deviation is None:
        return [str(layer.other.index), "-", "-"]
    return [str(layer.other.index), f"{layer.deviation.max:.3g}", f"{layer.deviation.sqnr_db:.1f}"]


def _notes(found: Differences) -> Iterator[str]:
    if found.model.format != found.against.format:
        yield (
            "Between formats, attributes and the order of the weights are not compared, and an "
            "activation or a batch normalization may count as part of the layer before it."
        )
    if found.model.has_state or found.against.has_state:
        yield "Each sample starts from the first state."
    if any(each.kind == "activation" for each in nested_tensors(found.model)):
        yield "Nested nodes, as in a loop, are compared only by their weights and results."
    if found.uncompared:
        nodes = ", ".join(str(node.index) for node in found.uncompared)
        yield f"The results of these nodes have other shapes, and were not compared: {nodes}."


def _verdict(found: Differences) -> str:
    first, outputs = found.first_differing, ", ".join(map(str, found.differing_outputs))
    nodes = f"The results part at {cells.label(first)}." if first else "No paired results differ."
    return f"{nodes} Outputs that differ: {outputs or 'none'}."
