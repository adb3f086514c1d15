"""A model at a glance: its nodes, its weights and its memory plan."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from nodestep._model import Model, Node, TensorInfo
from nodestep._reports import abbreviations, cells
from nodestep._reports.table import Column, paragraph, render_table


def title(model: Model, target: str) -> str:
    runner = f" in {model.engine}" if model.engine else ""
    return f"{model.name}{runner} on {target}"


def headline(model: Model, target: str) -> str:
    details = f"{len(model.nodes):,} nodes"
    if model.image_bytes:
        details += f", arena {model.arena_bytes:,} B, image {model.image_bytes:,} B"
        if any(node.problem for node in model.nodes):
            details += " for those that can run"
    return _labelled(title(model, target), details)


def problem_count(model: Model) -> str:
    count = sum(bool(node.problem) for node in model.nodes)
    return f"{count:,} of the model's {len(model.nodes):,} nodes cannot run here"


def problem_list(model: Model) -> str:
    """The nodes that cannot run, grouped by the reason. Empty if there are none."""
    groups: dict[str, list[Node]] = defaultdict(list)
    for node in model.nodes:
        if node.problem:
            groups[node.problem].append(node)
    lines = [f"{problem_count(model)}:"] if groups else []
    for problem, nodes in groups.items():
        named = ", ".join(f"{node.index} ({node.op})" for node in nodes)
        lines.append(paragraph(f"{'Nodes' if len(nodes) > 1 else 'Node'} {named}: {problem}"))
    return "\n".join(lines)


def tensor_line(role: str, index: int, tensor: TensorInfo, as_real: bool = False) -> str:
    scale = cells.quantization(tensor)
    details = [str(tensor), "shown as real values" if scale and as_real else scale]
    return _labelled(f"{role} {index} {tensor.name!r}", ", ".join(filter(None, details)))


def _labelled(label: str, details: str) -> str:
    """If the text is too long for one line, it breaks between the two parts."""
    line = paragraph(f"{label}: {details}")
    return f"{paragraph(label + ':')}\n  {details}" if "\n" in line else line


def node_table(model: Model) -> str:
    rows = [[*cells.identity(node), *cells.flow(model, node)] for node in model.nodes]
    return render_table([*cells.NODE_COLUMNS, *cells.FLOW_COLUMNS], rows)


def attribute_list(model: Model) -> str:
    """Nodes with the same operator and attributes share a line. Empty if no node has any."""
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for node in model.nodes:
        if node.attributes and not cells.is_placeholder(node):
            groups[node.op, cells.attributes(node)].append(str(node.index))
    lines = [f"{', '.join(nodes)} ({op}): {text}" for (op, text), nodes in groups.items()]
    return "\n".join(["Attributes, by node:", *map(paragraph, lines)]) if lines else ""


def weight_table(model: Model) -> str:
    columns = [
        Column("weight", min_width=12, keep_end=True),
        Column("type"),
        Column("shape"),
        Column("bytes", right=True),
        Column("quantization", min_width=20),
    ]
    weights = [tensor for tensor in model.tensors if tensor.kind == "weight"]
    rows = [
        [
            each.name,
            cells.type_name(each),
            cells.shape(each),
            f"{each.nbytes:,}" if each.is_known else "?",
            cells.quantization(each),
        ]
        for each in weights
    ]
    total = f"{sum(tensor.nbytes for tensor in weights if tensor.is_known):,} bytes"
    if not all(tensor.is_known for tensor in weights):
        total = f"more than {total}"
    return f"{render_table(columns, rows)}\n{len(weights):,} weights, {total}."


def plan_table(model: Model) -> str:
    columns = [
        Column("from"),
        Column("tensor", min_width=10, keep_end=True, abbreviate=abbreviations.node_names),
        Column("type"),
        Column("offset", right=True),
        Column("bytes", right=True),
        Column("live"),
        Column("quantization", min_width=20),
    ]
    rows = [
        (
            first := -1 if tensor.producer is None else tensor.producer,
            [
                cells.source(model, tensor),
                tensor.name,
                tensor.dtype.name,
                f"{tensor.arena_offset:,}",
                f"{tensor.nbytes:,}",
                f"{first}..{tensor.last_use}",
                cells.quantization(tensor),
            ],
        )
        for tensor in model.tensors
        if tensor.arena_offset is not None
    ]
    for node in model.nodes:
        if node.scratch_bytes:
            place = f"{node.scratch_offset:,}", f"{node.scratch_bytes:,}"
            live = f"{node.index}..{node.index}"
            rows.append((node.index, [str(node.index), "(scratch)", "", *place, live, ""]))
    return render_table(columns, [row for _, row in sorted(rows, key=lambda row: row[0])])


def model_as_json(model: Model) -> dict[str, Any]:
    return {
        "name": model.name,
        "format": model.format,
        "digest": model.digest,
        "arena_bytes": model.arena_bytes if model.image_bytes else None,
        "image_bytes": model.image_bytes or None,
        "notes": model.notes,
        "engine": model.engine or None,
    }


def details_as_json(model: Model) -> dict[str, Any]:
    return {
        "model": model_as_json(model),
        "inputs": [tensor.index for tensor in model.inputs],
        "outputs": [tensor.index for tensor in model.outputs],
        "nodes": [
            cells.node_as_json(node)
            | {"scratch_offset": node.scratch_offset, "scratch_bytes": node.scratch_bytes}
            | {"attributes": dict(node.attributes)}
            | {"problem": node.problem or None}
            for node in model.nodes
        ],
        "tensors": [
            cells.tensor_as_json(tensor)
            | {
                "kind": tensor.kind,
                "bytes": tensor.nbytes if tensor.is_known else None,
                "arena_offset": tensor.arena_offset,
                "producer": tensor.producer,
                "last_use": tensor.last_use,
            }
            for tensor in model.tensors
        ],
    }
