"""Works out the small tensors that follow from shapes and constants alone.

Their nodes still run, as in TFLite's own runtimes, so each keeps its place and can be inspected.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from nodestep_server.model.graph import Array, Node, Tensor, TfliteTensor, value_at_load

_MAX_ELEMENTS = 64  # Ample for a shape or a list of paddings.


class NotFoldedError(Exception):
    """The tensor's value is known only when the model runs."""


def value_of(tensor: Tensor | None) -> Array:
    if tensor is None or (value := value_at_load(tensor)) is None:
        raise NotFoldedError
    return value


def integers(node: Node, index: int) -> list[int]:
    return [int(each) for each in value_of(node.inputs[index]).flat]


def strided_index(node: Node) -> tuple[Any, ...]:
    """The slice of a STRIDED_SLICE, as numpy spells it."""

    def entry(position: int, begin: int, end: int, stride: int) -> Any:
        def has(mask: str) -> bool:
            return bool(node.attrs[f"{mask}_mask"] >> position & 1)

        if has("ellipsis"):
            return Ellipsis
        if has("new_axis"):
            return np.newaxis
        if has("shrink_axis"):
            return 0 if has("begin") else begin
        return slice(None if has("begin") else begin, None if has("end") else end, stride)

    if node.attrs["offset"]:
        raise NotFoldedError
    bounds = zip(*(integers(node, index) for index in (1, 2, 3)), strict=True)
    return tuple(entry(position, *each) for position, each in enumerate(bounds))


def _slice(node: Node, x: Array, start: Array, _: Array) -> Array:
    pairs = zip(start.tolist(), node.outputs[0].shape, strict=True)
    return x[tuple(slice(first, first + size) for first, size in pairs)]


def _gather(node: Node, x: Array, indices: Array) -> Array:
    if node.attrs["batch_dims"] or (indices < 0).any():
        raise NotFoldedError
    return np.take(x, indices, node.attrs["axis"])


def _elementwise(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda _, *values: function(*values)


def _reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda _, x, axes: function(x, tuple(axes.flat))


# Each takes the node and its inputs' values. The result is given the output's shape and type.
_EVALUATORS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("CAST", "EXPAND_DIMS", "RESHAPE", "SQUEEZE"), lambda _, x, *rest: x),
    "BROADCAST_ARGS": lambda _, a, b: np.broadcast_shapes(a.tolist(), b.tolist()),
    "BROADCAST_TO": lambda node, x, _: np.broadcast_to(x, node.outputs[0].shape),
    "CONCATENATION": lambda node, *pieces: np.concatenate(pieces, node.attrs["axis"]),
    "FILL": lambda node, _, x: np.broadcast_to(x, node.outputs[0].shape),
    "GATHER": _gather,
    "PACK": lambda node, *pieces: np.stack(pieces, node.attrs["axis"]),
    "RANGE": lambda node, start, _, step: start + step * np.arange(node.outputs[0].size),
    "SLICE": _slice,
    "STRIDED_SLICE": lambda node, x, *bounds: x[strided_index(node)],
    "TRANSPOSE": _elementwise(np.transpose),
    "ADD": _elementwise(np.add),
    "SUB": _elementwise(np.subtract),
    "MUL": _elementwise(np.multiply),
    "DIV": _elementwise(np.divide),
    "FLOOR_DIV": lambda _, a, b: np.floor(np.divide(a, b, dtype=np.float64)),
    "FLOOR_MOD": _elementwise(np.mod),
    "MAXIMUM": _elementwise(np.maximum),
    "MINIMUM": _elementwise(np.minimum),
    "NEG": _elementwise(np.negative),
    "CEIL": _elementwise(np.ceil),
    "FLOOR": _elementwise(np.floor),
    "ROUND": _elementwise(np.rint),
    "EQUAL": _elementwise(np.equal),
    "NOT_EQUAL": _elementwise(np.not_equal),
    "LESS": _elementwise(np.less),
    "LESS_EQUAL": _elementwise(np.less_equal),
    "GREATER": _elementwise(np.greater),
    "GREATER_EQUAL": _elementwise(np.greater_equal),
    "SELECT": lambda _, condition, a, b: np.where(condition.T, a.T, b.T).T,
    "SELECT_V2": _elementwise(np.where),
    "REDUCE_MAX": _reduction(np.max),
    "REDUCE_MIN": _reduction(np.min),
    "REDUCE_PROD": _reduction(np.prod),
    "SUM": _reduction(np.sum),
}


def fold(node: Node) -> None:
    """Sets `folded` on the outputs that it can. A node that fails is left to fail when it runs."""
    if node.problem or node.unknown_operand or not all(map(_is_small_and_plain, node.outputs)):
        return
    try:
        with np.errstate(all="raise"):
            pairs = zip(node.outputs, _evaluate(node), strict=True)
            values = [np.asarray(value).astype(to.dtype).reshape(to.shape) for to, value in pairs]
    except (NotFoldedError, ArithmeticError, IndexError, TypeError, ValueError):
        return
    for output, value in zip(node.outputs, values, strict=True):
        if isinstance(output, TfliteTensor):
            output.folded = value


def _is_small_and_plain(tensor: Tensor) -> bool:
    return tensor.size <= _MAX_ELEMENTS and tensor.quantization is None


def _evaluate(node: Node) -> list[Any]:
    if node.op in ("SHAPE", "RANK") and (x := node.input(0)):
        return [x.shape if node.op == "SHAPE" else len(x.shape)]
    if node.attrs.get("fused_activation_function", "NONE") != "NONE" or not all(
        each and _is_small_and_plain(each) for each in node.inputs
    ):
        raise NotFoldedError
    values = list(map(value_of, node.inputs))
    if node.op == "UNPACK":
        return list(np.moveaxis(values[0], node.attrs["axis"], 0))
    if node.op not in _EVALUATORS:
        raise NotFoldedError
    return [_EVALUATORS[node.op](node, *values)]
