"""A fixed piece of work, timed beside the model, that shows how fast the machine is just then."""

from __future__ import annotations

import statistics
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nodestep._rpc.remote_session import RemoteSession, YardstickReading

QUIET_DRIFT = 0.1
"""A quiet machine's yardstick stays within this. Beyond it, a model may suffer far more than the
yardstick does, so its slowdown cannot be corrected for."""


@dataclass(frozen=True)
class Yardstick:
    """Readings taken before, between and after a model's measurements."""

    name: str
    median_seconds: tuple[float, ...]
    mean_seconds: tuple[float, ...]

    def drift(self, baseline: Yardstick | None) -> float:
        """How much slower the machine was than it can be, as a share.

        A median shows the CPU's own speed, so the worst counts. A mean also shows the time that
        other processes took. That slows all of a model's repeats only if it lasts, so a single
        disturbed reading does not count.
        """
        undisturbed = self.median_seconds
        if baseline and baseline.name == self.name:
            undisturbed += baseline.median_seconds
        slowest = max(*self.median_seconds, statistics.median(self.mean_seconds))
        return slowest / min(undisturbed) - 1

    def speedup(self, baseline: Yardstick | None) -> float:
        """How much faster the CPU was than for the baseline, as a share."""
        if not baseline or baseline.name != self.name:
            return 0
        before, now = (statistics.median(each.median_seconds) for each in (baseline, self))
        return max(before / now - 1, 0)


class YardstickReader:
    def __init__(self, session: RemoteSession, threads: int) -> None:
        self._session, self._threads = session, threads
        self._readings: list[YardstickReading] = []

    def read(self) -> None:
        """Does nothing for a board, which shares its CPU with no other process."""
        if self._session.target.name == "local" or self._session.model.engine:
            self._readings.append(self._session.time_yardstick(self._threads))

    def result(self) -> Yardstick | None:
        if not self._readings:
            return None
        return Yardstick(
            self._readings[0].name,
            tuple(each.median_seconds for each in self._readings),
            tuple(each.mean_seconds for each in self._readings),
        )
