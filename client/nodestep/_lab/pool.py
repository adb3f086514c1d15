"""What gives tasks to a lab's targets."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from typing import TypeVar

from nodestep._lab.station import Description, Reply, Task

_Value = TypeVar("_Value")

POLL_S = 0.5
"""How often those who wait for a task look for lost targets."""


class Pool(ABC):
    @abstractmethod
    def open(self) -> Sequence[Reply[Description]]:
        """Opens all the targets at once."""

    @abstractmethod
    def submit(self, task: Task[_Value]) -> Future[Reply[_Value]]:
        """If its target is lost, another runs it. If none is left, it stays undone."""

    @abstractmethod
    def losses(self) -> Mapping[str, str]:
        """The targets that are lost, each with the reason."""

    @abstractmethod
    def close(self) -> None:
        """It may come at any time, also while `open` or a task is under way."""
