"""The one place where a user's files are written, and the rule for what may be replaced.

A result replaces an earlier result of its kind, and never a file that the command reads.
"""

from __future__ import annotations

import errno
import mmap
import os
import re
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from nodestep_proto.errors import UsageError
from nodestep_proto.support.text import printable

FilePath = str | os.PathLike[str]

DRAFT_NAME = re.compile(r"\.(.+)\.\d+\.tmp", re.DOTALL)
_DRAFT_STEM_CHARS = 50  # A name has at most 255 bytes, and a character up to four.

_sources: list[Path] = []


@dataclass(frozen=True)
class FileKind:
    name: str
    """As in "it is not a dump"."""
    recognizes: Callable[[mmap.mmap], object]
    """Whether a file's content is an earlier result of this kind. Its name proves nothing."""
    executable: bool = False

    def require_writable(self, path: FilePath) -> None:
        with writing(path):
            if os.path.isdir(path):
                raise UsageError(f"cannot write {_shown(path)}: it is a folder")
            if os.path.exists(path) and not os.path.isfile(path):
                return  # A device or a pipe is written to, never replaced.
            folder = Path(os.path.realpath(path)).parent
            if not folder.is_dir():
                missing = os.path.dirname(path) or os.fspath(folder)
                raise UsageError(f"cannot write {_shown(path)}: there is no folder {missing!r}")
            if os.path.exists(path):
                require_unread(path)
                self._require_same_kind(path)
            if not all(os.access(each, os.W_OK) for each in (folder, path) if os.path.exists(each)):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))

    def _require_same_kind(self, path: FilePath) -> None:
        if os.path.getsize(path) == 0:  # As mktemp leaves it: there is nothing to lose.
            return
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            if not self.recognizes(data):
                raise UsageError(
                    f"writing {_shown(path)} would replace a file that is not {self.name}. "
                    "Give another name, or delete that file first"
                )


def starting_with(pattern: bytes) -> Callable[[mmap.mmap], object]:
    """Recognizes the files whose start matches a regular expression."""
    return lambda data: re.match(pattern, data, re.DOTALL) is not None


def protect(sources: Iterable[Path]) -> None:
    """Declares what this command reads. A folder stands for all that is in it."""
    _sources.extend(sources)


def require_unread(path: FilePath) -> None:
    """Refuses a file that this command reads, under whatever name or link."""
    resolved = Path(os.path.realpath(path))
    for source in _sources:
        if any(is_same_file(place, source) for place in (resolved, *resolved.parents)):
            what = f"a file in {_shown(source)}" if source.is_dir() else _shown(source)
            raise UsageError(
                f"writing {_shown(path)} would replace {what}, which this command reads. "
                "Give another name"
            )


def is_same_file(first: FilePath, second: FilePath) -> bool:
    try:
        return os.path.samefile(first, second)
    except (OSError, ValueError):
        return False


@contextmanager
def writing(path: FilePath) -> Iterator[None]:
    """Makes a failure of the system, such as a full disk, a plain error that names the file."""
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot write {_shown(path)}: {error.strerror or error}") from error
    except MemoryError as error:
        raise UsageError(f"cannot write {_shown(path)}: out of memory") from error


@contextmanager
def replacing(path: FilePath, kind: FileKind) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` if the rule allows it and the block ends well."""
    kind.require_writable(path)
    with writing(path):
        if os.path.exists(path) and not os.path.isfile(path):
            with open(path, "wb") as device:
                yield device
            return
        target = Path(os.path.realpath(path))
        clear_drafts(target)
        with _draft(target, 0o777 if kind.executable else 0o666) as (draft, file):
            yield file
            file.flush()
            os.fsync(file.fileno())
            if sys.platform == "win32":
                file.close()  # Windows cannot rename an open file.
            draft.replace(target)


def write_file(path: FilePath, kind: FileKind, data: bytes) -> None:
    with replacing(path, kind) as file:
        file.write(data)


def clear_drafts(target: Path) -> None:
    """Removes what killed writes of `target` left. A write that is under way holds its draft."""
    for draft in target.parent.glob(".*.tmp"):
        match = DRAFT_NAME.fullmatch(draft.name)
        if match and target.name in (match[1], match[1] + target.name[_DRAFT_STEM_CHARS:]):
            with suppress(OSError):
                if sys.platform == "win32":
                    draft.unlink()  # This fails while the file is open.
                elif draft.is_file():
                    with draft.open("rb") as file:
                        if _lock(file, wait=False):
                            draft.unlink()


@contextmanager
def _draft(target: Path, new_mode: int) -> Iterator[tuple[Path, BinaryIO]]:
    """A new file beside `target`, which has its permissions before it has any content."""
    earlier = target.stat() if target.exists() else None
    mode = 0o600 if earlier else new_mode
    number = int.from_bytes(os.urandom(4), "little")
    draft = target.with_name(f".{target.name[:_DRAFT_STEM_CHARS]}.{number}.tmp")
    try:
        while True:
            with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                with suppress(OSError):  # Some network file systems have no locks.
                    _lock(file, wait=True)
                # Another write may have cleared it just before it was locked.
                if draft.exists():
                    if earlier:
                        _copy_permissions(earlier, draft)
                    yield draft, file
                    return
    finally:
        draft.unlink(missing_ok=True)


def _lock(file: BinaryIO, *, wait: bool) -> bool:
    import filelock  # It is slow to import, and most commands write no file.

    return filelock.lock_descriptor(file.fileno(), blocking=wait)


def _copy_permissions(earlier: os.stat_result, draft: Path) -> None:
    mode = stat.S_IMODE(earlier.st_mode)
    if sys.platform != "win32":
        with suppress(OSError):  # Only root can give a file to another user.
            os.chown(draft, earlier.st_uid, -1)
        with suppress(OSError):
            os.chown(draft, -1, earlier.st_gid)
        if draft.stat().st_gid != earlier.st_gid:
            # Our own group must not gain what was meant for that one.
            mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    with suppress(PermissionError):  # FAT has no permissions.
        draft.chmod(mode)


def _shown(path: FilePath) -> str:
    return printable(os.fspath(path))
