"""The server that a client starts for itself. It ends when that client does.

Its one argument and its one line of output are JSON: the target and its settings in, and the
address and any token, or an error, out.
"""

from __future__ import annotations

import gc
import json
import os
import secrets
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from nodestep_proto.errors import Error
from nodestep_server.service.environment import prepare_environment

_MAX_SOCKET_FOLDER_CHARS = 60
"""A socket's whole path has to fit about 100 bytes."""


def main() -> None:
    stop = threading.Event()
    _watch_client(stop)
    prepare_environment()
    # Imports make many objects and no garbage.
    gc.set_threshold(100_000)
    try:
        _serve(stop, **json.loads(sys.argv[1]))
    except Error as error:
        _tell_client(error=type(error).__name__, message=str(error))
    # All is cleaned up and the client is waiting, so the interpreter's slow teardown is skipped.
    sys.stderr.flush()
    os._exit(0)


def _serve(stop: threading.Event, target: str, **settings: Any) -> None:
    from nodestep_server.backends.base import TargetSettings
    from nodestep_server.service.access import Access
    from nodestep_server.service.server import serve
    from nodestep_server.service.state import ServerState

    state = ServerState(target, TargetSettings(**settings), None, float("inf"), True)
    with _private_address() as (address, token):

        def announce(port: int) -> None:
            _tell_client(address=f"127.0.0.1:{port}" if token else address, token=token)

        serve(state, address, Access(token=token), announce, stop, public=False)


@contextmanager
def _private_address() -> Iterator[tuple[str, str | None]]:
    """Where to listen, and the token that it takes to keep other users out."""
    if sys.platform == "win32":
        yield "127.0.0.1:0", secrets.token_hex()
        return
    parent = tempfile.gettempdir()
    if len(parent) > _MAX_SOCKET_FOLDER_CHARS or not parent.replace("/", "_").isidentifier():
        parent = "/tmp"
    # The folder's mode lets no other user reach the socket.
    with tempfile.TemporaryDirectory(prefix="nodestep-", dir=parent) as folder:
        yield f"unix:{folder}/socket", None


def _tell_client(**fields: str | None) -> None:
    # If the client has gone, _watch_client is about to notice.
    with suppress(OSError):
        os.write(1, json.dumps(fields).encode() + b"\n")


def _watch_client(stop: threading.Event) -> None:
    """The client holds our standard input, but so may a process that it forked."""
    client, pipe = os.getppid(), os.dup(0)
    # On Windows, loading a library can hang while another thread reads the standard input.
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)

    def watch_pipe() -> None:
        os.read(pipe, 1)
        stop.set()

    def watch_parent() -> None:
        while os.getppid() == client and not stop.wait(0.5):
            pass
        stop.set()

    threading.Thread(target=watch_pipe, daemon=True).start()
    if hasattr(os, "fork"):
        threading.Thread(target=watch_parent, daemon=True).start()
