"""What a target says of itself."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from nodestep._timing import Clock


@dataclass(frozen=True)
class TargetInfo:
    name: str
    """The server's target, such as "local"."""
    facts: Mapping[str, str]
    """Such as "cpu", "compiler" and "flags"."""
    clock: Clock | None
    capabilities: tuple[str, ...] = field(repr=False)
    kernels: tuple[str, ...] = field(repr=False)
    counters: Mapping[str, str] = field(repr=False, default_factory=dict)
    """What each counts, the clock first: "time", "cycles", "instructions" or "events"."""

    @property
    def has_own_inputs(self) -> bool:
        """Whether a session begins in an inference of a program that we have attached to."""
        return "own_inputs" in self.capabilities
