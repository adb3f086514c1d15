"""What the host has learned of a line: how slow it is, and how often it damages a byte."""

from __future__ import annotations

import math
import statistics
from collections import deque

from nodestep_server.backends.native.link.wire import Wire

FRAME_OVERHEAD_BYTES = 17
"""What a frame of a reply takes on the wire, beyond the reply's bytes."""
_MIN_PIECE_BYTES = 32
_MEMORY_BYTES = 8000
"""An error counts for less and less as this much traffic follows it."""
_TRUSTED_BYTES = 500
"""A new line counts as having carried this much without an error."""
_NOISY_RATE = 1 / 5000
_WORTH_A_CHANGE = 1.3
_SHORT_REQUEST_BYTES = 40
_USUAL_BYTE_S = 10 / 115_200
_SAMPLES = 15


class Line:
    def __init__(self, wire: Wire, round_trip_s: float) -> None:
        self._wire = wire
        self._round_trips = deque([round_trip_s], _SAMPLES)
        self._byte_times: deque[float] = deque(maxlen=_SAMPLES)
        self.round_trip_s = round_trip_s
        self._errors, self._bytes = 0.0, float(_TRUSTED_BYTES)
        self._counted = self._totals()
        self._pieces: dict[bool, int] = {}

    @property
    def byte_s(self) -> float:
        """How long a byte takes to the board, or 0 until that is known."""
        return self._wire.byte_s or min(self._byte_times, default=0)

    @property
    def shortest_round_trip_s(self) -> float:
        return min(self._round_trips)

    @property
    def is_noisy(self) -> bool:
        return self._error_rate() > _NOISY_RATE

    def note_answer(self, request_bytes: int, seconds: float) -> None:
        """Only for a request that was sent once, since otherwise its time is ambiguous."""
        if request_bytes < _SHORT_REQUEST_BYTES:
            self._round_trips.append(seconds)
            # The slower answers include the board's work.
            self.round_trip_s = statistics.median_low(self._round_trips)
        else:
            self._byte_times.append(max(seconds - self.shortest_round_trip_s, 0) / request_bytes)

    def note_lost_request(self) -> None:
        self._errors += 1

    def piece_bytes(self, most: int, *, waits: bool) -> int:
        """How much a frame should carry. `waits` says that each one costs a round trip.

        With an overhead of h bytes and an error rate p, a frame that carries n delivers the share
        n / (n + h) * exp(-p * (n + h)) of the line. This is the n at which that peaks.
        """
        overhead = float(FRAME_OVERHEAD_BYTES)
        if waits:
            overhead += self.round_trip_s / (self.byte_s or _USUAL_BYTE_S)
        rate = max(self._error_rate(), 1e-12)
        best = max(math.sqrt(overhead**2 / 4 + overhead / rate) - overhead / 2, _MIN_PIECE_BYTES)
        # After each change, frames that were lost no longer fit one frame when they are resent.
        chosen = self._pieces.get(waits, 0)
        if not best / _WORTH_A_CHANGE < chosen < best * _WORTH_A_CHANGE:
            chosen = self._pieces[waits] = int(best)
        return min(chosen, most)

    def _error_rate(self) -> float:
        (carried, damaged), before = self._totals(), self._counted
        self._counted = carried, damaged
        kept = math.exp((before[0] - carried) / _MEMORY_BYTES)
        self._errors = self._errors * kept + damaged - before[1]
        self._bytes = self._bytes * kept + carried - before[0]
        return self._errors / self._bytes

    def _totals(self) -> tuple[int, int]:
        wire = self._wire
        return wire.bytes_sent + wire.bytes_received, wire.decoder.damaged
