"""A node's attributes, as runtime_c/kernels/params/attributes.h lays them out."""

from __future__ import annotations

import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from nodestep_server.c_runtime import ffi, lib, pack
from nodestep_server.lowering.binding import Binding, Params, Prepared
from nodestep_server.model.graph import Node

Attributes = dict[str, Any]
"""Each value is text, bytes, a number or a list of numbers."""

_WEIGHTED_PARAMS = (
    "ns_conv_quantized_params",
    "ns_dense_quantized_params",
    "ns_dense_offset_params",
)


def attributes_of(node: Node, reference: Binding | None) -> Attributes:
    """The model's own, and what the host has worked out for the reference kernel, if any."""
    found = {**_worked_out(node, reference), **_custom_options(node), **node.attrs}
    plain = {name: _plain(value) for name, value in found.items()}
    return {name: value for name, value in plain.items() if value is not None}


def pack_attributes(attributes: Attributes) -> bytes:
    start: int = 4 + len(attributes) * ffi.sizeof("ns_attribute_record")
    records, pool = [], bytearray()

    def store(data: bytes) -> int:
        offset = start + len(pool)
        pool.extend(data + bytes(-len(data) % 4))
        return offset

    for name, value in attributes.items():
        kind, count, data = _encoded(value)
        fields = {"name": store(name.encode() + b"\0"), "values": store(data)}
        records.append(pack("ns_attribute_record", {**fields, "count": count, "type": kind}))
    return b"".join([struct.pack("<I", len(records)), *records, pool])


def _encoded(value: Any) -> tuple[int, int, bytes]:
    if isinstance(value, str | bytes):
        data = value.encode() if isinstance(value, str) else value
        return lib.NS_ATTRIBUTE_TEXT, len(data), data + b"\0"
    array = np.ravel(value)
    if array.size and array.dtype.kind == "f":
        with np.errstate(over="ignore"):
            return lib.NS_ATTRIBUTE_FLOATS, array.size, array.astype("<f4").tobytes()
    return lib.NS_ATTRIBUTE_INTS, array.size, array.astype("<i4").tobytes()


def _plain(value: Any) -> Any:
    """None for what C cannot be given as it is, such as an integer of more than 32 bits."""
    if isinstance(value, str | bytes):
        return value
    if isinstance(value, list | tuple) and not all(np.isscalar(each) for each in value):
        return None
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        return None
    if array.dtype.kind != "f" and (array.astype(np.int32) != array).any():
        return None
    return array.ravel().tolist() if array.ndim else array.item()


def _worked_out(node: Node, reference: Binding | None) -> Attributes:
    if reference is None or not isinstance(reference.params, Params):
        return {}
    fields, found = reference.params.fields, {}
    if isinstance(window := fields.get("window"), Mapping):
        found["pad_top"] = window["height"]["padding"]
        found["pad_left"] = window["width"]["padding"]
    output = fields.get("output")
    limits = (output if isinstance(output, Mapping) else fields).get("range")
    if isinstance(limits, Mapping):
        found["activation_min"], found["activation_max"] = limits["min"], limits["max"]
    if reference.params.struct in _WEIGHTED_PARAMS:
        table = reference.inputs[lib.NS_WEIGHTED_MULTIPLIERS]
        assert isinstance(table, Prepared)
        per_channel = np.broadcast_to(table.data, (node.outputs[0].shape[-1], 2))
        found["multipliers"], found["shifts"] = per_channel.T
    return found


def _custom_options(node: Node) -> Attributes:
    """TFLite's converter writes a custom operator's options as a FlexBuffers map."""
    data = node.attrs.get("custom_options")
    if not data:
        return {}
    from flatbuffers import flexbuffers

    def is_flat(item: Any) -> bool:
        if item.IsVector:
            return len(item.AsVector) <= len(data) and all(each.IsNumeric for each in item.AsVector)
        return not item.IsTypedVector or len(item.AsTypedVector) <= len(data)

    try:
        options = flexbuffers.GetRoot(data).AsMap
        if len(options) > len(data):
            return {}
        items = zip(options.Keys, options.Values, strict=True)
        return {key.AsKey: item.Value for key, item in items if not item.IsMap and is_flat(item)}
    except Exception:  # The options may be any bytes, and the library has no verifier.
        return {}
