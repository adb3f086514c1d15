"""One session owns a board at a time, among all the servers on this machine."""

from __future__ import annotations

import hashlib
import os
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from nodestep_proto.errors import LimitError, TargetError
from nodestep_server.backends.base import Cancelled
from nodestep_server.backends.native.link.addresses import Address
from nodestep_server.events import Events
from nodestep_server.model.options import ModelOptions

# The folder is one that all users may write, and not TMPDIR, which differs from user to user.
if sys.platform == "win32":
    _FOLDER, _OPEN_FLAGS = os.environ.get("PUBLIC", r"C:\Users\Public"), os.O_RDWR | os.O_BINARY
    _NOTE_AT = 1  # The lock is on the first byte, which others then cannot read.
else:
    _FOLDER, _OPEN_FLAGS = "/tmp", os.O_RDWR | os.O_NOFOLLOW
    _NOTE_AT = 0
_RETRY_S = 0.1
_NOTE_BYTES = 256


def claim(
    address: Address, options: ModelOptions, events: Events, abandoned: Callable[[], bool]
) -> Callable[[], None]:
    """Returns what gives the board up. The end of the process does so too."""
    name = hashlib.sha256(os.fsencode(address.identity)).hexdigest()[:16]
    path = os.path.join(_FOLDER, f"nodestep-board-{name}.lock")
    deadline, has_told = time.monotonic() + options.wait_s, False
    while True:
        with ExitStack() as opened:
            file = _open_lock(path)
            opened.callback(os.close, file)
            if _try_lock(file):
                if not os.fstat(file).st_nlink:  # Its last owner removed it after we opened it.
                    continue
                os.lseek(file, _NOTE_AT, os.SEEK_SET)
                note = (
                    f"{options.client_name[:150] or 'a session'} since {time.strftime('%F %T %Z')}"
                )
                os.write(file, note.encode().ljust(_NOTE_BYTES))
                opened.callback(_remove, path)
                return opened.pop_all().close
            os.lseek(file, _NOTE_AT, os.SEEK_SET)
            owner = os.read(file, _NOTE_BYTES).decode(errors="replace").strip() or "a session"
        if abandoned():
            raise Cancelled
        if not time.monotonic() < deadline:
            waited = f"after {options.wait_s:g} s" if options.wait_s else ""
            raise LimitError(
                f"{address.url} is in use by {owner}"
                + (f", still {waited}" if waited else ". To wait for it, give --wait SECONDS")
            )
        if not has_told:
            events.notice(f"waiting for {address.url}, which is in use by {owner}")
            has_told = True
        time.sleep(_RETRY_S)


def _remove(path: str) -> None:
    # Another user's file stays, as does an open one on Windows. Either serves the next session.
    with suppress(OSError):
        os.unlink(path)


def _open_lock(path: str) -> int:
    try:
        while True:
            with suppress(FileNotFoundError):
                return os.open(path, _OPEN_FLAGS)
            with suppress(FileExistsError):
                file = os.open(path, _OPEN_FLAGS | os.O_CREAT | os.O_EXCL)
                if sys.platform != "win32":
                    os.fchmod(file, 0o666)
                return file
    except OSError as error:
        raise TargetError(f"cannot open the board's lock {path}: {error.strerror}") from error


def _try_lock(file: int) -> bool:
    import filelock  # It is slow to import, and only real boards need it.

    # FileLock would refuse a file in /tmp that another user's server made.
    os.lseek(file, 0, os.SEEK_SET)
    return filelock.lock_descriptor(file, blocking=False)
