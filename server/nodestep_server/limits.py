"""What a server refuses to spend. The defaults are well above real use; `--limit` changes them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace

from nodestep_proto.errors import LimitError, UsageError


@dataclass(frozen=True)
class Limits:
    model_bytes: int = 2 << 30
    uploaded_bytes: int = 4 << 30
    """All the uploads that the server holds at once."""
    archive_bytes: int = 2 << 30
    nodes: int = 200_000
    rank: int = 8
    arena_bytes: int = 2 << 30
    sessions: int = 32
    threads: int = 256
    timed_calls: int = 10_000_000_000
    """number x repeat, in one call."""
    repeats: int = 100_000
    timing_seconds: int = 3600
    """How long one call may keep the target busy with timing."""


_current = Limits()


def current() -> Limits:
    return _current


def configure(changes: Mapping[str, int]) -> None:
    """Called once, before serving."""
    global _current
    known = [field.name for field in fields(Limits)]
    for name in changes.keys() - known:
        raise UsageError(f"there is no limit {name!r}: the limits are {', '.join(known)}")
    _current = replace(Limits(), **changes)


def require(name: str, asked: float, what: str) -> None:
    """`what` has a {} for the amount asked."""
    limit = getattr(_current, name)
    if asked > limit:
        raise LimitError(
            f"{what.format(f'{asked:,.0f}')}, and this server allows {limit:,} "
            f"(nodestep-server serve --limit {name}=N)"
        )


def require_room(needed: int, available: int | None, what: str = "an arena") -> None:
    """For a limit of the target rather than of the server."""
    if available is not None and needed > available:
        raise LimitError(
            f"the model needs {what} of {needed:,} bytes, the target has {available:,}"
        )


def require_model_bytes(size: int) -> None:
    require("model_bytes", size, "the model has at least {} bytes")


def require_graph_size(*, nodes: int = 0, rank: int = 0) -> None:
    """Importers call this with what a file declares, before they build anything from it."""
    require("nodes", nodes, "the model has {} nodes")
    require("rank", rank, "the model has a tensor of {} dimensions")
