"""NonMaxSuppression's output has a row for every box that it could select.

The spare rows hold -1. Nodes that work row by row hand them on, as -1 or NaN. If any other node
depends on them, a run that leaves a row spare fails.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from nodestep_server.model.graph import Node, Tensor
from nodestep_server.model.importers.onnx.resolving import Resolver
from nodestep_server.model.importers.onnx.tensors import constant

_RowAxes = Mapping[Tensor | None, int]
"""For each tensor that has spare rows, the axis along which its rows lie."""
_Rule = Callable[[Node, _RowAxes], int | None]
"""The axis of the rows in a node's outputs. None if it mixes rows, or counts them."""


def mark_spare_rows(nodes: list[Node], outputs: list[Tensor], resolver: Resolver) -> list[str]:
    """Sets the attributes `padded` and `marks_spare_rows`. Returns notes."""
    notes = []
    for index, node in enumerate(nodes):
        if node.op != "NonMaxSuppression" or "opset" not in node.attrs or not node.outputs[0].size:
            continue
        (rows,) = node.outputs
        axes, obstacle = _follow(rows, nodes, outputs)
        note = f"node {index} (NonMaxSuppression) gives {rows.shape[0]:,} rows; "
        node.attrs["padded"] = obstacle is None
        if obstacle is not None:
            label = f"node {obstacle} ({nodes[obstacle].op})"
            notes.append(f"{note}{label} would take spare ones for boxes, so a run must fill them")
            continue
        for each in nodes:
            if (
                each is not node
                and not axes.keys().isdisjoint(each.outputs)
                and _loses_marks(each, axes)
            ):
                _mark_again(each, axes[each.outputs[0]], rows, resolver)
        floats = any(tensor and tensor.dtype.kind == "f" for tensor in axes)
        notes.append(f"{note}spare ones hold -1{', and NaN in later floats' if floats else ''}")
    return notes


def _follow(rows: Tensor, nodes: list[Node], outputs: list[Tensor]) -> tuple[_RowAxes, int | None]:
    """Also gives the first node that cannot hand spare rows on."""
    axes: dict[Tensor | None, int] = {rows: 0}
    # Shapes that count the spare rows too. Exporters use them to reshape what they have gathered.
    shapes: set[Tensor | None] = set()
    for index, node in enumerate(nodes):
        has_rows = any(tensor in axes for tensor in node.inputs)
        has_shape = not shapes.isdisjoint(node.inputs)
        if (has_rows and node.op == "Shape") or (has_shape and _builds_shape(node, shapes)):
            shapes.update(node.outputs)
            if not shapes.isdisjoint(outputs):
                return axes, index
            continue
        if has_shape and not (node.op == "Reshape" and _is_plainly_by_row(node, axes)):
            return axes, index
        if not has_rows:
            continue
        is_plain = "opset" in node.attrs and "marks_spare_rows" not in node.attrs
        rule = _RULES.get(node.op) if is_plain and all(map(_can_be_marked, node.outputs)) else None
        if rule is None or (axis := rule(node, axes)) is None:
            return axes, index
        axes.update(dict.fromkeys(node.outputs, axis))
    return axes, None


def _builds_shape(node: Node, shapes: set[Tensor | None]) -> bool:
    is_folded = all(each.is_constant for each in node.outputs)
    only_moves = node.op in ("Cast", "Gather", "Identity", "Slice", "Squeeze", "Unsqueeze")
    return is_folded and (
        node.op == "Concat" or (only_moves and shapes.isdisjoint(node.inputs[1:]))
    )


def _is_plainly_by_row(reshape: Node, axes: _RowAxes) -> bool:
    """Whether only one axis of the output can be the one that the count of rows has sized."""
    axis = axes.get(reshape.input(0))
    after = reshape.outputs[0].known_shape or ()
    return axis is not None and after.count(_shape(reshape, 0)[axis]) == 1


def _can_be_marked(tensor: Tensor) -> bool:
    return tensor.size > 0 and (tensor.dtype.kind == "f" or tensor.dtype in (np.int32, np.int64))


def _loses_marks(node: Node, axes: _RowAxes) -> bool:
    x = node.input(0)
    if x is None or x not in axes:
        return True
    if node.op == "Cast":
        return x.dtype.kind != node.outputs[0].dtype.kind
    return _RULES[node.op] in (_element_by_element, _reduced) and node.op != "Identity"


def _mark_again(node: Node, axis: int, rows: Tensor, resolver: Resolver) -> None:
    """The node also reads the selected rows, and overwrites its results in the spare ones."""
    (y,), body = node.outputs, list[Node]()
    unmarked = replace(y, name=f"{y.name}/{node.op}")
    body.append(Node(node.name, node.op, node.inputs, [unmarked], dict(node.attrs)))
    apply, shape = resolver.nester(y.name, body), [y.shape[axis], *[1] * len(y.shape[axis + 1 :])]

    def setting(name: str, value: object, dtype: np.dtype[np.generic] = rows.dtype) -> Tensor:
        return constant(f"{y.name}/{name}", np.array(value, dtype))

    batches = apply("Slice", rows, setting("starts", [0, 0]), setting("ends", [shape[0], 1]))
    is_spare = apply("Less", apply("Reshape", batches, setting("shape", shape)), setting("zero", 0))
    mark = setting("mark", np.nan if y.dtype.kind == "f" else -1, y.dtype)
    apply("Where", is_spare, mark, unmarked)
    body[-1].outputs = [y]
    node.inputs = [*node.inputs, rows]
    node.attrs["marks_spare_rows"] = True
    resolver.bodies[node] = [body]


def _shape(node: Node, index: int) -> tuple[int, ...]:
    tensor = node.input(index)
    return tensor.shape if tensor else ()


def _only_in(node: Node, index: int, axes: _RowAxes) -> int | None:
    """The axis of the rows in that input, unless another input has spare rows too."""
    others = [each for k, each in enumerate(node.inputs) if k != index]
    return None if any(each in axes for each in others) else axes[node.inputs[index]]


def _integers(node: Node, name: str, index: int) -> list[int] | None:
    """A setting, which is an attribute or a constant input according to the opset."""
    if name in node.attrs:
        return list(np.ravel(node.attrs[name]))
    tensor = node.input(index)
    return None if tensor is None or tensor.data is None else list(tensor.data.ravel())


def _element_by_element(node: Node, axes: _RowAxes) -> int | None:
    """An operand without spare rows must be the same for every row."""
    operands, shape = list(filter(None, node.inputs)), node.outputs[0].shape
    place, *others = {axes[each] - len(each.shape) for each in operands if each in axes}
    for each in operands:
        length = each.shape[place] if len(each.shape) >= -place else 1
        if others or length != (shape[place] if each in axes else 1):
            return None
    return place + len(shape)


def _reshaped(node: Node, axes: _RowAxes) -> int | None:
    if (axis := _only_in(node, 0, axes)) is None:
        return None
    before, after = _shape(node, 0), node.outputs[0].shape
    wanted = math.prod(before[:axis]), before[axis]
    return next((k for k, size in enumerate(after) if (math.prod(after[:k]), size) == wanted), None)


def _transposed(node: Node, axes: _RowAxes) -> int | None:
    order = list(node.attrs.get("perm", reversed(range(len(_shape(node, 0))))))
    return next((k for k, axis in enumerate(order) if axis == axes[node.inputs[0]]), None)


def _joined_or_split(node: Node, axes: _RowAxes) -> int | None:
    pieces = node.inputs if node.op == "Concat" else node.inputs[:1]
    axis, *others = {axes.get(each) for each in pieces}
    return None if others or axis == node.attrs["axis"] % len(_shape(node, 0)) else axis


def _sliced(node: Node, axes: _RowAxes) -> int | None:
    """Of the rows it may keep the first few. The last few would count from the spare ones."""
    axis, rank = _only_in(node, 0, axes), len(_shape(node, 0))
    starts, ends = _integers(node, "starts", 1) or [], _integers(node, "ends", 2) or []
    named = _integers(node, "axes", 3) or range(len(starts))
    steps = _integers(node, "steps", 4) or [1] * len(starts)
    for each, start, end, step in zip(named, starts, ends, steps, strict=False):
        if each % rank == axis and (start != 0 or end < 0 or step != 1):
            return None
    return axis


def _gathered(node: Node, axes: _RowAxes) -> int | None:
    along: int = node.attrs["axis"] % len(_shape(node, 0))
    if (axis := _only_in(node, 1, axes)) is not None:
        return along + axis
    if (axis := _only_in(node, 0, axes)) is None or axis == along:
        return None
    return axis if axis < along else axis + len(_shape(node, 1)) - 1


def _gathered_by_element(node: Node, axes: _RowAxes) -> int | None:
    axis = _only_in(node, 1, axes)
    return axis if axis == node.attrs["axis"] % len(_shape(node, 0)) else None


def _gathered_by_tuple(node: Node, axes: _RowAxes) -> int | None:
    axis = _only_in(node, 1, axes)
    return (
        axis if axis in range(node.attrs.get("batch_dims", 0), len(_shape(node, 1)) - 1) else None
    )


def _reduced(node: Node, axes: _RowAxes) -> int | None:
    axis, rank = _only_in(node, 0, axes), len(_shape(node, 0))
    named = _integers(node, "axis" if node.op.startswith("Arg") else "axes", 1) or range(rank)
    reduced = {each % rank for each in named}
    if axis is None or axis in reduced:
        return None
    return axis if node.attrs["keepdims"] else axis - len([k for k in reduced if k < axis])


_RULES: dict[str, _Rule] = {
    op: rule
    for ops, rule in {
        "Abs Add Cast Ceil Clip Div Exp Floor Identity Log Max Min Mod Mul": _element_by_element,
        "Neg Pow Relu Round Sigmoid Sqrt Sub": _element_by_element,
        "Flatten Reshape Squeeze Unsqueeze": _reshaped,
        "Transpose": _transposed,
        "Concat Split": _joined_or_split,
        "Slice": _sliced,
        "Gather": _gathered,
        "GatherElements": _gathered_by_element,
        "GatherND": _gathered_by_tuple,
        "ArgMax ArgMin ReduceMax ReduceMean ReduceMin ReduceSum": _reduced,
    }.items()
    for op in ops.split()
}
