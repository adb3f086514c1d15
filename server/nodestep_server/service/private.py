"""The server that a client starts for itself. It ends when that client does.

Its one argument and its one line of output are JSON: the target and its settings in, and the
address or an error out.
"""

from __future__ import annotations

import gc
import json
import os
import select
import sys
import tempfile
import threading
from contextlib import suppress
from typing import Any

from nodestep_proto.errors import Error
from nodestep_server.service.environment import prepare_environment

_MAX_SOCKET_FOLDER_CHARS = 60
"""A socket's whole path has to fit about 100 bytes."""


def main() -> None:
    stop = threading.Event()
    threading.Thread(target=_watch_client, args=(os.getppid(), stop), daemon=True).start()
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
    parent = tempfile.gettempdir()
    if len(parent) > _MAX_SOCKET_FOLDER_CHARS or not parent.replace("/", "_").isidentifier():
        parent = "/tmp"
    # The folder's mode lets no other user reach the socket.
    with tempfile.TemporaryDirectory(prefix="nodestep-", dir=parent) as folder:
        address = f"unix:{folder}/socket"
        serve(state, address, Access(), lambda _: _tell_client(address=address), stop, public=False)


def _tell_client(**fields: str) -> None:
    # If the client has gone, _watch_client is about to notice.
    with suppress(BrokenPipeError):
        os.write(1, json.dumps(fields).encode() + b"\n")


def _watch_client(client: int, stop: threading.Event) -> None:
    """The client holds our standard input, but so may a process that it forked."""
    while os.getppid() == client and not select.select([0], [], [], 0.5)[0]:
        pass
    stop.set()
