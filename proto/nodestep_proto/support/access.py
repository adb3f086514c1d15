"""What both ends agree on about who may connect."""

from __future__ import annotations

import ipaddress
import os
from pathlib import Path

from nodestep_proto.errors import UsageError

TOKEN_VARIABLE = "NODESTEP_TOKEN"
TOKEN_HEADER = "authorization"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def read_credential(what: str, path: str | os.PathLike[str]) -> bytes:
    try:
        return Path(os.path.expanduser(path)).read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read the {what} {os.fspath(path)}: {error.strerror}") from error


def given_token(token_file: str | os.PathLike[str] | None) -> str | None:
    """The token in this file, or else in the environment."""
    if token_file:
        return read_credential("token file", token_file).decode("utf-8-sig", "replace").strip()
    return os.environ.get(TOKEN_VARIABLE, "").strip() or None


def token_header(token: str) -> str:
    if not token or not token.isascii() or not token.isprintable():
        raise UsageError("a token must be one line of printable ASCII")
    return f"Bearer {token}"
