"""Times, and the clock that took them."""

from __future__ import annotations

import numbers
import statistics
from dataclasses import dataclass
from typing import Any

import numpy as np

from nodestep_proto.errors import UsageError

_MAX_OPTION = 2**32 - 1


@dataclass(frozen=True)
class Clock:
    name: str
    hz: int
    virtual: bool
    """An emulator's clock counts instructions: no wait states, pipeline or cache."""

    def __str__(self) -> str:
        return f"{self.name} (virtual)" if self.virtual else self.name


@dataclass(frozen=True)
class Timing:
    results: tuple[float, ...]
    """Seconds per call, one per repeat. Exactly 0 for a node that has nothing to do."""
    number: int
    """The calls per repeat that were really made."""
    clock: Clock
    instructions: float | None = None
    """Per call, where the target counts them."""

    @property
    def mean(self) -> float:
        return float(np.mean(self.results))

    @property
    def median(self) -> float:
        return statistics.median(self.results)

    @property
    def min(self) -> float:
        return min(self.results)

    @property
    def max(self) -> float:
        return max(self.results)

    @property
    def std(self) -> float:
        """Of the population."""
        return float(np.std(self.results))

    def __str__(self) -> str:
        calls = f"{len(self.results)} x {self.number} calls"
        if self.instructions is not None and self.clock.virtual:  # Its seconds are no chip's.
            return f"{self.instructions:,.0f} instructions; {calls} on an emulator"
        counted = "" if self.instructions is None else f", {self.instructions:,.0f} instructions"
        return (
            f"median {format_seconds(self.median)} ({format_seconds(self.min)} to "
            f"{format_seconds(self.max)}){counted}; {calls} on the {self.clock} clock"
        )


@dataclass(frozen=True)
class FusedGroup:
    """Nodes that an engine runs as one, timed together."""

    kernel: str
    nodes: tuple[int, ...]
    timing: Timing


@dataclass(frozen=True)
class TimingOptions:
    """`Session.run_individual_node` explains them."""

    number: int
    repeat: int
    min_repeat_ms: float = 0
    cooldown_interval_ms: float = 0
    repeats_to_cooldown: int = 1

    def __post_init__(self) -> None:
        for name in ("number", "repeat", "repeats_to_cooldown"):
            value = getattr(self, name)
            if not isinstance(value, numbers.Integral) or not 1 <= int(value) <= _MAX_OPTION:
                raise UsageError(
                    f"{name} must be a whole number from 1 to {_MAX_OPTION:,}, not {value!r}"
                )
        for name in ("min_repeat_ms", "cooldown_interval_ms"):
            value = getattr(self, name)
            if not isinstance(value, numbers.Real) or not 0 <= float(value) <= _MAX_OPTION:
                raise UsageError(
                    f"{name} must be a number from 0 to {_MAX_OPTION:,}, not {value!r}"
                )


def format_seconds(seconds: float) -> str:
    if seconds == 0:
        return "0"
    units = (("s", 1.0), ("ms", 1e-3), ("us", 1e-6), ("ns", 1e-9), ("ps", 1e-12))
    unit, size = next((each for each in units if seconds >= each[1] * 0.9995), units[-1])
    value = seconds / size
    return f"{value:.{(value < 99.95) + (value < 9.995)}f} {unit}"


def format_cost(seconds: float, clock: Clock) -> str:
    """An emulator's seconds mean nothing, so there the cost is a count of instructions."""
    return f"{seconds * clock.hz:,.0f}" if clock.virtual else format_seconds(seconds)


def cost_title(clock: Clock) -> str:
    return "instructions" if clock.virtual else "time"


def clock_as_json(clock: Clock) -> dict[str, Any]:
    return {"name": clock.name, "hz": clock.hz, "virtual": clock.virtual}


def timing_as_json(timing: Timing) -> dict[str, Any]:
    return {
        "median_seconds": timing.median,
        "results_seconds": list(timing.results),
        "number": timing.number,
        "instructions": timing.instructions,
    }
