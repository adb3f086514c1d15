"""Running out of memory or disk is no bug, and gets a plain error."""

from __future__ import annotations

import errno
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from nodestep_proto.errors import LimitError
from nodestep_proto.support.text import printable

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def out_of_memory(subject: str, machine: str = "this machine") -> LimitError:
    said = f"{machine} ran out of memory for {subject}. Free some, or use a larger machine"
    return LimitError(printable(said))


def shortage(error: Exception, subject: str, machine: str) -> LimitError | None:
    """What to say if `error` means that `machine` had no room for its work on `subject`."""
    code = error.errno if isinstance(error, OSError) else None
    if isinstance(error, MemoryError) or code == errno.ENOMEM:
        return out_of_memory(subject, machine)
    if isinstance(error, OSError) and code in DISK_FULL:
        # A failed write has no file name. A user's own files are reported where they are written.
        place = error.filename or f"a temporary file in {tempfile.gettempdir()}"
        said = f"{machine} cannot write {place} for {subject}: {error.strerror}. Free some space"
        return LimitError(printable(said))
    return None


@contextmanager
def naming_shortages(subject: str, machine: str = "this machine") -> Iterator[None]:
    try:
        yield
    except (MemoryError, OSError) as error:
        if plain := shortage(error, subject, machine):
            raise plain from error
        raise
