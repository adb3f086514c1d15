"""The tensor dictionary: a .params file, and the weights inside an exported library."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nodestep_proto.errors import ModelError, UsageError
from nodestep_proto.model_files.tvm import PARAMS_MAGIC
from nodestep_proto.model_files.tvm.stream import Reader
from nodestep_proto.tensors import wire_bytes

Array = NDArray[Any]

_TENSOR_MAGIC = 0xDD5E40F096B4A13F
_TENSOR_HEAD = "QQiiiBBH"  # Magic, 0, device type and id, rank, type code, bits, lanes.
_CPU = 1
_MAX_RANK = 32

# By DLPack's type code and bits. TVM's bool is a one-bit unsigned integer that takes a byte.
_DTYPES: dict[tuple[int, int], np.dtype[Any]] = {
    **{(0, bits): np.dtype(f"<i{bits // 8}") for bits in (8, 16, 32, 64)},
    **{(1, bits): np.dtype(f"<u{bits // 8}") for bits in (8, 16, 32, 64)},
    **{(2, bits): np.dtype(f"<f{bits // 8}") for bits in (16, 32, 64)},
    (1, 1): np.dtype(bool),
}
_CODES = {dtype.name: code for code, dtype in _DTYPES.items()}

DTYPES_BY_NAME = {dtype.name: dtype for dtype in _DTYPES.values()} | {"uint1": np.dtype(bool)}


def read_params(data: bytes | memoryview, what: str = "the parameter file") -> dict[str, Array]:
    """The arrays are read-only views of `data`."""
    reader = Reader(data, what)
    if reader.take(8) != PARAMS_MAGIC:
        raise ModelError(f"{what} is not a TVM parameter dictionary, as save_param_dict writes")
    reader.count()
    names = reader.texts()
    return read_tensors(reader, names, reader.count())


def read_tensors(reader: Reader, names: list[str], count: int) -> dict[str, Array]:
    if len(names) != count or len(set(names)) != count:
        raise ModelError(
            f"{reader.what} is damaged: it has {len(set(names))} names for {count} tensors"
        )
    return {name: _read_tensor(reader, name) for name in names}


def _read_tensor(reader: Reader, name: str) -> Array:
    damaged = ModelError(f"{reader.what} is damaged at the tensor {name!r}")
    magic, _, _, _, rank, code, bits, lanes = reader.unpack(_TENSOR_HEAD)
    if magic != _TENSOR_MAGIC or not 0 <= rank <= _MAX_RANK:
        raise damaged
    if (code, bits) not in _DTYPES or lanes != 1:
        raise ModelError(
            f"the tensor {name!r} has a type that is not supported "
            f"(DLPack code {code}, {bits} bits, {lanes} lanes)"
        )
    dtype, shape = _DTYPES[code, bits], reader.unpack(f"{rank}q")
    size = reader.count()
    if min(shape, default=0) < 0 or size != math.prod(shape) * dtype.itemsize:
        raise damaged
    try:
        return np.frombuffer(reader.take(size), dtype).reshape(shape)
    except ValueError:  # An empty tensor, whose other dimensions are too large.
        raise damaged from None


def write_params(tensors: Mapping[str, Array]) -> bytes:
    return b"".join(_pieces(tensors))


def _pieces(tensors: Mapping[str, Array]) -> Iterator[bytes | memoryview]:
    yield PARAMS_MAGIC + struct.pack("<QQ", 0, len(tensors))
    for name in map(str.encode, tensors):
        yield struct.pack("<Q", len(name)) + name
    yield struct.pack("<Q", len(tensors))
    for key, array in tensors.items():
        if array.dtype.name not in _CODES:
            raise UsageError(f"{key!r} is {array.dtype}, which TVM's parameters cannot hold")
        head = (_TENSOR_MAGIC, 0, _CPU, 0, array.ndim, *_CODES[array.dtype.name], 1)
        yield struct.pack(f"<{_TENSOR_HEAD}{array.ndim}qQ", *head, *array.shape, array.nbytes)
        yield wire_bytes(array)
