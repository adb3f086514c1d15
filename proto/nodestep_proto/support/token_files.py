"""Where a server keeps the token that it made, for its owner's clients to find.

There is one file for each listening address. The server holds a lock beside it for as long as it
runs, which tells a live token from one that a killed server left.
"""

from __future__ import annotations

import ipaddress
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

_LOCK_TIMEOUT_S = 10


def token_path(host: str, port: int) -> Path:
    """`host` is a numeric address. The name has the machine's too, since homes can be shared."""
    import platformdirs

    name = f"{socket.gethostname()}-{ipaddress.ip_address(host.strip('[]'))}-{port}"
    folder = platformdirs.user_state_path("nodestep", appauthor=False) / "tokens"
    return folder / quote(name, safe="")


@contextmanager
def keeping(token: str, path: Path) -> Iterator[None]:
    import filelock

    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    path.parent.chmod(0o700)
    with filelock.FileLock(f"{path}.lock", timeout=_LOCK_TIMEOUT_S):
        path.unlink(missing_ok=True)
        try:
            with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(token + "\n")
            yield
        finally:
            path.unlink(missing_ok=True)
            # Windows cannot delete an open file, and there filelock does so itself.
            with suppress(OSError):
                os.unlink(f"{path}.lock")


def find_token(host: str, port: int) -> str | None:
    """The token of this user's server at that address, if one is running."""
    path = token_path(host, port)
    try:
        token = path.read_text("ascii").strip()
        return token if _is_locked(path) else None
    except (OSError, UnicodeError):
        return None


def _is_locked(path: Path) -> bool:
    import filelock

    try:
        with filelock.FileLock(f"{path}.lock", timeout=0):
            return False
    except filelock.Timeout:
        return True
