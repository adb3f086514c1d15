"""Why a node or an input is wrong. docs/reference/causes.md lists the kinds."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Cause:
    """A mistake that an experiment has confirmed."""

    kind: str
    """Such as "padding_value"."""
    description: str
    next_step: str


@dataclass(frozen=True)
class WrongInput:
    """An input that a program really had, and that is not the one that was given."""

    index: int
    sample: str
    """The first run in which it was seen."""
    cause: Cause | None
