"""The errors of nodestep. They cross the wire and keep their class: see status.py."""

from __future__ import annotations


class Error(Exception):
    """Anything that nodestep raises. Code reads these fields, never the message.

    `node` is the index of the node concerned, if one is. `reason` is the cause alone, for use in
    another sentence: the message without the name of the node that failed, and without advice.
    """

    def __init__(self, message: str, node: int | None = None, *, reason: str = "") -> None:
        super().__init__(message)
        self.node = node
        self.reason = reason or message


class UsageError(Error):
    """A call was wrong: a bad shape, type, name or index, or an input left unset."""


class StaleTensorError(UsageError):
    """The tensor does not hold its value at this cursor."""


class ModelError(Error):
    """The model cannot be read, or cannot run on this target."""


class TargetError(Error):
    """The target failed: a kernel crashed, hung or gave up, or a weight is damaged."""


class LinkError(Error):
    """The server or the board cannot be reached."""


class ExpiredError(LinkError):
    """The server no longer has this session or upload."""


class LimitError(Error):
    """Something is larger than the target or the server allows, or is in use."""


class AccessError(Error):
    """The server does not allow this."""
