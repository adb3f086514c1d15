"""Operators that move, pick or resize values."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from nodestep_server.model.graph import COPY, Array
from nodestep_server.referee import resizing
from nodestep_server.referee.formulas import TIE, Call, Result, formula, is_quantized

_MOVES: dict[str, Callable[[Call], Array]] = {
    "RESHAPE SQUEEZE EXPAND_DIMS": lambda call: call.real(0),
    COPY: lambda call: call.raw(0),
    "BROADCAST_ARGS": lambda call: np.array(np.broadcast_shapes(*map(call.integers, (0, 1)))),
    "BROADCAST_TO": lambda call: np.broadcast_to(call.real(0), call.output.shape),
    "EMBEDDING_LOOKUP": lambda call: call.real(1)[call.raw(0)],
    "FILL": lambda call: np.broadcast_to(call.real(1), call.output.shape),
    "GATHER_ND": lambda call: call.real(0)[tuple(np.moveaxis(call.raw(1), -1, 0))],
    "RANK": lambda call: np.array(len(call.tensor(0).shape)),
    "REVERSE_V2": lambda call: np.flip(call.real(0), tuple(call.integers(1))),
    "SHAPE": lambda call: np.array(call.tensor(0).shape, int),
    "TILE": lambda call: np.tile(call.real(0), call.integers(1)),
    "TRANSPOSE": lambda call: call.real(0).transpose(call.integers(1)),
    # It stores 0, whatever the zero point.
    "ZEROS_LIKE": lambda call: np.zeros(call.output.shape, int),
}


def _register(ops: str, move: Callable[[Call], Array]) -> None:
    formula("tflite", ops)(lambda call: _moved(call, move(call)))


for _ops, _move in _MOVES.items():
    _register(_ops, _move)


def _moved(call: Call, value: Array) -> Result:
    """Floats that come from a quantized table have been multiplied."""
    is_scaled = call.output.dtype.kind == "f" and any(
        map(is_quantized, filter(None, call.node.inputs))
    )
    return Result(value, 0.0 if is_scaled else None)


@formula("tflite", "CONCATENATION PACK")
def join(call: Call) -> Result:
    pieces = [call.real(k) for k in range(len(call.stored))]
    joiner = np.stack if call.node.op == "PACK" else np.concatenate
    return Result(joiner(pieces, call.attrs["axis"]))


@formula("tflite", "SPLIT SPLIT_V UNPACK")
def split(call: Call) -> list[Result]:
    if call.node.op == "UNPACK":
        return [Result(each) for each in np.moveaxis(call.real(0), call.attrs["axis"], 0)]
    source, axis_input = (1, 0) if call.node.op == "SPLIT" else (0, 2)
    (axis,) = call.integers(axis_input)
    ends = np.cumsum([each.shape[axis] for each in call.node.outputs])
    return [Result(each) for each in np.split(call.real(source), ends[:-1], axis)]


@formula("tflite", "PAD PADV2 MIRROR_PAD")
def pad(call: Call) -> Result:
    x, amounts = call.real(0), call.raw(1).reshape(-1, 2)
    if call.node.op == "MIRROR_PAD":
        return Result(np.pad(x, amounts, call.attrs["mode"].lower()))
    return Result(np.pad(x, amounts, constant_values=call.real(2).item() if call.has(2) else 0))


def _part(starts: Array, shape: tuple[int, ...]) -> tuple[slice, ...]:
    return tuple(slice(start, start + size) for start, size in zip(starts, shape, strict=True))


@formula("tflite", "SLICE")
def take_part(call: Call) -> Result:
    return Result(call.real(0)[_part(call.raw(1), call.output.shape)])


@formula("tflite", "DYNAMIC_UPDATE_SLICE")
def update_part(call: Call) -> Result:
    x, update = call.real(0).copy(), call.real(1)
    x[_part(np.clip(call.raw(2), 0, np.subtract(x.shape, update.shape)), update.shape)] = update
    return Result(x)


@formula("tflite", "STRIDED_SLICE")
def strided_slice(call: Call) -> Result:
    if call.attrs["offset"]:
        raise NotImplementedError("ends that count from the start")
    key: list[Any] = []
    for k, (begin, end, stride) in enumerate(zip(*map(call.integers, (1, 2, 3)), strict=True)):
        masks = {
            name for name, bits in call.attrs.items() if name.endswith("mask") and bits >> k & 1
        }
        first = None if "begin_mask" in masks else begin
        if "ellipsis_mask" in masks:
            key.append(...)
        elif "new_axis_mask" in masks:
            key.append(None)
        elif "shrink_axis_mask" in masks:
            key.append(first or 0)
        else:
            key.append(slice(first, None if "end_mask" in masks else end, stride))
    return Result(call.real(0)[tuple(key)])


@formula("tflite", "GATHER")
def gather(call: Call) -> Result:
    x, indices, batch_axes = call.real(0), call.raw(1), call.attrs["batch_dims"]
    batch_axes += indices.ndim if batch_axes < 0 else 0
    axis = call.attrs["axis"] % x.ndim - batch_axes
    batches = np.ndindex(*x.shape[:batch_axes])
    return Result(np.array([np.take(x[batch], indices[batch], axis) for batch in batches]))


@formula("tflite", "ONE_HOT")
def one_hot(call: Call) -> Result:
    """It copies stored values, whatever their scale."""
    is_on = call.raw(0)[..., None] == np.arange(call.integers(1)[0])
    values = np.where(is_on, call.raw(2).reshape(()), call.raw(3).reshape(()))
    return Result(np.moveaxis(values, -1, call.attrs["axis"]))


@formula("tflite", "SPACE_TO_DEPTH DEPTH_TO_SPACE")
def depth(call: Call) -> Result:
    x, block = call.real(0), call.attrs["block_size"]
    batches, height, width, _ = x.shape
    if call.node.op == "SPACE_TO_DEPTH":
        blocks = x.reshape(batches, height // block, block, width // block, block, -1)
    else:
        blocks = x.reshape(batches, height, width, block, block, -1)
    return Result(blocks.transpose(0, 1, 3, 2, 4, 5))


@formula("tflite", "SPACE_TO_BATCH_ND")
def space_to_batch(call: Call) -> Result:
    x, block = call.real(0), call.integers(1)
    x = np.pad(x, [(0, 0), *call.raw(2).reshape(-1, 2), *[(0, 0)] * (x.ndim - len(block) - 1)])
    return Result(np.concatenate([x[_phase(offsets, block)] for offsets in np.ndindex(*block)]))


@formula("tflite", "BATCH_TO_SPACE_ND")
def batch_to_space(call: Call) -> Result:
    x, block, shape = call.real(0), call.integers(1), call.output.shape
    sizes = np.multiply(x.shape[1 : len(block) + 1], block)
    image = np.empty((shape[0], *sizes, *shape[len(block) + 1 :]), x.dtype)
    for offsets, phase in zip(np.ndindex(*block), np.split(x, math.prod(block)), strict=True):
        image[_phase(offsets, block)] = phase
    starts = np.array([0, *call.integers(2)[::2]])
    return Result(image[_part(starts, shape[: len(starts)])])


def _phase(offsets: tuple[int, ...], block: list[int]) -> tuple[slice, ...]:
    """The pixels that have this place in their block."""
    pairs = zip(offsets, block, strict=True)
    return (slice(None), *(slice(offset, None, size) for offset, size in pairs))


@formula("tflite", "RESIZE_NEAREST_NEIGHBOR RESIZE_BILINEAR")
def resize(call: Call) -> Result:
    x, aligned, axes = call.real(0), call.attrs["align_corners"], {}
    is_nearest, half = call.node.op != "RESIZE_BILINEAR", call.attrs["half_pixel_centers"] / 2
    for axis in (1, 2):
        before, after = x.shape[axis], call.output.shape[axis]
        step = (before - 1) / (after - 1) if aligned and after > 1 else before / after
        centres = (np.arange(after) + half) * step
        axes[axis] = resizing.in_float32(centres if is_nearest else centres - half, step)
        if is_quantized(call.output) and not is_nearest:
            # The kernel rounds its step to 1024ths, so its positions drift.
            drift = abs(round(step * 1024) / 1024 - step) * (np.arange(after) + half) + half / 1024
            axes[axis] = resizing.Positions(centres - half, drift)
    if is_nearest:
        return resizing.nearest(x, axes, lambda at: np.floor(at + 0.5 if aligned else at))
    # The drifts of the two axes also multiply each other, which shows in 16 bits.
    drifts = math.prod(float(np.max(each.error)) for each in axes.values())
    crossed = 2 * drifts * np.ptp(call.raw(0).astype(float)) if is_quantized(call.output) else 0
    return replace(resizing.interpolate(x, axes, resizing.linear_taps), steps=TIE + crossed)
