"""A server's URL: where it is, and the credentials to show it."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

import grpc

from nodestep._rpc.url_token import UrlWithToken
from nodestep_proto.errors import UsageError
from nodestep_proto.support import access, token_files

_FILE_OPTIONS = ("ca", "cert", "key", "token_file")
_LOCALHOST_ADDRESSES = ("127.0.0.1", "::1")


@dataclass(frozen=True)
class Endpoint:
    address: str
    name: str
    """For messages."""
    credentials: grpc.ChannelCredentials | None = None
    metadata: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    is_private: bool = False
    """Whether this process started the server, for itself."""


def private_endpoint(address: str, token: str | None) -> Endpoint:
    return Endpoint(address, "the private server", metadata=_showing(token), is_private=True)


def parse_endpoint(target: str) -> Endpoint:
    """Each file can be a query option, such as ?ca=FILE, or a variable, such as NODESTEP_CA."""
    # The query is left out of messages, in case someone has put a secret in it.
    shown = target.partition("?")[0]
    try:
        url = urlsplit(target)
        valid = url.hostname and url.port and not (url.path.strip("/") or "@" in url.netloc)
    except ValueError:
        valid = False
    if not valid:
        raise UsageError("a server's address is grpc://HOST:PORT or grpcs://HOST:PORT")
    query = dict(parse_qsl(url.query.replace("+", "%2B"), keep_blank_values=True))
    if query.keys() - set(_FILE_OPTIONS):
        raise UsageError(
            f"the options of {shown} can be token, or a file as {', '.join(_FILE_OPTIONS)}"
        )
    files = {
        name: query.get(name) or os.environ.get(f"NODESTEP_{name.upper()}")
        for name in _FILE_OPTIONS
    }

    credentials = None
    if url.scheme == "grpcs":
        if bool(files["cert"]) != bool(files["key"]):
            raise UsageError("a client certificate needs both cert and key")
        ca, cert, key = (
            access.read_credential(name, path) if (path := files[name]) else None
            for name in ("ca", "cert", "key")
        )
        credentials = grpc.ssl_channel_credentials(ca, key, cert)
    elif query.keys() - {"token_file"}:
        raise UsageError(f"{shown} does not use TLS: write grpcs:// to give certificates")

    token = target.token if isinstance(target, UrlWithToken) else None
    is_named = token is not None or "token_file" in query
    address, is_loopback = url.netloc, access.is_loopback(url.hostname or "")
    if not (credentials or is_loopback):
        # A token never crosses a network in the clear.
        if is_named:
            raise UsageError("a token is sent only over grpcs://, or to loopback")
    elif is_loopback and not is_named and (own := _own_server(url.hostname or "", url.port or 0)):
        token = own.token
        # "localhost" could also lead to another user's listener. TLS checks the name itself.
        address = address if credentials else own.address
    elif token is None:
        token = access.given_token(files["token_file"])
    return Endpoint(address, f"the server at {shown}", credentials, _showing(token))


def _showing(token: str | None) -> tuple[tuple[str, str], ...]:
    return () if token is None else ((access.TOKEN_HEADER, access.token_header(token)),)


class _OwnServer(NamedTuple):
    address: str
    token: str


def _own_server(host: str, port: int) -> _OwnServer | None:
    """A running server of this user's that made its own token."""
    for each in _LOCALHOST_ADDRESSES if host == "localhost" else [host]:
        if token := token_files.find_token(each, port):
            return _OwnServer(f"[{each}]:{port}" if ":" in each else f"{each}:{port}", token)
    return None
