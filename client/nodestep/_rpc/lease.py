"""Holds a session open on its server, keeps its calls in order, and closes it."""

from __future__ import annotations

import itertools
import os
import threading
import weakref
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

from google.protobuf.message import Message

from nodestep._model import TensorInfo
from nodestep._rpc.connection import Connection, with_bulk
from nodestep._rpc.data_sets import SampleRun
from nodestep._rpc.direct_calls import DirectCalls
from nodestep._rpc.events import EventWatcher, notice
from nodestep._rpc.guard import SessionGuard
from nodestep._rpc.private_server import halts_a_program
from nodestep._rpc.trace import Trace
from nodestep_proto.errors import LinkError, UsageError
from nodestep_proto.generated import data_sets_pb2, passes_pb2
from nodestep_proto.generated import debugger_pb2 as pb

_Response = TypeVar("_Response", bound=Message)
_Result = TypeVar("_Result")

_CLOSE_TIMEOUT_S = 10
_inherited: list[ExitStack] = []


class Lease:
    """Closing or dropping it ends the session on the server."""

    def __init__(self, connection: Connection, session_id: str, target: str) -> None:
        self._connection, self.session_id = connection, session_id
        self._request_ids = itertools.count(1)
        self._restoring: passes_pb2.RestorePassRequest | None = None
        """Kept until it is answered, so that the next call repeats it after an interrupt."""
        self.guard = SessionGuard()
        self.trace: Trace | None = None
        """A trace that may still be arriving."""
        self._runs: list[SampleRun] = []
        """Batches of samples that may still be running."""
        self.is_lent = False
        self.resources = ExitStack()
        """Closed after the session."""
        watcher = EventWatcher(connection, session_id)
        self._close = weakref.finalize(
            self, _end_dropped, os.getpid(), connection, session_id, target, watcher, self.resources
        )

    def close(self) -> None:
        if self.trace:
            self.trace.cancel(UsageError("the session was closed before its trace was read"))
        self._cancel_runs()
        if finalizer := self._close.detach():
            _end(*finalizer[2])

    def call(self, request: Message, response: type[_Response]) -> _Response:
        self.address(request)
        return self._connection.call(request, response)

    def stream(
        self, request: Message, response: type[_Response]
    ) -> Generator[_Response, None, None]:
        self.address(request)
        return self._connection.stream(request, response)

    def start_samples(
        self,
        request: data_sets_pb2.RunSamplesRequest,
        data: Sequence[memoryview],
        outputs: Sequence[TensorInfo],
    ) -> SampleRun:
        """Does not wait for earlier batches, so that the target has the next one at hand."""
        self._runs = [run for run in self._runs if not run.is_over]
        if self._runs:
            request.session_id = self.session_id
        else:
            self.address(request)
        message = with_bulk(request, data)
        responses = self._connection.stream(message, data_sets_pb2.RunSamplesResponse)
        self._runs.append(SampleRun(responses, outputs))
        return self._runs[-1]

    def address(self, request: Any) -> None:
        """Makes `request` the session's next one."""
        self.settle()
        self.guard.require_own_inputs()
        request.session_id = self.session_id
        if hasattr(request, "request_id"):
            request.request_id = next(self._request_ids)

    def settle(self) -> None:
        """Finishes what earlier calls left under way."""
        if not self._close.alive:
            raise UsageError("the session is closed")
        if self.trace:
            self.trace.settle()
            self.trace = None
        for run in self._runs:
            run.wait()
        if self._restoring:
            self._connection.call(self._restoring, passes_pb2.RestorePassResponse)
            self._restoring = None

    def lend(self, work: Callable[[], _Result]) -> _Result:
        """Saves the pass, does `work`, and restores the pass."""
        saved = self.call(passes_pb2.SavePassRequest(), passes_pb2.SavePassResponse)
        restoring = passes_pb2.RestorePassRequest(
            session_id=self.session_id, pass_id=saved.pass_id, request_id=next(self._request_ids)
        )
        was_lent = self.is_lent
        try:
            self.is_lent = True
            return work()
        finally:
            self._restoring, self.is_lent = restoring, was_lent
            if self.trace:
                self.trace.interrupt()
            self._cancel_runs()
            # If the server is out of reach, the next call tries again and says so.
            with suppress(LinkError):
                if self._close.alive:
                    self.settle()

    def _cancel_runs(self) -> None:
        for run in self._runs:
            run.cancel()


def _end_dropped(*arguments: Any) -> None:
    """The garbage collector may run this on a thread that closing would have to wait for."""
    if threading.current_thread().daemon or DirectCalls.is_calling:
        threading.Thread(target=_end, args=arguments, daemon=False).start()
    else:
        _end(*arguments)


def _end(
    owner: int,
    connection: Connection,
    session_id: str,
    target: str,
    watcher: EventWatcher,
    resources: ExitStack,
) -> None:
    if os.getpid() != owner:
        # A forked child leaves its parent's session and server alone, even when it is collected.
        _inherited.append(resources)
        return
    with resources:
        request = pb.CloseSessionRequest(session_id=session_id)
        # A server that cannot be reached frees the session itself, after its time-out.
        with suppress(LinkError):
            if halts_a_program(target):
                _wait_for_release(connection, request, target)
            else:
                connection.call(request, pb.CloseSessionResponse, _CLOSE_TIMEOUT_S)
        watcher.finish()


def _wait_for_release(connection: Connection, request: pb.CloseSessionRequest, target: str) -> None:
    """With no deadline, since a slow probe may need minutes and the server reports a failure last.

    The server limits the wait for each of the stub's replies, and pings find a dead server.
    """
    try:
        connection.call(request, pb.CloseSessionResponse)
    except (LinkError, KeyboardInterrupt):
        notice(
            f"the server has not confirmed that the program on {target} was put back and let go. "
            "If it does not run as before, reset it"
        )
        raise
