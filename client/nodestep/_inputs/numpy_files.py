"""Reads .npy and .npz files, by their content rather than their names. Nothing is unpickled."""

from __future__ import annotations

import io
import lzma
import shutil
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np

from nodestep._inputs.source import MAX_ARRAY_BYTES, Source, too_large
from nodestep._model import Array
from nodestep_proto.errors import UsageError

NPY_MAGIC, ZIP_MAGIC = b"\x93NUMPY", b"PK\3\4"
_HELD_BYTES = 1 << 20
"""A larger array stays on disk, and is read a sample at a time."""
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, ValueError, RuntimeError)
_NPY_ERRORS = (ValueError, TypeError, SyntaxError, TokenError, EOFError, OverflowError, MemoryError)


class ArrayFile:
    """An .npy file, alone or as a member of an archive. Nothing is read until it is asked for."""

    def __init__(self, source: Source, member: zipfile.ZipInfo | None = None) -> None:
        self._source, self._member = source, member
        self.label = f"{member.filename} in {source.path}" if member else str(source.path)
        self._size = member.file_size if member else source.size
        self._held: Array | None = None
        self._unpacked: Path | None = None
        self._rows: Rows | None = None

    def stream(self) -> Rows | None:
        """None unless it is a large array, with its rows one after another."""
        if self._size > _HELD_BYTES and not (self._rows or self._unpacked):
            self._rows = Rows.of(self._source, self._member)
        return self._rows

    def whole(self) -> Array:
        if self._size > MAX_ARRAY_BYTES:
            raise too_large(self.label, MAX_ARRAY_BYTES)
        if self._member is None:
            return self._load(io.BytesIO(self._source.read(0, self._size)))
        with _archive(self._source) as archive:
            data = archive.read(self._member.filename)
        if not data.startswith(NPY_MAGIC):
            raise UsageError(f"{self.label} is not an .npy file")
        return self._load(io.BytesIO(data))

    def view(self) -> Array:
        """Do not keep the result: a memory map holds on to every page that was read through it."""
        if self._size <= _HELD_BYTES or self._source.data is not None:
            if self._held is None:
                self._held = self.whole()
            return self._held
        if self._member and not self._unpacked:
            self._unpacked = self._unpack(self._member)
        return self._load(self._unpacked or self._source.path)

    def _unpack(self, member: zipfile.ZipInfo) -> Path:
        folder = tempfile.mkdtemp(prefix="nodestep-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        path = Path(folder, "array.npy")
        with _archive(self._source) as archive, archive.open(member.filename) as packed:
            if not packed.peek(len(NPY_MAGIC)).startswith(NPY_MAGIC):  # type: ignore[attr-defined]
                raise UsageError(f"{self.label} is not an .npy file")
            try:
                with path.open("wb") as file:
                    shutil.copyfileobj(packed, file)
            except OSError as error:
                raise UsageError(f"cannot unpack {self.label} into {folder}: {error}") from error
        return path

    def _load(self, file: Path | io.BytesIO) -> Array:
        try:
            array = np.load(file, "r" if isinstance(file, Path) else None, allow_pickle=False)
        except OSError as error:
            raise UsageError(f"cannot read the input {self.label}: {error.strerror}") from error
        except _NPY_ERRORS as error:
            raise UsageError(
                f"{self.label} is damaged or cut short, or holds pickled Python objects, which "
                f"are never loaded. numpy says: {error}"
            ) from error
        end = array.offset + array.nbytes if isinstance(file, Path) else file.tell()
        if end != self._size:
            raise UsageError(
                f"{self.label} has {self._size - end:,} bytes after its array. Save one array "
                "in a file, with the samples along its first axis"
            )
        loaded: Array = array
        return loaded


class Rows:
    """Keeps an array's file open. In an archive, reaching an earlier row unpacks it again."""

    def __init__(
        self, source: Source, kind: str, file: IO[bytes], outline: Array, opened: ExitStack
    ) -> None:
        self._source, self._kind = source, kind
        self._file, self._start, self.outline = file, file.tell(), outline
        weakref.finalize(self, opened.close)

    @classmethod
    def of(cls, source: Source, member: zipfile.ZipInfo | None) -> Rows | None:
        """None for an unusual or damaged array, which numpy then reads or reports."""
        with ExitStack() as opened:
            file: IO[bytes]
            if member:
                archive = opened.enter_context(_archive(source))
                file, size = opened.enter_context(archive.open(member.filename)), member.file_size
            else:
                file, size = opened.enter_context(source.open()), source.size
            try:
                if np.lib.format.read_magic(file) != (1, 0):
                    return None
                shape, by_columns, dtype = np.lib.format.read_array_header_1_0(file)
                outline = np.broadcast_to(np.zeros((), dtype), shape)
            except _NPY_ERRORS:
                return None
            if by_columns or dtype.hasobject or file.tell() + outline.nbytes != size:
                return None
            return cls(source, ".npz" if member else ".npy", file, outline, opened.pop_all())

    def read(self, index: int) -> Array:
        row = self.outline[index, ...]
        try:
            self._file.seek(self._start + index * row.nbytes)
            return np.frombuffer(self._file.read(row.nbytes), row.dtype).reshape(row.shape)
        except (*_ZIP_ERRORS, OSError) as error:
            raise _damaged(self._source, error, self._kind) from error


def read_rows(view: Array, indices: Sequence[int]) -> Array:
    """Reads from the file if possible, since touching a memory map loads megabytes around it."""
    if not (isinstance(view, np.memmap) and view.filename and view.flags.c_contiguous):
        return np.array(view[list(indices)])
    rows = np.empty((len(indices), *view.shape[1:]), view.dtype)
    with Source(Path(view.filename)).open() as file:
        for k, index in enumerate(indices):
            row = rows[k, ...]
            file.seek(view.offset + index * row.nbytes)
            row[...] = np.frombuffer(file.read(row.nbytes), row.dtype).reshape(row.shape)
    return rows


def open_arrays(source: Source) -> dict[str | None, ArrayFile]:
    """The one array of an .npy file has no name."""
    start = source.read(0, len(NPY_MAGIC))
    if start == NPY_MAGIC:
        file = ArrayFile(source)
        file.view()  # Report a damaged file now, before it causes a less clear error.
        return {None: file}
    if not start.startswith(b"PK"):
        raise UsageError(f"{source.path} is {'not an .npy or .npz file' if start else 'empty'}")
    with _archive(source) as archive:
        members = archive.infolist()
    if not members:
        raise UsageError(f"{source.path} holds no arrays")
    for member in members:
        if member.filename == "[Content_Types].xml":
            raise UsageError(f"{source.path} is an Office document: save it as CSV")
        if member.file_size > MAX_ARRAY_BYTES:
            raise too_large(f"{member.filename} in {source.path}", MAX_ARRAY_BYTES)
    return {each.filename.removesuffix(".npy"): ArrayFile(source, each) for each in members}


def read_arrays(path: Path) -> dict[str | None, Array]:
    return {name: each.whole() for name, each in open_arrays(Source.of(path)).items()}


@contextmanager
def _archive(source: Source) -> Iterator[zipfile.ZipFile]:
    with source.open() as file:
        try:
            with zipfile.ZipFile(file) as archive:
                yield archive
        except (*_ZIP_ERRORS, OSError) as error:
            raise _damaged(source, error) from error


def _damaged(source: Source, error: Exception, kind: str = ".npz") -> UsageError:
    return UsageError(f"{source.path} is a damaged or truncated {kind} file: {error}")
