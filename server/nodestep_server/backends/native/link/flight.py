"""The requests that a host has sent ahead, without waiting for each one's reply."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator


class Flight:
    """It is true while the board has yet to confirm a request."""

    def __init__(self, most: int) -> None:
        self.most = most
        self._unsent: deque[tuple[int, bytes]] = deque()
        self._sent: deque[tuple[int, bytes]] = deque()
        self._allowed = most

    def __bool__(self) -> bool:
        return bool(self._sent or self._unsent)

    @property
    def has_unsent(self) -> bool:
        return bool(self._unsent)

    def add(self, exchange: int, request: bytes) -> None:
        self._unsent.append((exchange, request))

    def take_due(self) -> Iterator[tuple[int, bytes]]:
        """Each exchange and request for which the board has room now."""
        while self._unsent and len(self._sent) < self._allowed:
            self._sent.append(self._unsent.popleft())
            yield self._sent[-1]

    def exchanges(self) -> list[int]:
        """Those that the board may or may not have reached."""
        return [exchange for exchange, _ in (*self._sent, *self._unsent)]

    def confirm(self, exchange: int) -> bool:
        """The board runs requests in order, so this confirms the earlier ones too.

        Returns whether it was news.
        """
        exchanges = self.exchanges()
        if exchange not in exchanges:
            return False
        for _ in range(exchanges.index(exchange) + 1):
            (self._sent or self._unsent).popleft()
            self._allowed = min(self._allowed + 1, self.most)
        return True

    def go_back(self) -> None:
        """The board refuses all that follows a lost request, so the flight starts again at one."""
        self._unsent.extendleft(reversed(self._sent))
        self._sent.clear()
        self._allowed = 1
