"""Element types and bytes on the wire."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nodestep_proto import CHUNK_BYTES
from nodestep_proto.errors import UsageError
from nodestep_proto.generated import types_pb2 as types

_DTYPES: dict[int, np.dtype[Any]] = {
    number: np.dtype(np.dtype(name.removeprefix("DATA_TYPE_").lower()).newbyteorder("<").str)
    for name, number in types.DataType.items()
    if number != types.DATA_TYPE_UNSPECIFIED
}
_NUMBERS: dict[np.dtype[Any], Any] = {
    dtype.newbyteorder(order): number for number, dtype in _DTYPES.items() for order in ("<", ">")
}


def dtype_from_wire(number: int) -> np.dtype[Any]:
    if number not in _DTYPES:
        raise UsageError(f"{number} is not a known DataType")
    return _DTYPES[number]


def dtype_to_wire(dtype: np.dtype[Any]) -> types.DataType:
    number: types.DataType | None = _NUMBERS.get(dtype)
    if number is None:
        raise UsageError(
            f"tensors cannot hold {dtype}; they hold {', '.join(map(str, _DTYPES.values()))}"
        )
    return number


def describe(dtype: np.dtype[Any] | None, shape: Iterable[int] | None) -> str:
    """Spells a tensor's type as every message does: int8[1, 49, 10, 1], with ? for unknown."""
    sizes = "[?]" if shape is None else [int(size) for size in shape]
    return f"{'?' if dtype is None else dtype.name}{sizes}"


def wire_bytes(array: NDArray[Any]) -> memoryview:
    """The array little-endian and row-major, without a copy if it already is."""
    dense = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
    return dense.reshape(-1).view(np.uint8).data


def chunks(data: bytes | memoryview) -> Iterator[tuple[int, bytes]]:
    """Bounded pieces with their offsets. Empty data is one empty piece."""
    for offset in range(0, max(len(data), 1), CHUNK_BYTES):
        yield offset, bytes(data[offset : offset + CHUNK_BYTES])


def require_match(
    label: str,
    wanted: tuple[np.dtype[Any], Iterable[int]],
    given: tuple[np.dtype[Any], Iterable[int]],
) -> None:
    """Refuses a value of another type or shape. Nothing is ever cast or reshaped to fit."""
    wanted_text, given_text = describe(*wanted), describe(*given)
    if wanted_text != given_text:
        hint = "reshape it" if wanted[0].name == given[0].name else "nothing is cast for you"
        raise UsageError(f"{label} is {wanted_text}, but the value given is {given_text}: {hint}")


def bulk_prefix(size: int) -> bytes:
    """What precedes the bytes of a message whose one field is `bytes data = 1`.

    protobuf copies a field twice on each side, which would double the time of a large read.
    """
    prefix = bytearray(b"\x0a")
    while size >= 0x80:
        prefix.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*prefix, size])
