"""The usual mistakes in filling an input. Each is one function, which yields what it would leave.

A function is given the tensor, the right value, and what the program had: a value or a digest.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from nodestep._causes import Cause
from nodestep._model import Array, TensorInfo
from nodestep._recordings.recording import Digest, digest

_Forms = Iterator[tuple[str, Array | bytes]]
_Finder = Callable[[TensorInfo, Array, Array | Digest], _Forms]

_FEWEST_BYTES = 4
"""Fewer could fit by chance."""
_MOST_BYTES_SEARCHED = 1 << 15
"""Finding a lost byte from a digest takes time that grows with the square of the size."""
_MOST_SAMPLES_SEARCHED = 4

_MISTAKES: dict[_Finder, str] = {}


class ExplainedInput(NamedTuple):
    cause: Cause
    value: Array
    """What the program had."""


@np.errstate(all="ignore")
def explain_input(
    tensor: TensorInfo, given: Iterable[Array], seen: Array | Digest
) -> ExplainedInput | None:
    """The mistake that turns one of the given values into what the program had."""
    if tensor.nbytes < _FEWEST_BYTES or tensor.dtype.kind not in "iuf":
        return None
    values = list(given)
    for finder, next_step in _MISTAKES.items():
        is_slow = finder is constant or (finder is lost_byte and isinstance(seen, Digest))
        for right in values[:_MOST_SAMPLES_SEARCHED] if is_slow else values:
            for description, form in finder(tensor, right, seen):
                data = form if isinstance(form, bytes) else form.astype(tensor.dtype).tobytes()
                value = np.frombuffer(data, tensor.dtype).reshape(tensor.shape)
                # Many mistakes can flatten an input, so a flat one says no more than that.
                is_telling = finder is constant or (value != value.flat[0]).any()
                if is_telling and _is_seen(value, seen) and not _is_seen(right, seen):
                    cause = Cause(finder.__name__, description, next_step)
                    return ExplainedInput(cause, value if isinstance(seen, Digest) else seen)
    return None


def _is_seen(value: Array, seen: Array | Digest) -> bool:
    if isinstance(seen, Digest):
        return digest(value) == seen.crc32
    if value.dtype.kind == "f":
        return bool(np.allclose(value, seen, rtol=1e-5, atol=0, equal_nan=True))
    return bool(np.array_equal(value, seen))


def _mistake(next_step: str) -> Callable[[_Finder], _Finder]:
    """The function's name is the kind that users see."""

    def register(finder: _Finder) -> _Finder:
        _MISTAKES[finder] = next_step
        return finder

    return register


def _real(tensor: TensorInfo, stored: Array) -> Array:
    return tensor.quantization.dequantize(stored) if tensor.quantization else stored


def _stored(tensor: TensorInfo, real: Array) -> Array:
    return tensor.quantization.quantize(real, tensor.dtype) if tensor.quantization else real


@_mistake("Subtract 128 from unsigned pixels exactly once, and only for an int8 tensor.")
def off_by_128(tensor: TensorInfo, right: Array, seen: Array | Digest) -> _Forms:
    for offset in (128, -128):
        wide = right.astype(np.float64 if right.dtype.kind == "f" else np.int64)
        yield "every value is off by 128", wide + offset


@_mistake("Scale the values as in training. For an integer tensor, then quantize them.")
def not_scaled(tensor: TensorInfo, right: Array, seen: Array | Digest) -> _Forms:
    real = _real(tensor, right)
    yield "it has pixels from 0 to 255, not 0 to 1", _stored(tensor, np.rint(real * 255))
    yield "it has pixels from 0 to 255, not -1 to 1", _stored(tensor, np.rint((real + 1) * 127.5))
    if tensor.quantization:
        for whole in (np.trunc(real), np.rint(real)):
            yield "real values were stored without being quantized", whole.astype(np.int64)


@_mistake("Scale and quantize the values only once. The model may already do the scaling.")
def scaled_twice(tensor: TensorInfo, right: Array, seen: Array | Digest) -> _Forms:
    real = _real(tensor, right)
    for smaller in (real / np.float32(255), real * np.float32(1 / 255)):
        yield "it was divided by 255 once too often", _stored(tensor, smaller)
    if tensor.quantization:
        yield "quantized values were quantized again", _stored(tensor, right)


@_mistake("Swap the red and blue channels as the image is copied in.")
def bgr(tensor: TensorInfo, right: Array, seen: Array | Digest) -> _Forms:
    for axis in (-1, -3) if right.ndim >= 3 else ():
        if right.shape[axis] == 3:
            yield "red and blue are swapped, as in BGR for RGB", np.flip(right, axis)


@_mistake("Copy the values in the order of the input's shape, which `nodestep info` shows.")
def planar(tensor: TensorInfo, right: Array, seen: Array | Digest) -> _Forms:
    if right.ndim >= 3:
        yield "its channels are planar, and should be interleaved", np.moveaxis(right, -1, -3)
        yield "its channels are interleaved, and should be planar", np.moveaxis(right, -3, -1)


@_mistake("Quantize each float, and store it in the tensor's own type.")
def float_bytes(tensor: TensorInfo, right: Array, seen: Array | Digest) -> _Forms:
    if right.dtype.kind == "f" or right.itemsize > 4:
        return
    real = _real(tensor, right).astype(np.float32)
    for floats in (real, right, np.rint(real * 255) / np.float32(255)):
        yield "it holds the bytes of floats", floats.astype("<f4").tobytes()[: right.nbytes]
    if tensor.quantization and isinstance(seen, np.ndarray):
        # The floats that the program had need not lie on the steps of the quantized ones.
        count = right.nbytes // 4
        held = np.frombuffer(seen.tobytes(), "<f4", count)
        step = max(tensor.quantization.scales)
        varies = count >= _FEWEST_BYTES and np.ptp(held) > 4 * step
        if varies and np.allclose(held, real.ravel()[:count], rtol=0, atol=step):
            yield "it holds the bytes of floats", seen


@_mistake("Check the byte order of the sensor, the bus and the DMA transfer.")
def swapped_bytes(tensor: TensorInfo, right: Array, seen: Array | Digest) -> _Forms:
    data = np.frombuffer(right.tobytes(), np.uint8)
    for width in (2, 4, 8):
        if data.size % width == 0:
            swapped = data.reshape(-1, width)[:, ::-1].tobytes()
            yield f"the bytes are reversed within each group of {width}", swapped


@_mistake("Look for a receive buffer that overruns, or a byte that is taken for a control code.")
def lost_byte(tensor: TensorInfo, right: Array, seen: Array | Digest) -> _Forms:
    data = right.tobytes()
    for place, last in _losses(data, seen):
        shifted = data[:place] + data[place + 1 :] + last
        if sum(a != b for a, b in zip(data, shifted, strict=True)) >= _FEWEST_BYTES:
            yield f"byte {place:,} was lost, and the later ones have moved up", shifted


def _losses(data: bytes, seen: Array | Digest) -> Iterator[tuple[int, bytes]]:
    """Where a byte may have been lost, and what then filled the last place."""
    if not isinstance(seen, Digest):
        had = seen.tobytes()
        is_other = np.frombuffer(had, np.uint8) != np.frombuffer(data, np.uint8)
        yield int(is_other.argmax()), had[-1:]
    elif len(data) <= _MOST_BYTES_SEARCHED:
        view, before = memoryview(data), 0
        for place in range(len(data)):
            crc = zlib.crc32(view[place + 1 :], before)
            for last in (data[-1:], b"\0", b"\n", b"\xff"):
                if zlib.crc32(last, crc) == seen.crc32:
                    yield place, last
            before = zlib.crc32(view[place : place + 1], before)


@_mistake("Check that the sensor delivers, and that the tensor is filled before each inference.")
def constant(tensor: TensorInfo, right: Array, seen: Array | Digest) -> _Forms:
    if isinstance(seen, Digest):
        fills = [np.frombuffer(bytes([k]) * right.itemsize, right.dtype)[0] for k in range(256)]
    else:
        fills = [seen.flat[0]]
    for fill in fills:
        yield f"every value is {fill}", np.full_like(right, fill)
