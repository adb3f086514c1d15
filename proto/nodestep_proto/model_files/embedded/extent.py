"""Verifies a TFLite model that lies among other data, and finds where it ends.

A flatbuffer does not state its length, so this follows each of its references.
"""

from __future__ import annotations

import struct

from nodestep_proto.errors import ModelError

IDENTIFIER = b"TFL3"
_SCHEMA_VERSION = 3
_STRING = 0

# For each table, its fields that refer to something, by their numbers in TFLite's schema. A number
# is the size of a vector's elements, a name is a table, and a list is a vector of tables.
_REFERENCES: dict[str, dict[int, int | str | list[str]]] = {
    "Model": {
        1: ["OperatorCode"],
        2: ["SubGraph"],
        3: _STRING,
        4: ["Buffer"],
        5: 4,
        6: ["Named"],
        7: ["SignatureDef"],
    },
    "OperatorCode": {1: _STRING},
    "SubGraph": {0: ["Tensor"], 1: 4, 2: 4, 3: ["Operator"], 4: _STRING},
    "Tensor": {0: 4, 3: _STRING, 4: "Quantization", 6: "Sparsity", 7: 4},
    "Quantization": {0: 4, 1: 4, 2: 4, 3: 8, 5: "Plain"},
    "Sparsity": {0: 4, 1: 4, 2: ["Plain"]},
    "Operator": {1: 4, 2: 4, 4: "Options", 5: 1, 7: 1, 8: 4, 12: "Plain"},
    "Buffer": {0: 1},
    "SignatureDef": {0: ["Named"], 1: ["Named"], 2: _STRING},
    "Named": {0: _STRING},
    "Dimensions": {0: 4},
    "VarHandleOptions": {0: _STRING, 1: _STRING},
    "Plain": {},
}
_OPTIONS = {17: "Dimensions", 30: "Dimensions", 111: "VarHandleOptions"}
"""By the code of their type: those of RESHAPE, SQUEEZE and VAR_HANDLE."""
_VERSION, _SUBGRAPHS, _OPTIONS_TYPE, _BUFFER_OFFSET, _BUFFER_SIZE = 0, 2, 3, 1, 2


class Verifier:
    """For all the candidates in one file, which together get time in proportion to its size."""

    def __init__(self, file_bytes: int) -> None:
        self._tables_left = file_bytes // 4 + 1000
        self._data = memoryview(b"")
        self._end = 0

    def model_bytes(self, data: memoryview) -> int | None:
        """The length of the model with which `data` starts, or None if it starts with none."""
        self._data, self._end = data, 0
        try:
            root = self._follow(0)
            fields = self._fields(root)
            if self._read("<I", fields[_VERSION]) != _SCHEMA_VERSION:
                return None
            if not self._read("<I", self._follow(fields[_SUBGRAPHS])):
                return None
            self._visit("Model", root)
        except LookupError:
            return None
        return min(self._end + -self._end % 4, len(data))

    def _visit(self, kind: str, table: int) -> None:
        fields = self._fields(table)
        for number, target in _REFERENCES[kind].items():
            if number not in fields:
                continue
            position = self._follow(fields[number])
            if isinstance(target, int):
                length = self._read("<I", position)
                self._cover(position + 4, length + 1 if target == _STRING else length * target)
            elif isinstance(target, list):
                for index in range(self._read("<I", position)):
                    self._visit(target[0], self._follow(position + 4 + 4 * index))
            elif target == "Options":
                code = self._read("B", fields[_OPTIONS_TYPE]) if _OPTIONS_TYPE in fields else 0
                self._visit(_OPTIONS.get(code, "Plain"), position)
            else:
                self._visit(target, position)
        if kind == "Buffer" and fields.keys() >= {_BUFFER_OFFSET, _BUFFER_SIZE}:
            self._cover(*(self._read("<Q", fields[n]) for n in (_BUFFER_OFFSET, _BUFFER_SIZE)))

    def _fields(self, table: int) -> dict[int, int]:
        """The position of each field that the table has, of the first 16."""
        self._tables_left -= 1
        if self._tables_left < 0:
            raise ModelError("its data refers to itself too often to be searched for a model")
        vtable = table - self._read("<i", table)
        vtable_bytes = self._read("<H", vtable)
        if vtable_bytes < 4:
            raise LookupError
        self._cover(vtable, vtable_bytes)
        self._cover(table, self._read("<H", vtable + 2))
        count = min((vtable_bytes - 4) // 2, 16)
        offsets = struct.unpack_from(f"<{count}H", self._data, vtable + 4)
        return {number: table + offset for number, offset in enumerate(offsets) if offset}

    def _follow(self, position: int) -> int:
        return position + self._read("<I", position)

    def _read(self, layout: str, position: int) -> int:
        self._cover(position, struct.calcsize(layout))
        return int(struct.unpack_from(layout, self._data, position)[0])

    def _cover(self, start: int, length: int) -> None:
        if start < 0 or start + length > len(self._data):
            raise LookupError
        self._end = max(self._end, start + length)
