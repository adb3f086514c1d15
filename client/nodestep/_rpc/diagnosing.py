"""Reads a session's tensors in order to find a fault in them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from nodestep._rpc.remote_session import RemoteSession
from nodestep_proto.errors import Error


@contextmanager
def diagnosing(remote: RemoteSession) -> Iterator[None]:
    """Lets the session run even with damaged weights, which a comparison is there to find.

    An engine meanwhile takes the graph's outputs from the same run as the other tensors.
    """
    try:
        remote.set_diagnosing(True)
        yield
    finally:
        with suppress(Error):  # A session that is lost gives no more values anyway.
            remote.set_diagnosing(False)
