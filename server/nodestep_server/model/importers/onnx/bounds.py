"""NonMaxSuppression's output has a row for every box that it could select."""

from __future__ import annotations

from collections import defaultdict

from nodestep_server.model.graph import Node, Tensor


def mark_padded(nodes: list[Node]) -> list[str]:
    """Sets the attribute `padded` where spare rows of -1 can mislead no node. Returns notes."""
    readers: dict[Tensor | None, list[Node]] = defaultdict(list)
    for node in nodes:
        for tensor in node.inputs:
            readers[tensor].append(node)
    notes = []
    for index, node in enumerate(nodes):
        if node.op == "NonMaxSuppression" and "opset" in node.attrs and node.outputs[0].size:
            padded = node.attrs["padded"] = _stays_visible(node.outputs[0], readers)
            rest = "spare ones hold -1" if padded else "a run that does not fill them fails"
            rows = node.outputs[0].shape[0]
            notes.append(f"node {index} (NonMaxSuppression) gives {rows:,} rows; {rest}")
    return notes


def _stays_visible(rows: Tensor, readers: dict[Tensor | None, list[Node]]) -> bool:
    waiting = [rows]
    while waiting:
        tensor = waiting.pop()
        for node in readers[tensor]:
            if node.unknown_operand or tensor in node.inputs[1:] or not _keeps_rows(node):
                return False
            waiting += node.outputs
    return True


def _keeps_rows(node: Node) -> bool:
    """Whether each row of its output is a part of one row of its input."""
    x, y = node.input(0), node.outputs[0]
    if x is None or x.shape[:1] != y.shape[:1] or y.dtype.kind not in "if":
        return False
    if node.op == "Gather":
        return bool(node.attrs["axis"] == 1)
    return node.op in ("Cast", "Identity", "Reshape", "Slice", "Squeeze", "Unsqueeze")
