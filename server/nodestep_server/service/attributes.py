"""A node's attributes in the form that NodeInfo carries."""

from __future__ import annotations

import json
import math
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from nodestep_proto.tensors import describe
from nodestep_server.model.graph import Node

_MAX_LISTED = 32
_ADDED_ON_IMPORT = {"onnx": ("opset", "padded")}


def attributes_to_wire(model_format: str, node: Node) -> dict[str, str]:
    added = _ADDED_ON_IMPORT.get(model_format, ())
    return {
        name: json.dumps(_plain(value)) for name, value in node.attrs.items() if name not in added
    }


def _plain(value: Any) -> Any:
    """What is too long to show becomes its size and a checksum, which still shows a change."""
    if isinstance(value, np.ndarray) and value.size > _MAX_LISTED:
        return f"{describe(value.dtype, value.shape)}, CRC {zlib.crc32(value.tobytes()):08x}"
    if isinstance(value, bytes | bytearray | memoryview):
        return f"{len(value):,} bytes, CRC {zlib.crc32(value):08x}"
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, float):
        return _number(value)
    return value if value is None or isinstance(value, int | str) else str(value)


def _number(value: float) -> float | str:
    """A float32 gets its shortest spelling, such as 0.1. JSON has no infinities."""
    if not math.isfinite(value):
        return str(value)
    with np.errstate(over="ignore"):
        single = np.float32(value)
    return float(str(single)) if float(single) == value else value
