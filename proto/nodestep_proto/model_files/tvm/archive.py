"""Reads a tar file in memory, up to a limit."""

from __future__ import annotations

import gzip
import io
import tarfile
import zlib
from pathlib import PurePosixPath

from nodestep_proto import CHUNK_BYTES
from nodestep_proto.errors import LimitError, ModelError

_BLOCK = 512
_DAMAGE = (
    tarfile.TarError,
    zlib.error,
    gzip.BadGzipFile,
    OverflowError,
    RecursionError,
    ValueError,
)


def read_archive(data: bytes, limit: int) -> dict[str, bytes]:
    """Its regular files, by normalised path."""
    files: dict[str, bytes] = {}
    room = limit
    try:
        if data.startswith(b"\x1f\x8b"):
            data = _decompress(data, limit)
        with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
            for member in archive:
                path = _checked_path(member)
                room -= member.size
                if room < 0:
                    raise _too_large(limit)
                if member.isfile() and (file := archive.extractfile(member)):
                    files[path] = file.read()
            # tarfile takes a cut or a damaged header for the archive's end.
            if data[archive.offset : archive.offset + _BLOCK] != bytes(_BLOCK):
                raise tarfile.ReadError("it has no end marker")
    except EOFError:
        raise ModelError("the archive is truncated: the compressed data ends early") from None
    except _DAMAGE as error:
        raise ModelError(f"the archive is truncated or damaged: {error}") from None
    return files


class _LimitedGzip(gzip.GzipFile):
    """Refuses a read or a seek that would end past the limit, before it unpacks anything."""

    def __init__(self, data: bytes, limit: int) -> None:
        super().__init__(fileobj=io.BytesIO(data))
        self._limit = limit

    def read(self, size: int | None = -1) -> bytes:
        self._require_within(self.tell() + (size or 0))
        return super().read(size)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_SET:
            self._require_within(offset)
        return super().seek(offset, whence)

    def _require_within(self, end: int) -> None:
        if end > self._limit:
            raise _too_large(self._limit)


def _decompress(data: bytes, limit: int) -> bytes:
    """A first pass keeps nothing, and stops at the first header that goes past the limit."""
    with _LimitedGzip(data, limit) as stream:
        with tarfile.open(fileobj=stream, mode="r:") as archive:
            archive.getmembers()
        while stream.read1(CHUNK_BYTES):
            if stream.tell() > limit:
                raise _too_large(limit)
        size = stream.tell()
        stream.rewind()
        return stream.read(size)


def _checked_path(member: tarfile.TarInfo) -> str:
    path = PurePosixPath(member.name.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts:
        raise ModelError(f"the archive has a path that leaves its folder: {member.name!r}")
    if member.size < 0:
        raise tarfile.ReadError(f"{member.name!r} has a negative size")
    if not member.isfile() and not member.isdir():
        raise ModelError(
            f"the archive's {member.name!r} is a link or a device, which could lead outside its "
            "folder"
        )
    return str(path)


def _too_large(limit: int) -> LimitError:
    return LimitError(f"the archive unpacks to more than the limit of {limit:,} bytes")
