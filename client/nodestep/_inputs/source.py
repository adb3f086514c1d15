"""An input file that can be read more than once, and the limits on what is read whole."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from nodestep_proto.errors import LimitError, UsageError

MAX_FILE_BYTES = 1 << 30
"""An image, an ONNX tensor, or what comes through a pipe."""
MAX_TEXT_BYTES = 64 << 20
"""A C array, a list in brackets, a file of labels, or one line of a table."""
MAX_ARRAY_BYTES = 4 << 30
"""One array of an archive, unpacked."""


def too_large(what: str, limit: int) -> LimitError:
    return LimitError(
        f"{what} is larger than {limit >> 20:,} MiB, the limit for such input. Save the values as "
        ".npy, which is read a sample at a time"
    )


@dataclass(frozen=True)
class Source:
    path: Path
    data: bytes | None = None
    """The content of a pipe, which cannot be read twice."""

    @classmethod
    def of(cls, path: Path) -> Source:
        with cls(path).open() as file:
            if path.is_file():
                return cls(path)
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise too_large(str(path), MAX_FILE_BYTES)
        return cls(path, data)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        try:
            with self.path.open("rb") if self.data is None else io.BytesIO(self.data) as file:
                yield file
        except OSError as error:
            raise UsageError(f"cannot read the input {self.path}: {error.strerror}") from error

    @property
    def size(self) -> int:
        with self.open() as file:
            return file.seek(0, io.SEEK_END)

    def read(self, offset: int, length: int) -> bytes:
        with self.open() as file:
            file.seek(offset)
            return file.read(length)

    def read_whole(self, limit: int) -> bytes:
        size = self.size
        if size > limit:
            raise too_large(str(self.path), limit)
        return self.read(0, size)
