"""gdb://HOST:PORT and qemu:BOARD, with their options."""

from __future__ import annotations

import math
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

from nodestep_proto.errors import UsageError
from nodestep_server.firmware.boards import Board, emulated_board

_OPTIONS = {"interpreter": 0, "hz": 1, "timeout": 0.001}
"""With the least value of each."""


@dataclass(frozen=True)
class Address:
    name: str
    endpoint: tuple[str, int] | None
    board: Board | None
    interpreter: int | None
    hz: int | None
    timeout_s: float
    """For each reply of the stub."""

    @classmethod
    def parse(cls, url: str) -> Address:
        name, _, query = url.partition("?")
        given = parse_qsl(query, keep_blank_values=True)
        options = {key: _number(key, text) for key, text in given}
        if len(options) != len(given):
            raise UsageError(f"{url}: an option is given twice")
        is_emulated = name.startswith("qemu:")
        return cls(
            name,
            None if is_emulated else _endpoint(name),
            emulated_board(name.removeprefix("qemu:")) if is_emulated else None,
            int(options["interpreter"]) if "interpreter" in options else None,
            int(options["hz"]) if "hz" in options else None,
            options.get("timeout", 10),
        )


def _endpoint(url: str) -> tuple[str, int]:
    try:
        parts = urlsplit(url)
        if parts.hostname and parts.port and not parts.path.strip("/"):
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise UsageError(
        f"a stub's address is gdb://HOST:PORT, such as gdb://localhost:3333, not {url}"
    )


def _number(key: str, text: str) -> float:
    if key not in _OPTIONS:
        raise UsageError(f"a stub's options are {', '.join(_OPTIONS)}, and not {key!r}")
    try:
        value = int(text) if key == "interpreter" else float(text)
    except ValueError:
        value = math.nan
    if not _OPTIONS[key] <= value < 2**40:
        raise UsageError(f"{key} must be a number from {_OPTIONS[key]}, not {text!r}")
    return value
