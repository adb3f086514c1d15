"""What a benchmark is asked to do, and what it finds."""

from __future__ import annotations

import statistics
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from nodestep._bench.outputs import Output
from nodestep._bench.yardstick import Yardstick
from nodestep._model import Model
from nodestep._reports.costs import Costs
from nodestep._target import TargetInfo
from nodestep._timing import Clock, FusedGroup

_OUTLIER_RANGES = 1.5
_LEAST_OUTLIER = 0.01


@dataclass(frozen=True)
class Job:
    """One model on one target."""

    name: str
    """The target's name, by which baselines know it."""
    url: str
    model: str | None
    """A path, or None for the server's own."""
    engine: str | None = None
    """None for our own runtime. The name includes it, so that baselines keep engines apart."""
    configuration: str = ""
    """The name includes this too."""

    def __str__(self) -> str:
        return f"{self.model} on {self.name}" if self.model else self.name


@dataclass(frozen=True)
class Budgets:
    """The most that any model may take, whatever its baseline says."""

    seconds: float | None = None
    instructions: int | None = None
    """Replaces the time on an emulator, whose seconds say nothing about a real chip."""
    arena_bytes: int | None = None
    image_bytes: int | None = None


@dataclass(frozen=True)
class Method:
    number: int
    repeat: int
    min_repeat_ms: float
    cooldown_ms: float


@dataclass(frozen=True)
class Samples:
    """Seconds per call, one per repeat, and statistics that a few wild repeats do not move."""

    seconds: tuple[float, ...]
    number: int = 1

    @cached_property
    def quartiles(self) -> tuple[float, ...]:
        if len(self.seconds) == 1:
            return self.seconds * 3
        return tuple(statistics.quantiles(self.seconds, method="inclusive"))

    @cached_property
    def median(self) -> float:
        return statistics.median(self.seconds)

    @property
    def spread(self) -> float | None:
        """The interquartile range as a share of the median. One repeat has none."""
        low, _, high = self.quartiles
        return (high - low) / self.median if self.median and self.seconds[1:] else None

    @property
    def outliers(self) -> int:
        low, _, high = self.quartiles
        reach = max(_OUTLIER_RANGES * (high - low), _LEAST_OUTLIER * self.median)
        return sum(not low - reach <= each <= high + reach for each in self.seconds)


@dataclass(frozen=True)
class Change:
    before: Samples
    after: Samples
    verdict: Literal["slower", "too noisy", "noise", "fine"]
    """With "noise", the median is over the limit but the repeats do not bear that out. With
    "too noisy", a change in the machine's own speed may have caused a slowdown, or hidden one."""

    @property
    def growth(self) -> float | None:
        """0.05 is 5% slower. None if there was nothing to do before."""
        return self.after.median / self.before.median - 1 if self.before.median else None


@dataclass(frozen=True)
class Check:
    """A result set against its baseline."""

    status: Literal["compared", "missing", "clock changed"]
    notes: tuple[str, ...]
    whole: Change | None = None
    nodes: tuple[Change, ...] = ()
    """Empty if the graphs differ."""
    larger: tuple[str, ...] = ()
    """How the arena and the image have grown, if by more than the limit."""
    changed_outputs: tuple[str, ...] = ()

    def has(self, verdict: str) -> bool:
        return any(each.verdict == verdict for each in (self.whole, *self.nodes) if each)

    @property
    def slower_nodes(self) -> list[int]:
        return [index for index, change in enumerate(self.nodes) if change.verdict == "slower"]


@dataclass(frozen=True)
class Result:
    job: Job
    model: Model
    target: TargetInfo
    clock: Clock
    threads: int
    cflags: Any
    inputs: dict[str, Any]
    method: Method
    whole: Samples
    alone: tuple[Samples, ...]
    """Each node called again and again, so with its own data in the caches."""
    in_sequence: tuple[Samples, ...]
    """Each node within whole passes. Empty for an engine, which cannot tell."""
    inputs_digest: str | None
    """None in what release 0.1.0 saved."""
    outputs: tuple[Output, ...]
    yardstick: Yardstick | None
    groups: tuple[FusedGroup, ...] = ()
    check: Check | None = None
    attempts: int = 1
    drift: float = 0
    """How much slower the yardstick was than it can be, as a share."""
    speedup: float = 0
    """How much faster it was than for the baseline, if that may hide a slowdown."""
    over_budget: tuple[str, ...] = ()
    too_noisy: bool = False
    """Whether the machine's speed leaves it open if a time is within its limit or budget."""

    @cached_property
    def costs(self) -> Costs:
        return Costs(self.model.nodes, [each.median for each in self.alone], self.clock)


@dataclass(frozen=True)
class Failure:
    job: Job
    message: str


@dataclass(frozen=True)
class Report:
    limit: float | None
    """The slowdown that counts as a regression, as a share. None only compares."""
    results: list[Result] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    budgets: Budgets = Budgets()
    not_compared: tuple[Job, ...] = ()
    """The baseline's entries for these targets that no result was compared with."""

    @property
    def is_gated(self) -> bool:
        return self.limit is not None or self.budgets != Budgets()

    def has_regressed(self, result: Result) -> bool:
        check = result.check if self.limit is not None else None
        is_worse = check and (check.has("slower") or check.larger or check.changed_outputs)
        return bool(is_worse or result.over_budget)

    @property
    def regressed(self) -> bool:
        return any(map(self.has_regressed, self.results))

    @property
    def too_noisy(self) -> bool:
        return any(each.too_noisy for each in self.results)

    @property
    def passed(self) -> bool:
        return not (self.regressed or self.too_noisy or self.unguarded or self.failures)

    @property
    def unguarded(self) -> bool:
        """Whether a gate was asked for that could not do its job.

        A new target or model beside known ones is only reported: it has to get past the gate to
        get into the next baseline.
        """
        statuses = {each.check.status for each in self.results if each.check}
        has_gap = bool(self.not_compared) or "clock changed" in statuses or statuses == {"missing"}
        return self.limit is not None and has_gap
