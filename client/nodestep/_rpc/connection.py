"""A gRPC channel whose calls raise nodestep's errors."""

from __future__ import annotations

import functools
import itertools
import os
from collections.abc import Generator, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import grpc
from google.protobuf.message import Message

from nodestep._rpc.call_thread import CallThread
from nodestep._rpc.direct_calls import DirectCalls
from nodestep._rpc.endpoint import Endpoint
from nodestep_proto import API_REVISION, CHUNK_BYTES, VERSION, status
from nodestep_proto.errors import AccessError, Error, LimitError, LinkError
from nodestep_proto.generated import debugger_pb2 as pb
from nodestep_proto.methods import METHODS
from nodestep_proto.tensors import bulk_prefix, chunks

_Response = TypeVar("_Response", bound=Message)

_CONNECT_TIMEOUT_S = 10
_OPTIONS = [
    # Tensors come in chunks, but the description of a huge graph is one message.
    ("grpc.max_receive_message_length", 256 << 20),
    ("grpc.max_metadata_size", 256 << 10),
    ("grpc.absolute_max_metadata_size", 512 << 10),
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    ("grpc.enable_channelz", 0),
    ("grpc.max_reconnect_backoff_ms", 1_000),
    # Notices a server whose machine has gone without closing the connection.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
]


class _Bulk(NamedTuple):
    data: memoryview


def _parse_bulk(message: bytes) -> _Bulk | pb.ReadTensorResponse:
    """A full chunk is used where it lies."""
    prefix = bulk_prefix(CHUNK_BYTES)
    if len(message) == len(prefix) + CHUNK_BYTES and message.startswith(prefix):
        return _Bulk(memoryview(message)[len(prefix) :])
    return pb.ReadTensorResponse.FromString(message)


def with_bulk(request: Message, data: Sequence[memoryview]) -> bytes:
    """The request, serialized with these pieces as its `bytes data = 1`, in a single copy."""
    return b"".join([request.SerializeToString(), bulk_prefix(sum(map(len, data))), *data])


def _serialize(request: Message | bytes) -> bytes:
    return request if isinstance(request, bytes) else request.SerializeToString()


_PARSERS = {pb.ReadTensorResponse: _parse_bulk}
_UNARY = {each.response: each for each in METHODS.values() if each.shape == "unary_unary"}
_serial_numbers = itertools.count()


class Connection:
    """Each call is picked by the type of its response."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._name, self._metadata = endpoint.name, endpoint.metadata
        self.is_private = endpoint.is_private
        self._uses_tls = endpoint.credentials is not None
        self._thread = CallThread()
        self._direct: DirectCalls | None = None
        # Channels with equal options share a socket. This one keeps other connections off ours.
        options = [*_OPTIONS, ("nodestep.connection", next(_serial_numbers))]
        if endpoint.credentials:
            # TLS channels share no socket, so a second one could reorder calls.
            self._channel = grpc.secure_channel(endpoint.address, endpoint.credentials, options)
        else:
            open_channel = functools.partial(grpc.insecure_channel, endpoint.address, options)
            self._channel = open_channel()
            self._direct = DirectCalls(open_channel, self._thread)
        self._calls: dict[type[Message], Any] = {
            method.response: getattr(self._channel, method.shape)(
                method.path,
                _serialize,
                _PARSERS.get(method.response, method.response.FromString),
            )
            for method in METHODS.values()
        }
        self.server_version = ""
        self._process = os.getpid()

    def greet(self) -> None:
        request = pb.GetServerInfoRequest(client_version=VERSION, api_revision=API_REVISION)
        info = self.call(request, pb.GetServerInfoResponse, timeout_s=_CONNECT_TIMEOUT_S)
        if info.api_revision < API_REVISION:
            raise LinkError(
                f"{self._name} is nodestep {info.server_version}, which is too old for this "
                f"client: upgrade it to {VERSION}"
            )
        self.server_version = info.server_version

    def upload(self, files: Mapping[str, bytes]) -> str:
        if not files:
            return ""
        requests = (
            pb.UploadModelRequest(file_name="" if offset else name, data=piece)
            for name, data in files.items()
            for offset, piece in chunks(data)
        )
        return self.call(requests, pb.UploadModelResponse).model_id

    def call(
        self,
        request: Message | Iterable[Message],
        response: type[_Response],
        timeout_s: float | None = None,
    ) -> _Response:
        reply: _Response
        if response in _UNARY and self._direct and self._direct.is_usable():
            try:
                reply = self._direct.call(_UNARY[response], request, timeout_s, self._metadata)
            except grpc.RpcError as failure:
                raise self._error(failure) from None
        else:
            start = self._calls[response].future
            reply = self._thread.call(
                lambda: start(request, timeout_s, self._metadata), self._translate
            )
        return reply

    def stream(
        self, request: Message | bytes, response: type[_Response]
    ) -> Generator[_Response, None, None]:
        """Closing the generator cancels the call."""
        start = self._calls[response]
        return self._thread.stream(lambda: start(request, None, self._metadata), self._translate)

    def close(self) -> None:
        # A forked child would wait for ever on threads that only its parent has.
        if os.getpid() == self._process:
            if self._direct:
                self._direct.close()
            self._thread.run(self._channel.close, self._translate)

    def _translate(self, failure: Exception) -> Exception:
        return self._error(failure) if isinstance(failure, grpc.RpcError) else failure

    def _error(self, failure: grpc.RpcError) -> Error:
        if sent := status.sent_error(failure):
            return sent
        code, details = failure.code(), failure.details() or ""
        if code == grpc.StatusCode.UNIMPLEMENTED:
            if not self.server_version:
                return LinkError(f"{self._name} speaks gRPC, but is not a nodestep server")
            return LinkError(f"{self._name} lacks this call: upgrade it to nodestep {VERSION}")
        if code == grpc.StatusCode.UNAUTHENTICATED:
            return AccessError(
                f"{self._name} refused the call: {details}. Add ?token=TOKEN or ?token_file=FILE "
                "to the URL, or set NODESTEP_TOKEN; it is sent only over grpcs:// or to loopback"
            )
        if code == grpc.StatusCode.RESOURCE_EXHAUSTED:
            return LimitError(f"{self._name} refused the call: {details}")
        cause = details.rpartition("; last error: ")[2].removeprefix("UNKNOWN: ")
        if self.server_version:
            return LinkError(f"lost the connection to {self._name} ({cause})")
        if "refused" in cause:
            hint = "Is `nodestep-server serve` running?"
        elif self._uses_tls:
            hint = "Check ?ca=FILE, the name in its certificate, and whether it wants one of yours"
        else:
            hint = "If it uses TLS, write grpcs://"
        return LinkError(f"cannot reach {self._name} ({cause}). {hint}")
