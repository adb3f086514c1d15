"""Errors as gRPC statuses, and back."""

from __future__ import annotations

from typing import Any, NoReturn

import grpc

from nodestep_proto import errors
from nodestep_proto.generated import types_pb2 as types

_DETAIL_KEY = "nodestep-error-bin"
_MAX_MESSAGE_CHARS = 20_000
_MAX_REASON_CHARS = 2_000

# A subclass comes before its base.
_CLASSES: list[tuple[type[errors.Error], types.ErrorKind, grpc.StatusCode]] = [
    (errors.StaleTensorError, types.ERROR_KIND_STALE_TENSOR, grpc.StatusCode.FAILED_PRECONDITION),
    (errors.UsageError, types.ERROR_KIND_USAGE, grpc.StatusCode.INVALID_ARGUMENT),
    (errors.ModelError, types.ERROR_KIND_MODEL, grpc.StatusCode.INVALID_ARGUMENT),
    (errors.TargetError, types.ERROR_KIND_TARGET, grpc.StatusCode.ABORTED),
    (errors.ExpiredError, types.ERROR_KIND_EXPIRED, grpc.StatusCode.NOT_FOUND),
    (errors.LinkError, types.ERROR_KIND_LINK, grpc.StatusCode.UNAVAILABLE),
    (errors.LimitError, types.ERROR_KIND_LIMIT, grpc.StatusCode.RESOURCE_EXHAUSTED),
    (errors.AccessError, types.ERROR_KIND_ACCESS, grpc.StatusCode.PERMISSION_DENIED),
    (errors.Error, types.ERROR_KIND_UNSPECIFIED, grpc.StatusCode.INTERNAL),
]


def abort(context: grpc.ServicerContext, error: errors.Error) -> NoReturn:
    kind, code = next((kind, code) for cls, kind, code in _CLASSES if isinstance(error, cls))
    detail = types.ErrorDetail(kind=kind, node=error.node)
    if error.reason != str(error):
        detail.reason = _sendable(error.reason, _MAX_REASON_CHARS)
    metadata: Any = ((_DETAIL_KEY, detail.SerializeToString()),)
    context.set_trailing_metadata(metadata)
    context.abort(code, _sendable(str(error), _MAX_MESSAGE_CHARS))


def _sendable(text: str, most_chars: int) -> str:
    if len(text) > most_chars:
        text = text[:most_chars] + " [cut short]"
    return text.encode(errors="backslashreplace").decode()


def sent_error(failure: grpc.RpcError) -> errors.Error | None:
    """The error that our server raised, or None if the call failed on its way."""
    metadata: Any = failure.trailing_metadata() or ()
    for key, value in metadata:
        if key == _DETAIL_KEY:
            detail = types.ErrorDetail.FromString(value)
            cls = next((cls for cls, kind, _ in _CLASSES if kind == detail.kind), errors.Error)
            node = detail.node if detail.HasField("node") else None
            return cls(failure.details() or "", node, reason=detail.reason)
    return None
