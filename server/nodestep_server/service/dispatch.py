"""Binds handlers to the service's calls: `execute_node` answers ExecuteNode."""

from __future__ import annotations

import functools
import inspect
import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, NamedTuple, NoReturn, TypeVar

import grpc
from google.protobuf.message import Message

from nodestep_proto import status
from nodestep_proto.errors import Error, ExpiredError
from nodestep_proto.generated import debugger_pb2 as pb
from nodestep_proto.generated import types_pb2 as types
from nodestep_proto.methods import METHODS, SERVICES, Method
from nodestep_proto.support.shortages import shortage
from nodestep_proto.support.text import printable
from nodestep_server import limits
from nodestep_server.backends.base import Caller, Cancelled
from nodestep_server.events import Events
from nodestep_server.service.cpu_queue import CpuQueue, Turn
from nodestep_server.service.state import OpenSession, ServerState

_log = logging.getLogger(__name__)
_OPENING_METHODS = ("CheckLimits", "UploadModel", "OpenSession")
# A call is timing if its request says how to time.
_TIMING_REQUESTS = frozenset(
    method.request
    for method in METHODS.values()
    if isinstance(getattr(method.request(), "options", None), types.TimingOptions)
)


class Call(NamedTuple):
    server: ServerState
    context: grpc.ServicerContext

    def abandoned(self) -> bool:
        return not self.context.is_active()

    def caller(self) -> Caller:
        return Caller(Events(), self.abandoned, lambda: self.server.cpu.turn(self.abandoned))


_Handler = TypeVar("_Handler", bound=Callable[[Call, Any], Any])
_HANDLERS: dict[str, Callable[[Call, Any], Any]] = {}


def rpc(handler: _Handler) -> _Handler:
    _HANDLERS[handler.__name__.title().replace("_", "")] = handler
    return handler


def session_rpc(handler: Callable[[OpenSession, Any], Any]) -> None:
    """Registers a handler that has its session to itself while it runs."""

    def streaming(call: Call, request: Any) -> Iterator[Any]:
        with (
            _in_session(call, request) as (opened, turn),
            closing(handler(opened, request)) as replies,
        ):
            for reply in replies:
                turn.sending()
                yield reply
                turn.sent()

    def unary(call: Call, request: Any) -> Any:
        request_id = getattr(request, "request_id", 0)
        with _in_session(call, request) as (opened, _):
            if not request_id:
                return handler(opened, request)
            if opened.last_reply is None or opened.last_reply[0] != (request_id, type(request)):
                opened.last_reply = (request_id, type(request)), handler(opened, request)
            return opened.last_reply[1]

    rpc(functools.wraps(handler)(streaming if inspect.isgeneratorfunction(handler) else unary))


@contextmanager
def _in_session(call: Call, request: Any) -> Iterator[tuple[OpenSession, Turn]]:
    opened = call.server.session(request.session_id)
    is_timing = type(request) in _TIMING_REQUESTS
    if is_timing:
        _require_modest(request.options)
    with opened.taking_turn(call.abandoned):
        execution = opened.session.execution
        abandoned = execution.abandoned
        # Asking where a session stands costs the CPU next to nothing.
        cpu = CpuQueue() if isinstance(request, pb.GetSessionStateRequest) else opened.cpu
        with cpu.turn(abandoned, alone=is_timing, notice=execution.events.notice) as turn:
            started, limit_s = time.monotonic(), limits.current().timing_seconds
            if is_timing:
                execution.abandoned = lambda: abandoned() or time.monotonic() - started > limit_s
            try:
                yield opened, turn
            except Cancelled:
                if is_timing:
                    elapsed_s = math.ceil(time.monotonic() - started)
                    limits.require(
                        "timing_seconds", elapsed_s, "this timing was stopped after {} s"
                    )
                raise


def _require_modest(options: types.TimingOptions) -> None:
    repeat = options.repeat or 1
    asked_ms = repeat * (options.min_repeat_ms + options.cooldown_interval_ms)
    limits.require("repeats", repeat, "{} repeats were asked for")
    limits.require("timed_calls", repeat * options.number, "{} timed calls were asked for")
    limits.require("timing_seconds", asked_ms / 1000, "this timing would take {} s or more")


def _for_client(method: Method, error: Exception) -> Error:
    if isinstance(error, Error):
        return error
    if isinstance(error, Cancelled | grpc.RpcError):
        return ExpiredError("the call was cancelled, or its session was closed")
    _log.error("%s failed", method.name, exc_info=error)
    return Error(f"the server failed in {method.name}, which is a bug: {error!r}")


def _subject(server: ServerState, request: Any) -> str:
    """The model that a call is about, if it names one."""
    with suppress(Error):
        if getattr(request, "session_id", ""):
            return server.session(request.session_id).session.name
        if hasattr(request, "model_id"):
            return server.model(request.model_id).name
    return "this call"


def _fail(call: Call, method: Method, request: Any, cause: Exception) -> NoReturn:
    context, plain = call.context, None
    if isinstance(cause, MemoryError | OSError):
        plain = shortage(cause, _subject(call.server, request), "the server")
    error = plain or _for_client(method, cause)
    if method.name in _OPENING_METHODS:
        _log.info("session refused to %s: %s", context.peer(), printable(str(error)))
    status.abort(context, error)


def _serialize(reply: Message | bytes) -> bytes:
    return reply if isinstance(reply, bytes) else reply.SerializeToString()


def _bind(method: Method, server: ServerState) -> Any:
    handler = _HANDLERS[method.name]

    def unary(request: Any, context: grpc.ServicerContext) -> Any:
        try:
            return handler(Call(server, context), request)
        except Exception as error:
            _fail(Call(server, context), method, request, error)

    def streaming(request: Any, context: grpc.ServicerContext) -> Iterator[Any]:
        replies = handler(Call(server, context), request)
        try:
            for reply in replies:  # noqa: UP028 - closing must not turn into a status
                yield reply
        except Exception as error:
            _fail(Call(server, context), method, request, error)
        finally:
            # The caller has gone, and with it any use for an error.
            with suppress(Error, Cancelled, OSError):
                replies.close()

    return getattr(grpc, f"{method.shape}_rpc_method_handler")(
        streaming if method.shape.endswith("stream") else unary,
        request_deserializer=method.request.FromString,
        response_serializer=_serialize,
    )


def bind_services(server: ServerState) -> list[grpc.GenericRpcHandler]:
    return [
        grpc.method_handlers_generic_handler(
            service,
            {
                name: _bind(each, server)
                for name, each in METHODS.items()
                if each.service == service
            },
        )
        for service in SERVICES
    ]
