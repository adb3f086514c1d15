"""Puts a reply together from pieces that may be missing, repeated or out of order."""

from __future__ import annotations

import heapq
from collections.abc import Iterator


class Reply:
    def __init__(self) -> None:
        self.unread = bytearray()
        self.received = 0
        """Every byte before this offset has arrived."""
        self._known_end = 0
        self._early: list[tuple[int, bytes]] = []

    @property
    def has_gaps(self) -> bool:
        return self.received < self._known_end

    def add(self, offset: int, data: bytes) -> bool:
        """Returns whether there is more to read now. Even an empty piece shows what is missing."""
        before = self.received
        self._known_end = max(self._known_end, offset + len(data))
        if data:
            heapq.heappush(self._early, (offset, data))
        while self._early and self._early[0][0] <= self.received:
            start, piece = heapq.heappop(self._early)
            fresh = piece[self.received - start :]
            self.unread += fresh
            self.received += len(fresh)
        return self.received > before

    def gaps(self) -> Iterator[tuple[int, int]]:
        """The offset and the length of each range that is known to be missing, in order."""
        reached = self.received
        for start, piece in [*sorted(self._early), (self._known_end, b"")]:
            if start > reached:
                yield reached, start - reached
            reached = max(reached, start + len(piece))
