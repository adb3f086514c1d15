"""The C runtime's constants and structs, as its headers define them."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

from nodestep_proto.errors import TargetError

try:
    from nodestep_server._runtime import ffi, lib
except ImportError as error:
    if error.name != "nodestep_server._runtime" or not isinstance(error, ModuleNotFoundError):
        problem = f"nodestep's C runtime cannot be loaded ({error}). Reinstall nodestep"
    elif sys.platform == "win32":
        problem = (
            "nodestep was installed without its C runtime, which on Windows comes only in a built "
            "wheel. Install that (see the README)"
        )
    else:
        problem = (
            "nodestep was installed without its C runtime, which needs a C compiler and Python's "
            "headers. Install them and reinstall nodestep"
        )
    raise TargetError(f"{problem}, or use a remote server (grpc://HOST:PORT)") from error

__all__ = ["enum_name", "ffi", "lib", "pack", "unpack"]


def pack(struct: str, fields: Mapping[str, Any]) -> bytes:
    """The bytes of a C struct. Raises OverflowError for a value that its field cannot hold."""
    return bytes(ffi.buffer(ffi.new(f"{struct} *", dict(fields))))


def unpack(struct: str, data: bytes | memoryview, offset: int = 0, count: int = 1) -> Any:
    """An array of `count` C structs, copied out of `data`."""
    size = ffi.sizeof(struct) * count
    if offset + size > len(data):
        raise ValueError(f"{count} {struct} at {offset} do not fit in {len(data)} bytes")
    records = ffi.new(f"{struct}[]", count)
    ffi.memmove(records, data[offset : offset + size], size)
    return records


def enum_name(enum: str, value: int) -> str:
    return str(ffi.string(ffi.cast(enum, value)))
