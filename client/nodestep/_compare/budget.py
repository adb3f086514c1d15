"""How much time the further passes may take on a board's link."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager

from nodestep._session import Session

BUDGET_SECONDS = 9
_USUAL_BAUD = 115_200
_BITS_PER_BYTE = 10
_BYTES_PER_NODE = 100
"""Of the commands and replies of a memory check."""


def is_wired(session: Session) -> bool:
    return "://" in session.target.name


class Budget:
    def __init__(self, session: Session, is_limited: bool) -> None:
        self._left = BUDGET_SECONDS if is_limited and is_wired(session) else float("inf")
        self._input_bytes = sum(each.nbytes for each in session.inputs)
        self._memory_check_bytes = 2 * self._input_bytes + _BYTES_PER_NODE * len(session.nodes)
        # Until a pass has shown it to be faster, any link is taken for a serial one.
        baud = re.search(r"[?&]baud=([1-9]\d*)", session.target.name)
        self._seconds_per_byte = _BITS_PER_BYTE / (int(baud[1]) if baud else _USUAL_BAUD)
        self._pass_seconds = 0.0

    def note_pass(self, seconds: float) -> None:
        self._pass_seconds = seconds
        self._seconds_per_byte = min(self._seconds_per_byte, seconds / max(self._input_bytes, 1))

    def allows_memory_check(self) -> bool:
        seconds = self._memory_check_bytes * self._seconds_per_byte
        return max(seconds, 2 * self._pass_seconds) <= self._left

    def allows_passes(self, count: int, more_bytes: int = 0) -> bool:
        """`more_bytes` are what each sends besides the inputs."""
        return count * (self._pass_seconds + more_bytes * self._seconds_per_byte) <= self._left

    @contextmanager
    def spending(self) -> Iterator[None]:
        began = time.monotonic()
        yield
        self._left -= time.monotonic() - began
