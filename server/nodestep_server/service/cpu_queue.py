"""Keeps the server's CPU quiet while a session is timing on it.

Calls take turns in the order of arrival. Any number may work side by side, but timing works alone.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from nodestep_server.backends.base import Cancelled

_WAITS_BEFORE_NOTICE = 30
_STALLED_AFTER_S = 1.0
"""A stream whose reader has not taken a message for this long has stopped working too."""


class CpuQueue:
    def __init__(self) -> None:
        self._turns: list[Turn] = []
        self._changed = threading.Condition(threading.Lock())

    @contextmanager
    def turn(
        self,
        abandoned: Callable[[], bool],
        *,
        alone: bool = False,
        notice: Callable[[str], None] | None = None,
    ) -> Iterator[Turn]:
        turn = Turn(self, alone, abandoned)
        try:
            self.wait_for(turn, notice)
            yield turn
        finally:
            with self._changed:
                if turn in self._turns:
                    self._turns.remove(turn)
                if self._turns:
                    self._changed.notify_all()

    def wait_for(self, turn: Turn, notice: Callable[[str], None] | None = None) -> None:
        with self._changed:
            turn.sending_since = None
            if turn not in self._turns:
                self._turns.append(turn)
            waits = 0
            while self._is_blocked(turn):
                waits += 1
                if notice and waits == _WAITS_BEFORE_NOTICE:
                    notice("waiting for another session, since timing needs the server's CPU alone")
                if turn.abandoned():
                    raise Cancelled
                self._changed.wait(0.1)

    def _is_blocked(self, turn: Turn) -> bool:
        if self._turns[0] is turn:
            return False
        self._turns = [each for each in self._turns if not each.is_stalled()]
        return any(turn.alone or each.alone for each in self._turns[: self._turns.index(turn)])


class Turn:
    def __init__(self, queue: CpuQueue, alone: bool, abandoned: Callable[[], bool]) -> None:
        self._queue, self.alone, self.abandoned = queue, alone, abandoned
        self.sending_since: float | None = None

    def is_stalled(self) -> bool:
        since = self.sending_since
        return since is not None and time.monotonic() - since > _STALLED_AFTER_S

    def sending(self) -> None:
        self.sending_since = time.monotonic()

    def sent(self) -> None:
        """A turn that stalled has lost its place, and queues again."""
        self._queue.wait_for(self)
