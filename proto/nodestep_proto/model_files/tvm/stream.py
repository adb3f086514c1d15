"""TVM's binary notation: little-endian, unpadded, with a 64-bit count before every sequence."""

from __future__ import annotations

import struct
from typing import Any

from nodestep_proto.errors import ModelError


class Reader:
    def __init__(self, data: bytes | memoryview, what: str) -> None:
        self._data, self._position = memoryview(data), 0
        self.what = what

    @property
    def remaining(self) -> int:
        return len(self._data) - self._position

    def take(self, count: int) -> memoryview:
        if not 0 <= count <= self.remaining:
            raise ModelError(
                f"{self.what} is truncated or damaged: expected {count:,} bytes at offset "
                f"{self._position:,}, found {self.remaining:,}"
            )
        self._position += count
        return self._data[self._position - count : self._position]

    def unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(f"<{layout}", self.take(struct.calcsize(f"<{layout}")))

    def count(self) -> int:
        return int.from_bytes(self.take(8), "little")

    def text(self) -> str:
        return str(self.take(self.count()), "utf-8", "replace")

    def texts(self) -> list[str]:
        return [self.text() for _ in range(self.count())]
