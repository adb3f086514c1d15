"""What an engine's driver is given, and what it provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Layout = tuple[np.dtype[Any], tuple[int, ...]]
Key = int | str
"""A tensor, by its index or by its name, as the model's format has it."""


class Settings(NamedTuple):
    threads: int
    options: Mapping[str, str]
    """The user's, for this engine."""
    trusted: bool
    """Whether others are judged by it. Shortcuts that are known to spoil results are then off."""
    delegates: bool = True
    """Whether nodes may be handed to kernels other than the engine's own."""
    optimizes: bool = True
    """Whether the engine may rewrite the graph. False for a copy that keeps every tensor."""

    def family(self, name: str) -> dict[str, str]:
        """The options that were given as NAME.KEY, by KEY."""
        members = [key for key in self.options if key.startswith(f"{name}.")]
        return {key.removeprefix(f"{name}."): self.options[key] for key in members}


class Kernel(NamedTuple):
    """A step of the engine's own plan, between these tensors of the model."""

    name: str
    inputs: Sequence[Key]
    """It may leave out those that are another kernel's outputs."""
    outputs: Sequence[Key]


class Setup(NamedTuple):
    files: Mapping[str, bytes]
    """The model comes first."""
    inputs: Sequence[tuple[str, tuple[int, ...]]]
    """The name and shape of each, in the model's order."""
    settings: Settings


class Driver(ABC):
    """One model, loaded in one engine. A driver's module has a `load(setup)` that makes one."""

    @abstractmethod
    def reset(self) -> None:
        """Goes back to the model's first state."""

    @abstractmethod
    def set_inputs(self, values: Sequence[Array]) -> None: ...

    @abstractmethod
    def invoke(self) -> None:
        """Runs the model. It can be called again without setting the inputs again."""

    @abstractmethod
    def layouts(self) -> list[Layout]:
        """The type and shape of each output of the last run."""

    @abstractmethod
    def output(self, position: int) -> Array:
        """It may be a view of the engine's memory, so the caller does not keep it."""

    def kernels(self, setup: Setup) -> list[Kernel]:
        """At least those that stand for several nodes. `setup` is the one that it was made with."""
        return []
