"""Keeps a target in step with a session.

The runtime owns the cursor and knows which tensors are valid. The runner holds what the runtime
may lose: the pass's inputs, its replacements and its starting state. It supplies them when asked,
and rebuilds everything after a reset or a crash.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass

from nodestep_proto.errors import Error, LinkError, TargetError, UsageError
from nodestep_server.backends.base import Cancelled
from nodestep_server.backends.native.agent import Agent, Record, Refused, TargetCrash, TargetReset
from nodestep_server.backends.native.refusals import explain
from nodestep_server.backends.native.targets.base import Hold
from nodestep_server.c_runtime import lib
from nodestep_server.compiler import Program
from nodestep_server.events import Events

_MAX_RESETS = 20
"""In one call. A board that resets this often will not get through it."""


@dataclass(frozen=True)
class SavedPass:
    """All that it takes to put a target back where it stood. Tensors go by their ids."""

    inputs: Mapping[int, bytes]
    replacements: Mapping[int, bytes]
    state: bytes | None
    """As the pass began. None is the model's first state."""
    cursor: int
    complete: bool


class Runner:
    agent: Agent

    def __init__(self, hold: Hold, program: Program, events: Events) -> None:
        self.hold, self.program, self.events = hold, program, events
        self.abandoned: Callable[[], bool] = lambda: False
        hold.abandoned = lambda: self.abandoned()
        self.cursor = -1
        self.nodes_executed = 0
        self.is_diagnosing = False
        """Whether a target with damaged weights may be used."""
        self.epoch = 0
        """Changes whenever a tensor's value may."""

        self._complete = False
        self._inputs: dict[int, bytes] = {}
        self._unsent: set[int] = set()
        self._replacements: dict[int, bytes] = {}
        self._state: bytes | None = None
        self._in_step = False
        self._is_loaded = False
        """Whether a target that is out of step is known to be sound, and to hold the program."""
        self._counted = 0
        self._reset = ""
        """The cause of a reset that is yet to be made good."""

    def attempts(self) -> Iterator[AbstractContextManager[None]]:
        """Every use of the agent goes inside `for attempt in attempts(): with attempt: ...`.

        The block runs on a target that is in step. If the target is reset meanwhile, it is restored
        to where it stood before the block, and the block runs again.
        """
        for _ in range(_MAX_RESETS):
            if self.abandoned():
                raise Cancelled
            if self._unsent or not self._in_step:
                with self._guard():
                    self._catch_up()
            if self._in_step:
                self._require_sound_weights()
                yield self._guard()
            if self._in_step:
                return
        raise TargetError(
            f"the target was reset {_MAX_RESETS} times during one call: {self._reset}"
        )

    def stream(self, opcode: int, *args: int) -> Generator[Record, None, None]:
        """A command that carries on from where it stopped to ask for a tensor."""
        while True:
            try:
                with closing(self.agent.stream(opcode, *args)) as records:
                    yield from records
                return
            except Refused as refusal:
                self.supply(refusal)

    def call(self, opcode: int, *args: int) -> list[Record]:
        return list(self.stream(opcode, *args))

    def supply(self, refusal: Refused) -> None:
        """Writes the tensor that the runtime asked for. Any other refusal is raised again."""
        if refusal.status != lib.NS_NEEDS_TENSOR:
            raise refusal
        data = self._replacements.get(refusal.tensor, self._inputs.get(refusal.tensor))
        if data is None:
            raise self._unset_inputs()
        self._write(refusal.tensor, data)

    def execute(self, node: int, flags: int = 0) -> None:
        self.call(lib.NS_COMMAND_EXECUTE, node, node + 1, flags, 0)

    def begin_pass(self, inputs: Mapping[int, bytes], *, reset_state: bool = False) -> None:
        start = lib.NS_PASS_RESET_STATE if reset_state else lib.NS_PASS_NEXT
        state = self._state
        try:
            with self.diagnosing():
                for attempt in self.attempts():
                    with attempt:
                        self.call(lib.NS_COMMAND_BEGIN_PASS, start)
                        state_bytes = self.program.tables.header.state_bytes
                        if state_bytes and (self._complete or reset_state):
                            state = self.agent.read(lib.NS_SPACE_STATE, 0, 0, state_bytes)
        except TargetError as error:
            if error.node is None:
                raise
            # A pass that cannot be finished must not bar every later one.
            self._complete = False
            raise TargetError(
                f"the last pass could not be finished, so the state has not moved on: {error}",
                error.node,
                reason=error.reason,
            ) from error
        self.epoch += 1
        self._state = state
        self._replacements.clear()
        self._inputs.update(inputs)
        self._unsent.update(inputs)
        self.synchronise()

    def replace(self, tensor: int, data: bytes) -> None:
        """The cursor is at the tensor's node."""
        for attempt in self.attempts():
            with attempt:
                self.call(lib.NS_COMMAND_REPLACE, tensor)
                self.epoch += 1
                self._replacements[tensor] = data
                self._write(tensor, data)

    def save(self) -> SavedPass:
        return SavedPass(
            dict(self._inputs), dict(self._replacements), self._state, self.cursor, self._complete
        )

    def restore(self, saved: SavedPass) -> None:
        """The target catches up when it is next used, so this works even if it has just failed."""
        self.epoch += 1
        self._inputs, self._replacements = dict(saved.inputs), dict(saved.replacements)
        self._state, self.cursor, self._complete = saved.state, saved.cursor, saved.complete
        self._is_loaded |= self._in_step
        self._in_step = False

    def synchronise(self) -> None:
        with self.diagnosing():
            for attempt in self.attempts():
                with attempt:
                    pass

    @contextmanager
    def diagnosing(self) -> Iterator[None]:
        """For work that looks for damage, or that gives no result which damage could spoil."""
        before, self.is_diagnosing = self.is_diagnosing, True
        try:
            yield
        finally:
            self.is_diagnosing = before

    def _require_sound_weights(self) -> None:
        if self.hold.damage and not self.is_diagnosing:
            raise TargetError(
                f"{self.hold.damage}. Outputs and times would be wrong, so only compare, doctor "
                "and the memory check work meanwhile"
            )

    @contextmanager
    def _guard(self) -> Iterator[None]:
        """Turns what the target did into the session's position, and its failures into errors."""
        try:
            yield
        except TargetReset as reset:
            self._in_step, self._reset = False, str(reset)
        except TargetCrash as crash:
            self._in_step = False
            self.cursor = -1
            raise self._crash_error(crash) from crash
        except Refused as refusal:
            if refusal.status == lib.NS_ERR_NODE_FAILED:
                self.cursor = -1
            raise explain(refusal, self.program) from refusal
        except (Cancelled, GeneratorExit, Error) as error:
            self._in_step &= not isinstance(error, LinkError)
            raise
        except BaseException:
            self._in_step = False
            raise
        finally:
            if self._in_step:
                self.cursor, self._complete = self.agent.cursor, self.agent.complete
                self.nodes_executed += (self.agent.nodes_executed - self._counted) % 2**32
                self._counted = self.agent.nodes_executed

    def _catch_up(self) -> None:
        if self._in_step:
            self._send_inputs()
            return
        if self._reset:
            self.events.notice(f"{self._reset}; restoring the session")
            self._reset = ""
        if not self._is_loaded:
            self.hold.damage = ""
            self.agent, self.program = self.hold.load(self.program)
            self.agent.abandoned = lambda: self.abandoned()
        self._is_loaded = False
        self.agent.call(lib.NS_COMMAND_OPEN)
        self._counted = 0
        if self._state is not None:
            self.agent.write(lib.NS_COMMAND_WRITE, lib.NS_SPACE_STATE, 0, data=self._state)
        for tensor in self._replacements:
            self.agent.call(lib.NS_COMMAND_REPLACE, tensor)
        if self._complete:
            self.agent.call(lib.NS_COMMAND_REWIND, True)
        self._unsent = set(self._inputs)
        self._send_inputs()
        if self.cursor >= 0:
            self.execute(self.cursor, lib.NS_EXECUTE_UNCOUNTED)
        self._in_step = True

    def _send_inputs(self) -> None:
        for tensor in sorted(self._unsent):
            self._write(tensor, self._inputs[tensor])
            self._unsent.remove(tensor)

    def _write(self, tensor: int, data: bytes) -> None:
        self.agent.write(lib.NS_COMMAND_WRITE, lib.NS_SPACE_TENSOR, tensor, data=data)

    def _unset_inputs(self) -> UsageError | TargetCrash:
        graph = self.program.graph
        unset = [
            f"{index} ({tensor.name!r}, {tensor})"
            for index, tensor in enumerate(graph.inputs)
            if self.program.ids[tensor] not in self._inputs
        ]
        if not unset:
            return TargetCrash("a stray write has damaged the runtime's data; check memory", None)
        subject = f"inputs {', '.join(unset)} are" if unset[1:] else f"input {unset[0]} is"
        return UsageError(f"{subject} not set: call set_input first")

    def _crash_error(self, crash: TargetCrash) -> TargetError:
        node = crash.node if crash.node in range(len(self.program.graph.nodes)) else None
        subject = "" if node is None else f"{self.program.node_label(node)} failed: "
        return TargetError(
            f"{subject}{crash}. The session keeps its inputs, and the cursor is back at -1",
            node,
            reason=str(crash),
        )
