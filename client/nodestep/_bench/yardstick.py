"""A fixed piece of work, timed beside the model, that shows how fast the machine is just then."""

from __future__ import annotations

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
        """How much slower the machine was at its worst than it can be, as a share.

        The baseline also shows a lower clock frequency. Without one, only the time that other
        processes took is seen.
        """
        undisturbed = self.median_seconds
        if baseline and baseline.name == self.name:
            undisturbed += baseline.median_seconds
        return max(max(self.mean_seconds) / min(undisturbed) - 1, 0)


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
