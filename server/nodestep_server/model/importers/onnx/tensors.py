"""ONNX's element types and stored tensors."""

from __future__ import annotations

import math
from collections.abc import Mapping
from copy import copy
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from nodestep_proto.errors import ModelError
from nodestep_server.model.graph import Array, Tensor

_TYPE_NAMES = (
    *("FLOAT", "FLOAT16", "DOUBLE", "BOOL"),
    *("INT8", "INT16", "INT32", "INT64", "UINT8", "UINT16", "UINT32", "UINT64"),
)
_DTYPES = {
    number: helper.tensor_dtype_to_np_dtype(number)
    for number in map(onnx.TensorProto.DataType.Value, _TYPE_NAMES)
}
FOUR_BIT_TYPES: dict[int, Any] = {onnx.TensorProto.INT4: np.int8, onnx.TensorProto.UINT4: np.uint8}
"""Tensors of these types get a byte for each element."""


class NodeError(Exception):
    """Why one node cannot run. It is reported together with the model's other such nodes."""


def damaged(detail: str) -> ModelError:
    return ModelError(f"the ONNX model is damaged: {detail}")


def text(value: str | bytes) -> str:
    """Protobuf hands over bytes for a name that is not valid UTF-8."""
    return value if isinstance(value, str) else value.decode(errors="backslashreplace")


def dtype_of(element_type: int, name: str) -> np.dtype[Any]:
    if element_type in _DTYPES:
        return _DTYPES[element_type]
    names = {number: name.lower() for name, number in onnx.TensorProto.DataType.items()}
    raise NodeError(
        f"{name!r} has the type {names.get(element_type, element_type)}, which is not supported"
    )


def type_of(tensor: Tensor) -> onnx.TypeProto:
    return helper.make_tensor_type_proto(
        helper.np_dtype_to_tensor_dtype(tensor.dtype), tensor.shape
    )


def constant(name: str, value: Array) -> Tensor:
    return Tensor(name, value.shape, value.dtype, data=value)


def read_weight(stored: onnx.TensorProto, files: Mapping[str, bytes]) -> Array:
    """As `read_value`, which refuses 4-bit types."""
    if stored.data_type not in FOUR_BIT_TYPES:
        return read_value(stored, files)
    if any(size < 0 for size in stored.dims):
        raise damaged(f"{text(stored.name)!r} has the shape {list(stored.dims)}")
    count, pairs = math.prod(stored.dims), copy(stored)
    pairs.data_type, pairs.dims[:] = onnx.TensorProto.UINT8, [min((count + 1) // 2, 2**62)]
    packed = read_value(pairs, files)
    # Each goes to the high half of a byte, so that shifting it down extends its sign.
    high = np.stack([packed << 4, packed], axis=1).ravel()[:count]
    return np.reshape(high.view(FOUR_BIT_TYPES[stored.data_type]) >> 4, tuple(stored.dims))


def read_value(stored: onnx.TensorProto, files: Mapping[str, bytes]) -> Array:
    name = text(stored.name)
    dtype = dtype_of(stored.data_type, name)
    if any(size < 0 for size in stored.dims):
        raise damaged(f"{name!r} has the shape {list(stored.dims)}")
    try:
        # Never left to onnx, which would open the path that the model names.
        if stored.data_location == onnx.TensorProto.EXTERNAL:
            return _external_value(stored, dtype, files)
        return numpy_helper.to_array(stored)
    except (OverflowError, TypeError, ValueError) as error:
        raise damaged(f"the data of {name!r} is not {dtype.name}{list(stored.dims)}") from error


def _external_value(
    stored: onnx.TensorProto, dtype: np.dtype[Any], files: Mapping[str, bytes]
) -> Array:
    entries = {entry.key: text(entry.value) for entry in stored.external_data}
    location = entries.get("location", "")
    if location not in files:
        raise ModelError(
            f"the data of {stored.name!r} is in the file {location!r}, which did not come with "
            "the model: give the model by its path, with that file beside it"
        )
    needed = Tensor("", tuple(stored.dims), dtype).nbytes
    offset = int(entries.get("offset", 0))
    if offset < 0 or int(entries.get("length", needed)) != needed:
        raise ValueError(entries)
    if offset + needed > len(files[location]):
        raise ModelError(
            f"{location!r} is truncated or belongs to another model: {stored.name!r} ends at "
            f"byte {offset + needed:,} of its {len(files[location]):,}"
        )
    data = memoryview(files[location])[offset : offset + needed]
    return np.frombuffer(data, dtype.newbyteorder("<")).reshape(tuple(stored.dims))
