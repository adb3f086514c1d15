"""Binds resizing of two adjacent axes. Each format says where the output's pixels come from."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from nodestep_server.c_runtime import lib
from nodestep_server.lowering.binding import Binding, Params, Prepared, Unsupported
from nodestep_server.lowering.operands import expect_elements, expect_output_shape, shared_type
from nodestep_server.model.graph import Array, Tensor


def _positions(
    x: Tensor, output: Tensor, axis: int, rows: ArrayLike, columns: ArrayLike
) -> tuple[Array, Array]:
    """The rows, then the columns, moved onto the input; and the last position that each allows."""
    expect_elements(x)
    sizes = np.size(rows), np.size(columns)
    expect_output_shape(output, (*x.shape[:axis], *sizes, *x.shape[axis + 2 :]))
    last = np.repeat(x.shape[axis : axis + 2], sizes) - 1
    return np.clip(np.concatenate([rows, columns]), 0, last), last


def bind_resize_nearest(
    x: Tensor, output: Tensor, axis: int, rows: ArrayLike, columns: ArrayLike
) -> Binding:
    """`rows` and `columns` are whole positions along `axis` and the one after it."""
    shared_type(x.dtype.name, x, output)
    positions, _ = _positions(x, output, axis, rows, columns)
    inputs: list[Tensor | Prepared] = [x, Prepared(positions.astype(np.int32))]
    return Binding("reference/resize_nearest", inputs, Params("ns_resize_params", {"axis": axis}))


def bind_resize_linear(
    x: Tensor,
    output: Tensor,
    axis: int,
    rows: ArrayLike,
    columns: ArrayLike,
    blends_edges: bool = False,
) -> Binding:
    """`rows` and `columns` are real positions. For an integer input they are cut to 1024ths.

    With `blends_edges`, a position beyond the edge blends the edge's pixel with itself, as TFLite
    does. Otherwise the second share is zero there, which turns an infinity into NaN.
    """
    is_float = shared_type("float32 int8 int16", x, output) == "float32"
    positions, last = _positions(x, output, axis, rows, columns)
    lower = np.floor(positions)
    pairs = np.stack([lower, np.minimum(np.ceil(positions), last)], axis=1).astype(np.int32)
    if blends_edges:
        positions = np.concatenate([rows, columns])
    shares = (positions - lower).astype(np.float32)
    if not is_float:
        shares = (shares * 2**lib.NS_RESIZE_FRACTION_BITS).astype(np.int32)
    return Binding(
        f"reference/resize_linear_{'f32' if is_float else 'quantized'}",
        [x, Prepared(pairs), Prepared(shares)],
        Params("ns_resize_params", {"axis": axis}),
    )


def bind_resize_cubic(
    x: Tensor, output: Tensor, axis: int, rows: Array, columns: Array, slope: float, repeat: bool
) -> Binding:
    """Keys's filter, whose `slope` is its a. Beyond the edge, pixels `repeat` or are left out."""
    shared_type("float32", x, output)
    _, last = _positions(x, output, axis, rows, columns)
    positions = np.concatenate([rows, columns], dtype=np.float64)[:, None]
    taps = np.floor(positions) + np.arange(-1, 3)
    inside = np.clip(taps, 0, last[:, None])
    distance = np.abs(taps - positions)
    near, far = (slope + 2) * distance**2 - distance - 1, slope * (distance - 2) ** 2
    weights = (distance - 1) * np.where(distance <= 1, near, far)
    if not repeat:
        weights *= taps == inside
        totals = weights.sum(axis=1, keepdims=True)
        if not totals.all():
            raise Unsupported(f"a pixel of {output} lies where no pixel of {x} has any weight")
        weights /= totals
    return Binding(
        "reference/resize_cubic_f32",
        [x, Prepared(inside.astype(np.int32)), Prepared(weights.astype(np.float32))],
        Params("ns_resize_params", {"axis": axis}),
    )
