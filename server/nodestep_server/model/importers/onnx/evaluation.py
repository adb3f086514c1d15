"""Computes one node on constants, to the same values as its kernel would give.

onnx's evaluator does most. The functions here stand in where it departs from the specification.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from typing import cast

import numpy as np
import onnx
from onnx import helper

from nodestep_server.model.graph import Array, Node, Tensor
from nodestep_server.model.importers.onnx.inference import LoneNode

_RESHAPING = ("Dropout", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")


def evaluate(node: Node, lone: LoneNode) -> Sequence[Array]:
    feeds = {name: _value_or_shape(each) for name, each in lone.inputs.items()}
    operands = [feeds.get(name) for name in lone.proto.input]
    output = node.outputs[0]
    if node.op in _RESHAPING:
        return [feeds["input 0"].reshape(output.shape)]
    if node.op in _OUR_OWN:
        return [_OUR_OWN[node.op](node, *operands)]
    if node.op in ("Div", "Mod") and output.dtype.kind != "f" and not feeds["input 1"].all():
        raise ZeroDivisionError("division by zero")  # numpy would give 0.
    if node.op.startswith("Reduce"):
        return [_reduce(lone, feeds).astype(output.dtype)]  # The evaluator lets numpy widen it.
    return _run_evaluator(lone.proto, lone.opset, feeds)


def _run_evaluator(proto: onnx.NodeProto, opset: int, feeds: dict[str, Array]) -> list[Array]:
    from onnx.reference import ReferenceEvaluator

    return cast(list[Array], ReferenceEvaluator(proto, opsets={"": opset}).run(None, feeds))


def _reduce(lone: LoneNode, feeds: dict[str, Array]) -> Array:
    proto, op = copy(lone.proto), lone.proto.op_type
    if op in ("ReduceL2", "ReduceMean"):
        # The result fits an integer type even where the sum on the way to it does not.
        feeds = feeds | {"input 0": feeds["input 0"].astype(np.float64)}
    if op == "ReduceL2":
        proto.op_type = "ReduceSumSquare"  # The evaluator's own root can fall just short.
    (value,) = _run_evaluator(proto, lone.opset, feeds)
    return np.asarray(np.sqrt(value) if op == "ReduceL2" else value)


def _value_or_shape(tensor: Tensor) -> Array:
    if tensor.data is None:
        return np.broadcast_to(np.zeros((), tensor.dtype), tensor.shape)
    return tensor.data


def _cast(node: Node, x: Array, _like: Array | None = None) -> Array:
    """A float that does not fit is undefined in ONNX, and numpy's result depends on the host."""
    dtype = node.outputs[0].dtype
    if x.dtype.kind != "f" or dtype.kind not in "iu" or dtype == np.uint64:
        return x.astype(dtype)
    # As in the kernel, a NaN gives 0, and the rest saturates.
    wide, ends = np.nan_to_num(x.astype(np.float64)), np.iinfo(dtype)
    too_large = wide >= ends.max
    whole = np.where(too_large, 0, np.maximum(wide, ends.min)).astype(dtype)
    return np.where(too_large, dtype.type(ends.max), whole)


def _clip(node: Node, x: Array, low: Array | None = None, high: Array | None = None) -> Array:
    """A bound that is left out is the end of the type, so that an infinity becomes finite."""
    ends = np.finfo(x.dtype) if x.dtype.kind == "f" else np.iinfo(x.dtype)
    least = np.array(node.attrs.get("min", ends.min) if low is None else low, x.dtype)
    most = np.array(node.attrs.get("max", ends.max) if high is None else high, x.dtype)
    return np.asarray(np.minimum(np.maximum(x, least.reshape(())), most.reshape(())))


def _constant_of_shape(node: Node, _shape: Array) -> Array:
    """As a view, which takes no memory until the image is written."""
    value = node.attrs.get("value", np.zeros(1, np.float32))
    return np.broadcast_to(value.reshape(()), node.outputs[0].shape)


def _power(_node: Node, x: Array, exponent: Array) -> Array:
    # For a half numpy takes a square root, which differs from C's pow at -inf and at -0.
    base = np.where((exponent == 0.5) & (np.isinf(x) | (x == 0)), np.abs(x), x)
    return np.asarray(np.power(base, exponent)).astype(x.dtype)


def _quantize(node: Node, x: Array, scale: Array, zero_point: Array | None = None) -> Array:
    """Saturates while the value is still a float. The evaluator first wraps it into 32 bits."""

    def spread(values: Array) -> Array:
        if values.size == 1:
            return values.reshape(())
        axis = range(x.ndim)[node.attrs.get("axis", 1)]
        if block := node.attrs.get("block_size"):
            return np.asarray(np.take(values, np.arange(x.shape[axis]) // block, axis))
        return values.reshape(x.shape[axis], *[1] * (x.ndim - axis - 1))

    given, dtype = node.attrs.get("precision"), node.outputs[0].dtype
    precision = helper.tensor_dtype_to_np_dtype(given) if given else scale.dtype
    steps = np.rint(x.astype(precision) / spread(scale).astype(precision)).astype(np.float64)
    if zero_point is not None:
        steps = steps + spread(zero_point)
    # As in the kernel, a NaN gives the least value.
    ends = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max])
    least, most = ends >> 4 if "four_bit" in node.attrs else ends
    return np.asarray(np.fmin(np.fmax(steps, least), most), dtype)


def _slice(
    _node: Node,
    x: Array,
    starts: Array,
    ends: Array,
    axes: Array | None = None,
    steps: Array | None = None,
) -> Array:
    taken = [slice(None)] * x.ndim
    for k, axis in enumerate(range(len(starts)) if axes is None else axes):
        # Unlike Python, ONNX moves a start before the first element onto it, even going backwards.
        start = max(int(starts[k]), -x.shape[axis])
        taken[axis] = slice(start, int(ends[k]), 1 if steps is None else int(steps[k]))
    return x[tuple(taken)]


_OUR_OWN: dict[str, Callable[..., Array]] = {
    "Cast": _cast,
    "CastLike": _cast,
    "Clip": _clip,
    "ConstantOfShape": _constant_of_shape,
    "Pow": _power,
    "QuantizeLinear": _quantize,
    "Slice": _slice,
}
