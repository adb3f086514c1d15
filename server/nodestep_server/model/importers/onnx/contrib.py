"""The operators of the domain com.microsoft that ONNX Runtime's quantizers write.

Most stand for a few standard operators, which become their nested nodes.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from nodestep_server.model.graph import Array, Node, Tensor
from nodestep_server.model.importers.onnx.tensors import NodeError, constant

_DOMAIN = "com.microsoft."


class Apply(Protocol):
    """Appends a standard operator to the nested nodes, and returns its output."""

    def __call__(
        self, op: str, *inputs: Tensor | None, opset: int = 21, **attrs: Any
    ) -> Tensor: ...


def _given(node: Node, index: int) -> Tensor:
    if (tensor := node.input(index)) is None:
        raise NodeError(f"input {index} is required, but is left out")
    return tensor


def _real(node: Node, apply: Apply, first: int) -> Tensor:
    """Of an input that is followed by its scale and its zero point."""
    return apply("DequantizeLinear", *map(node.input, range(first, first + 3)))


def _stored(node: Node, apply: Apply, real: Tensor, scale: int, like: int = 0) -> Tensor:
    zero_point = node.input(scale + 1) or constant("zero", np.zeros((), _given(node, like).dtype))
    return apply("QuantizeLinear", real, _given(node, scale), zero_point)


def _standard_op(node: Node) -> str:
    return node.op.removeprefix(_DOMAIN).removeprefix("QLinear")


def _as_standard(node: Node, apply: Apply) -> Tensor:
    """Quantizers use these for types that the model's own opset lacks."""
    return apply(_standard_op(node), *node.inputs, **node.attrs)


def _unary(node: Node, apply: Apply) -> Tensor:
    attrs = dict(node.attrs)
    if attrs.pop("channels_last", 0):
        raise NodeError("its channels come last, which is not supported")
    if _standard_op(node) == "Softmax":
        attrs = {"axis": attrs.get("axis", -1), "opset": 21 if attrs.get("opset", 1) >= 13 else 11}
    return _stored(node, apply, apply(_standard_op(node), _real(node, apply, 0), **attrs), 3)


def _binary(node: Node, apply: Apply) -> Tensor:
    result = apply(_standard_op(node), _real(node, apply, 0), _real(node, apply, 3))
    return _stored(node, apply, result, 6)


def _concat(node: Node, apply: Apply) -> Tensor:
    parts = [_real(node, apply, first) for first in range(2, len(node.inputs), 3)]
    return _stored(node, apply, apply("Concat", *parts, **node.attrs), 0, like=2)


def _where(node: Node, apply: Apply) -> Tensor:
    result = apply("Where", node.input(0), _real(node, apply, 1), _real(node, apply, 4))
    return _stored(node, apply, result, 7, like=1)


def _unpacked(packed: Array, rows: int, bits: int) -> Array:
    """The lowest bits of each byte come first."""
    shifts = np.arange(0, 8, bits, dtype=np.uint8)
    return np.asarray(packed.reshape(rows, -1, 1) >> shifts & (1 << bits) - 1).reshape(rows, -1)


def _product_with_packed_weights(node: Node, apply: Apply) -> Tensor:
    depth, columns, block = node.attrs["K"], node.attrs["N"], node.attrs["block_size"]
    bits, zero_points = node.attrs.get("bits", 4), node.input(3)
    packed, scales = _given(node, 1).data, _given(node, 2).data
    if packed is None or scales is None or (zero_points and zero_points.data is None):
        raise NodeError("its weights, scales and zero points must be constant")
    if bits not in (2, 4, 8) or block < 1 or node.input(4):
        raise NodeError("expected blocks of 2, 4 or 8 bits, and no g_idx")
    steps = _unpacked(packed, columns, bits).reshape(columns, -1, block).astype(np.float32)
    zeros = np.full(steps.shape[:2], 1 << bits - 1)
    if zero_points and (stored := zero_points.data) is not None:
        zeros = _unpacked(stored, columns, bits) if stored.dtype == np.uint8 else stored
    steps -= zeros.reshape(columns, -1, 1)[:, : steps.shape[1]]
    steps *= scales.reshape(columns, -1, 1)
    weights = steps.reshape(columns, -1)[:, :depth].T.astype(scales.dtype, order="C")
    result = apply("MatMul", node.input(0), constant(_given(node, 1).name, weights))
    return apply("Add", result, bias) if (bias := node.input(5)) else result


def _expect_float(node: Node, name: str) -> None:
    if not isinstance(node.attrs.get(name, 0.0), float):
        raise NodeError(f"expected a float as its {name}, found {node.attrs[name]!r}")


def _gemm_outputs(node: Node) -> list[Tensor]:
    _expect_float(node, "alpha")
    rows = _given(node, 0).shape[1 if node.attrs.get("transA") else 0]
    columns = _given(node, 3).shape[0 if node.attrs.get("transB") else 1]
    zero_point = node.input(8)
    return [Tensor("", (rows, columns), zero_point.dtype if zero_point else np.dtype(np.float32))]


def _lstm_outputs(node: Node) -> list[Tensor]:
    _expect_float(node, "clip")
    x, (directions, units, _) = _given(node, 0), _given(node, 2).shape
    state = (directions, x.shape[1], units)
    return [Tensor("", shape, x.dtype) for shape in ((x.shape[0], *state), state, state)]


EXPANSIONS: dict[str, Callable[[Node, Apply], Tensor]] = {
    _DOMAIN + op: expand
    for ops, expand in {
        "DequantizeLinear QuantizeLinear": _as_standard,
        "QLinearAveragePool QLinearGlobalAveragePool": _unary,
        "QLinearLeakyRelu QLinearSigmoid QLinearSoftmax": _unary,
        "QLinearAdd QLinearMul": _binary,
        "QLinearConcat": _concat,
        "QLinearWhere": _where,
        "MatMulNBits": _product_with_packed_weights,
    }.items()
    for op in ops.split()
}

OUTPUTS: dict[str, Callable[[Node], list[Tensor]]] = {
    f"{_DOMAIN}QGemm": _gemm_outputs,
    f"{_DOMAIN}DynamicQuantizeLSTM": _lstm_outputs,
}
"""The operators that have kernels of their own, and so need only their outputs' shapes."""
