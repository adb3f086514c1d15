"""What every platform that runs our runtime provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable

from nodestep_proto.generated import types_pb2 as types
from nodestep_server.backends.native.agent import Agent
from nodestep_server.compiler import Program
from nodestep_server.events import Events
from nodestep_server.lowering.tuning import Machine
from nodestep_server.model.options import ModelOptions


class Hold(ABC):
    """One session's use of a target."""

    info: types.TargetInfo
    abandoned: Callable[[], bool]
    """Whether the caller has left, so that a long `load` can give up. The runner sets it."""
    damage = ""
    """What is known to be wrong with the target's weights, and what to do about it."""

    def machine(self, options: ModelOptions) -> Machine:
        return Machine.of(self.info, options.threads)

    @abstractmethod
    def load(self, program: Program) -> tuple[Agent, Program]:
        """Makes the target hold the program's image, ready for OPEN.

        Returns the program as the target has it, which for flashed firmware may have another
        plan. It is called again whenever the target has lost its memory.
        """

    @abstractmethod
    def release(self) -> None: ...


class Platform(ABC):
    @abstractmethod
    def describe(self) -> types.TargetInfo: ...

    def machine(self, options: ModelOptions) -> Machine:
        return Machine.of(self.describe(), options.threads)

    def plan(
        self,
        options: ModelOptions,
        compile_for: Callable[[Machine], Program],
        abandoned: Callable[[], bool],
    ) -> Program:
        """The program as a session would have it, without loading or running anything."""
        return compile_for(self.machine(options))

    @abstractmethod
    def acquire(
        self, options: ModelOptions, events: Events, abandoned: Callable[[], bool]
    ) -> Hold: ...

    def close(self) -> None:  # noqa: B027 - most platforms hold nothing between sessions
        """Called once, after every hold has been released."""
