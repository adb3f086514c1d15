"""Who may use the server: TLS, client certificates and the token."""

from __future__ import annotations

import hmac
import logging
import os
import secrets
import ssl
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import grpc

from nodestep_proto.errors import UsageError
from nodestep_proto.support import access, token_files
from nodestep_proto.support.text import printable

_log = logging.getLogger(__name__)
_MIN_TOKEN_CHARS = 16
_MADE_TOKEN_BYTES = 24


@dataclass
class Access:
    credentials: grpc.ServerCredentials | None = None
    token: str | None = field(default=None, repr=False)
    made_token: bool = False
    """Whether the server made the token itself, and so has to tell its owner."""
    token_path: Path | None = None

    @property
    def scheme(self) -> str:
        return "grpcs" if self.credentials else "grpc"

    def interceptors(self) -> list[grpc.ServerInterceptor]:
        if self.token is None:
            return []
        return [_TokenCheck(access.token_header(self.token), self.where_the_token_is)]

    @contextmanager
    def keeping_token(self, host: str, port: int) -> Iterator[None]:
        """Keeps the token where its owner's clients look for it."""
        path = token_files.token_path(host, port)
        assert self.token is not None
        with ExitStack() as kept:
            try:
                kept.enter_context(token_files.keeping(self.token, path))
                self.token_path = path
            except OSError as error:
                _log.warning(
                    "cannot keep the token in %s (%s), so clients will not find it. Set "
                    "XDG_STATE_HOME to a folder of yours, or give --token-file",
                    path.parent,
                    error.strerror or error,
                )
            yield

    def where_the_token_is(self) -> str:
        if not self.made_token:
            return "The token is the one in the server's --token-file or NODESTEP_TOKEN"
        if self.token_path is None:
            return "The server could not store its token, and prints it only to a terminal or pipe"
        return f"The token is in {printable(str(self.token_path))} on the server's machine"


def configure_access(
    host: str,
    certificate: str | None,
    key: str | None,
    client_ca: str | None,
    token_file: str | None,
    insecure: bool,
    no_token: bool = False,
) -> Access:
    token = access.given_token(token_file)
    # Workers and compilers inherit our environment.
    os.environ.pop(access.TOKEN_VARIABLE, None)
    if no_token and token is not None:
        raise UsageError(
            f"give either --no-token or a token (--token-file, {access.TOKEN_VARIABLE})"
        )
    if token is not None and len(token) < _MIN_TOKEN_CHARS:
        raise UsageError(
            f"the token needs {_MIN_TOKEN_CHARS} characters or more: try `openssl rand -hex 24`"
        )
    credentials = _tls(certificate, key, client_ca) if certificate or key or client_ca else None

    if not access.is_loopback(host) and not (credentials and token):
        if not insecure:
            raise UsageError(
                f"{host} is not loopback, so the server needs TLS (--tls-cert, --tls-key) and a "
                f"token (--token-file or {access.TOKEN_VARIABLE}). Or use an SSH tunnel, or on a "
                "network that you trust, --insecure"
            )
        risk = "read and alter its traffic" if token else "use this server"
        logging.warning("INSECURE: anyone who can reach %s can %s", host, risk)
    # Client certificates keep other users out already.
    if access.is_loopback(host) and not (token or client_ca or no_token):
        return Access(credentials, secrets.token_hex(_MADE_TOKEN_BYTES), made_token=True)
    return Access(credentials, token)


def _tls(certificate: str | None, key: str | None, client_ca: str | None) -> grpc.ServerCredentials:
    if not certificate or not key:
        raise UsageError("TLS needs both --tls-cert and --tls-key")
    pair = access.read_credential("key", key), access.read_credential("certificate", certificate)
    roots = access.read_credential("client CA", client_ca) if client_ca else None
    # gRPC would report a bad file only as a port that it cannot bind.
    try:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(os.path.expanduser(certificate), os.path.expanduser(key), "")
        if roots is not None:
            context.load_verify_locations(cadata=roots.decode("ascii", "ignore"))
    except (ssl.SSLError, ValueError) as error:
        raise UsageError(
            f"the TLS files must be PEM, and the key unencrypted and the certificate's own: {error}"
        ) from error
    return grpc.ssl_server_credentials([pair], roots, require_client_auth=roots is not None)


class _TokenCheck(grpc.ServerInterceptor):
    def __init__(self, header: str, whereabouts: Callable[[], str]) -> None:
        self._header, self._whereabouts = header.encode(), whereabouts

    def intercept_service(
        self, continuation: Callable[[Any], Any], handler_call_details: grpc.HandlerCallDetails
    ) -> Any:
        given = dict(handler_call_details.invocation_metadata or ()).get(access.TOKEN_HEADER, "")
        if hmac.compare_digest(str(given).encode(errors="replace"), self._header):
            return continuation(handler_call_details)
        return grpc.stream_stream_rpc_method_handler(self._refuse)

    def _refuse(self, requests: Any, context: grpc.ServicerContext) -> Any:
        problem = "the token is missing or wrong"
        _log.info("session refused to %s: %s", context.peer(), problem)
        context.abort(grpc.StatusCode.UNAUTHENTICATED, f"{problem}. {self._whereabouts()}")
