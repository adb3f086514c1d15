"""What the generated accessors of the `tflite` package lack: bounds, names and newer fields."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from flatbuffers import number_types

from nodestep_proto.errors import ModelError
from nodestep_server.model.graph import Array

T = TypeVar("T")

# A vtable has its own size and its table's, then two bytes per field.
_VTABLE_HEADER_BYTES = 4


def damaged(cause: str) -> ModelError:
    return ModelError(f"the TFLite file is truncated or damaged: {cause}")


def element(items: Sequence[T], index: int, user: str, kind: str) -> T:
    if not 0 <= index < len(items):
        raise damaged(f"{user} refers to {kind} {index}, but there are {len(items)}")
    return items[index]


@functools.cache
def enum_names(enum: type) -> dict[int, str]:
    return {code: name for name, code in vars(enum).items() if not name.startswith("_")}


def enum_name(enum: type, code: int) -> str:
    return enum_names(enum).get(code, f"{enum.__name__}({code})")


def vector(value: Array | int) -> Array:
    """The result of an `AsNumpy` accessor, which is 0 for a vector that is absent."""
    return value if isinstance(value, np.ndarray) else np.empty(0, np.uint8)


def _field_offset(table: Any, slot: int) -> int:
    return int(table._tab.Offset(_VTABLE_HEADER_BYTES + 2 * slot))


def text(table: Any, slot: int) -> str:
    """A string field. The generated accessors would cut one short at the end of the file."""
    offset = _field_offset(table, slot)
    if not offset:
        return ""
    characters: Array = table._tab.GetVectorAsNumpy(number_types.Uint8Flags, offset)
    return characters.tobytes().decode(errors="replace")


def uint32_field(table: Any, slot: int) -> int:
    offset = _field_offset(table, slot)
    return int(table._tab.Get(number_types.Uint32Flags, table._tab.Pos + offset)) if offset else 0


def int32_fields(table: Any, count: int) -> list[int]:
    """The first fields of a union's table, which the `tflite` package has no class for."""
    offsets = (table.Offset(_VTABLE_HEADER_BYTES + 2 * slot) for slot in range(count))
    return [table.Get(number_types.Int32Flags, table.Pos + each) if each else 0 for each in offsets]


def has_fields_from(table: Any, first_slot: int) -> bool:
    raw = table._tab
    vtable = raw.Pos - raw.Get(number_types.SOffsetTFlags, raw.Pos)
    slots = (raw.Get(number_types.VOffsetTFlags, vtable) - _VTABLE_HEADER_BYTES) // 2
    return any(_field_offset(table, slot) for slot in range(first_slot, slots))


def appended_bytes(file: bytes, offset: int, size: int, owner: str) -> Array:
    """Data that follows the flatbuffer in the same file, as in models that may exceed 2 GB."""
    if offset + size > len(file):
        raise damaged(f"the data of {owner} ends at byte {offset + size:,} of {len(file):,}")
    return np.frombuffer(file, np.uint8, size, offset)
