"""Reads one tensor: its shape, type, quantization and value."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import tflite

from nodestep_proto.errors import ModelError
from nodestep_server import limits
from nodestep_server.model.graph import Array, Quantization, Tensor, TfliteTensor
from nodestep_server.model.importers.tflite import schema
from nodestep_server.model.importers.tflite.sparsity import positions_of_values

_NAME_SLOT = 3
_EXTERNAL_BUFFER_SLOT = 10  # Newer than the `tflite` package's schema.
_BLOCKWISE = 2
_QUANTIZATION_DETAILS = {1: "custom", 3: "multi-axis"}
_NEWER_TYPES = {19: "INT2", 20: "UINT4", 21: "FLOAT8_E4M3FN", 22: "FLOAT8_E5M2"}
_MAX_RANK = 8
_MAX_BYTES = 2**31 - 1

_DTYPES: dict[str, np.dtype[Any]] = {
    name.upper(): np.dtype(name)
    for name in (
        *("bool", "float16", "float32", "float64"),
        *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    )
}
# numpy has no type of less than a byte. A resource is a variable's number, as in TFLite Micro.
_DTYPES |= {"INT2": np.dtype(np.int8), "INT4": np.dtype(np.int8), "UINT4": np.dtype(np.uint8)}
_DTYPES |= {"RESOURCE": np.dtype(np.int32)}
_PACKED_BITS = {"INT2": 2, "INT4": 4, "UINT4": 4}


def read_tensor(table: Any, index: int, buffers: Sequence[Any], file: bytes) -> TfliteTensor:
    """A tensor that has a problem has no value."""
    name = schema.text(table, _NAME_SLOT)
    label = f"tensor {index} ({name!r})"
    if schema.uint32_field(table, _EXTERNAL_BUFFER_SLOT):
        raise ModelError(
            f"{label} is in an external buffer, which is not supported; "
            "convert the model again with its weights inside the file"
        )
    type_name = _NEWER_TYPES.get(table.Type()) or schema.enum_name(tflite.TensorType, table.Type())
    shape = tuple(schema.vector(table.ShapeAsNumpy()).tolist())
    is_fixed = all(size >= 0 for size in shape)
    tensor = TfliteTensor(name, shape if is_fixed else None, _DTYPES.get(type_name))
    require_within_limits(tensor, label)
    if problem := _problem(table, shape, type_name):
        tensor.problem = f"{label} {problem}"
        buffer = (
            schema.element(buffers, table.Buffer(), label, "buffer") if table.Buffer() else None
        )
        tensor.is_unread_weight = bool(buffer and (buffer.DataLength() or buffer.Size()))
        return tensor

    if (quantization := table.Quantization()) is not None:
        tensor.quantization = _read_quantization(quantization, shape, label)

    if table.IsVariable():
        tensor.is_state = True
        tensor.data = _initial_state(tensor)
    elif buffer_index := table.Buffer():
        buffer = schema.element(buffers, buffer_index, label, "buffer")
        raw, bits = _stored_bytes(buffer, label, file), _PACKED_BITS.get(type_name, 0)
        if (sparsity := table.Sparsity()) is not None:
            positions = positions_of_values(sparsity, shape, label)
            tensor.data = np.zeros(shape, tensor.dtype)
            tensor.data.put(positions, _values(raw, len(positions), tensor, label, bits))
        elif len(raw):
            tensor.data = _values(raw, tensor.size, tensor, label, bits).reshape(shape)
    if type_name in _PACKED_BITS and not tensor.is_constant:
        tensor.problem = f"{label} has the type {type_name}, which only weights may have"
        tensor.known_dtype, tensor.data, tensor.is_state = None, None, False
    return tensor


def require_within_limits(tensor: Tensor, label: str) -> None:
    rank = len(tensor.known_shape or ())
    if rank > _MAX_RANK:
        raise ModelError(f"{label} has {rank} dimensions; the limit is {_MAX_RANK}")
    if tensor.is_known and tensor.nbytes > _MAX_BYTES:
        raise ModelError(f"{label} takes {tensor.nbytes:,} bytes; the limit is {_MAX_BYTES:,}")
    limits.require_graph_size(rank=rank)


def attach_block_scales(table: Any, index: int, tensors: Sequence[TfliteTensor]) -> None:
    """Blockwise quantization keeps its scales in another tensor of the subgraph."""
    tensor, quantization = tensors[index], table.Quantization()
    if tensor.problem or quantization is None or quantization.DetailsType() != _BLOCKWISE:
        return
    label = f"tensor {index} ({tensor.name!r})"
    if (details := quantization.Details()) is None:
        raise schema.damaged(f"{label} has blockwise quantization without its details")
    scales_index, zero_points_index, block = schema.int32_fields(details, 3)
    scales = schema.element(tensors, scales_index, label, "tensor").data
    if (
        tensor.is_constant
        and tensor.dtype == np.int8
        and zero_points_index < 0
        and scales is not None
        and scales.dtype.kind == "f"
        and len(tensor.shape) > 1
        and 0 < scales.size * block == tensor.size
        and tensor.shape[-1] % block == 0
    ):
        tensor.block_scales = scales.reshape(*tensor.shape[:-1], -1)
        return
    tensor.problem = (
        f"{label} has a kind of blockwise quantization that is not supported; expected a weight "
        "with blocks along its last axis, float scales and no zero points"
    )
    tensor.is_unread_weight, tensor.data, tensor.is_state = tensor.is_constant, None, False


def _problem(table: Any, shape: tuple[int, ...], type_name: str) -> str:
    if any(size < 0 for size in shape):
        return (
            f"has the dynamic or negative shape {list(shape)}; "
            "convert the model again with fixed shapes"
        )
    if type_name not in _DTYPES:
        return f"has the unsupported type {type_name}"
    quantization = table.Quantization()
    if quantization is not None and (details := quantization.DetailsType()) not in (0, _BLOCKWISE):
        return f"has {_QUANTIZATION_DETAILS.get(details, 'an unknown kind of')} quantization"
    return ""


def _read_quantization(table: Any, shape: tuple[int, ...], label: str) -> Quantization | None:
    scales = schema.vector(table.ScaleAsNumpy()).astype(np.float32)
    zero_points = schema.vector(table.ZeroPointAsNumpy()).astype(np.int64)
    # TFLite Micro too needs both to take a tensor as quantized.
    if not len(scales) or not len(zero_points):
        return None
    if len(zero_points) == 1:
        zero_points = zero_points.repeat(len(scales))
    if len(zero_points) != len(scales):
        raise schema.damaged(f"{label} has {len(scales)} scales and {len(zero_points)} zero points")
    if len(scales) == 1:
        return Quantization(scales, zero_points)
    # Older converters gave a depthwise bias the axis of its weights.
    axis = 0 if len(shape) == 1 else table.QuantizedDimension()
    if not 0 <= axis < len(shape) or shape[axis] != len(scales):
        raise schema.damaged(
            f"{label} has {len(scales)} scales for axis {axis} of the shape {list(shape)}"
        )
    return Quantization(scales, zero_points, axis)


def _initial_state(tensor: Tensor) -> Array:
    """TFLite Micro fills int8 state with its zero point and other state with 0, buffer or not."""
    fill = np.zeros(1, np.int64)
    if tensor.dtype == np.int8 and tensor.quantization is not None:
        fill = tensor.quantization.zero_points[:1]
    return np.full(tensor.shape, fill.astype(tensor.dtype)[0])


def _stored_bytes(buffer: Any, label: str, file: bytes) -> Array:
    # The schema reserves the offsets 0 and 1 to mean that there is no appended data.
    if buffer.DataIsNone() and buffer.Offset() > 1:
        return schema.appended_bytes(file, buffer.Offset(), buffer.Size(), label)
    return schema.vector(buffer.DataAsNumpy())


def _values(raw: Array, count: int, tensor: Tensor, label: str, packed_bits: int) -> Array:
    expected = (count * packed_bits + 7) // 8 if packed_bits else count * tensor.dtype.itemsize
    if len(raw) < expected:
        raise schema.damaged(
            f"{label} is {tensor}, or {expected:,} bytes, but its buffer has {len(raw):,}"
        )
    raw = raw[:expected]  # The runtimes accept a buffer that is padded.
    if packed_bits:
        # A byte's first value is in its lowest bits. Each goes to the top, to bring its sign down.
        spare = 8 - packed_bits
        raised = np.stack([raw << shift for shift in range(spare, -1, -packed_bits)], axis=1)
        raw = (raised.view(tensor.dtype) >> spare).reshape(-1)[:count]
    return raw.view(tensor.dtype)
