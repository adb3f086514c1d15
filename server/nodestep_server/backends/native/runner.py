"""Keeps a target in step with a session.

The runtime owns the cursor and knows which tensors are valid. The runner holds what the runtime
may lose: the pass's inputs, its replacements and its starting state. It supplies them when asked,
and rebuilds everything after a reset or a crash.
"""

from __future__ import annotations

from collections.abc import Collection, Generator, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass

from nodestep_proto.errors import Error, LinkError, StaleTensorError, TargetError
from nodestep_server.backends.base import Caller, Cancelled, Execution, Plan
from nodestep_server.backends.native.agent import Agent, Record, Refused, TargetCrash, TargetReset
from nodestep_server.backends.native.refusals import explain
from nodestep_server.backends.native.targets.base import Hold
from nodestep_server.c_runtime import lib
from nodestep_server.compiler import Program
from nodestep_server.model.graph import Tensor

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


class Runner(Execution):
    agent: Agent

    def __init__(self, hold: Hold, program: Program, caller: Caller) -> None:
        super().__init__(program.graph, hold.info, Plan(), caller)
        self.hold, self.program = hold, program
        hold.abandoned = lambda: self.abandoned()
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

    def call_with(self, payload: bytes, opcode: int, *args: int) -> list[Record]:
        """A command with a payload, which starts over once it has been given a tensor."""
        while True:
            try:
                return self.agent.call(opcode, *args, payload=payload)
            except Refused as refusal:
                self.supply(refusal)

    def supply(self, refusal: Refused) -> None:
        """Writes the tensor that the runtime asked for. Any other refusal is raised again."""
        if refusal.status != lib.NS_NEEDS_TENSOR:
            raise refusal
        data = self._replacements.get(refusal.tensor, self._inputs.get(refusal.tensor))
        if data is None:
            raise self.unset_inputs() or TargetCrash(
                "a stray write has damaged the runtime's data; check memory", None
            )
        self._write(refusal.tensor, data)

    def has_command(self, name: str) -> bool:
        return name in self.hold.info.capabilities

    def execute(self, node: int) -> None:
        for attempt in self.attempts():
            with attempt:
                self.call(lib.NS_COMMAND_EXECUTE, node, node + 1, 0, 0)

    def read(self, tensor: Tensor, offset: int, length: int) -> bytes:
        args = lib.NS_SPACE_TENSOR, self.program.ids[tensor], offset, length
        for attempt in self.attempts():
            with attempt:
                try:
                    records = self.call(lib.NS_COMMAND_READ, *args)
                except Refused as refusal:
                    if refusal.status != lib.NS_ERR_STALE:
                        raise
                    # Nothing else makes a tensor stale within its lifetime.
                    alias = f"its alias, the output of node {self.cursor}"
                    raise StaleTensorError(f"was overwritten when {alias}, was replaced") from None
        return dict(records)[lib.NS_RECORD_DATA]

    def inputs(self) -> Mapping[Tensor, bytes]:
        return {self.graph.tensors[tensor]: data for tensor, data in self._inputs.items()}

    def begin_pass(self, inputs: Mapping[Tensor, bytes], *, reset_state: bool = False) -> None:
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
        given = {self.program.ids[tensor]: data for tensor, data in inputs.items()}
        self._inputs.update(given)
        self._unsent.update(given)
        self.synchronise()

    def note_fresh_pass(self, inputs: Mapping[Tensor, bytes]) -> None:
        """Within an attempt: the runtime has begun a pass from the first state by itself."""
        self.epoch += 1
        self._inputs = {self.program.ids[tensor]: data for tensor, data in inputs.items()}
        self._replacements.clear()
        self._state, self.cursor, self._complete = None, -1, False

    def state(self, *, at_start: bool) -> Mapping[Tensor, bytes]:
        state = {tensor: tensor.first_bytes() for tensor in self.graph.states}
        for tensor, place in self._state_places().items():
            if not at_start and self.cursor >= 0:
                state[tensor] = self.read(tensor, 0, tensor.nbytes)
            elif self._state is not None:
                state[tensor] = self._state[place]
        return state

    def begin_pass_from(self, state: Mapping[Tensor, bytes]) -> None:
        whole = bytearray(self.program.tables.header.state_bytes)
        for tensor, place in self._state_places().items():
            whole[place] = state[tensor]
        self.restore(SavedPass(self._inputs, {}, bytes(whole) or None, cursor=-1, complete=False))

    def _state_places(self) -> dict[Tensor, slice]:
        """Where each state tensor that a node uses lies in the runtime's block of state."""
        tables, places = self.program.tables, {}
        for tensor in self.graph.states:
            record = tables.tensors[self.program.ids[tensor]]
            if record.role == lib.NS_ROLE_STATE:
                start = record.offset - tables.header.state_offset
                places[tensor] = slice(start, start + tensor.nbytes)
        return places

    def replace(self, tensor: Tensor, data: bytes) -> None:
        tensor_id = self.program.ids[tensor]
        for attempt in self.attempts():
            with attempt:
                self.call(lib.NS_COMMAND_REPLACE, tensor_id)
                self.epoch += 1
                self._replacements[tensor_id] = data
                self._write(tensor_id, data)

    def replaced(self) -> Collection[Tensor]:
        return {self.graph.tensors[tensor] for tensor in self._replacements}

    def save(self) -> SavedPass:
        return SavedPass(
            dict(self._inputs), dict(self._replacements), self._state, self.cursor, self._complete
        )

    def restore(self, saved: object) -> None:
        """The target catches up when it is next used, so this works even if it has just failed."""
        assert isinstance(saved, SavedPass)
        self.epoch += 1
        self._inputs, self._replacements = dict(saved.inputs), dict(saved.replacements)
        self._state, self.cursor, self._complete = saved.state, saved.cursor, saved.complete
        self._is_loaded |= self._in_step
        self._in_step = False

    def close(self) -> None:
        self.hold.release()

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
            self.call(
                lib.NS_COMMAND_EXECUTE, self.cursor, self.cursor + 1, lib.NS_EXECUTE_UNCOUNTED, 0
            )
        self._in_step = True

    def _send_inputs(self) -> None:
        for tensor in sorted(self._unsent):
            self._write(tensor, self._inputs[tensor])
            self._unsent.remove(tensor)

    def _write(self, tensor: int, data: bytes) -> None:
        self.agent.write(lib.NS_COMMAND_WRITE, lib.NS_SPACE_TENSOR, tensor, data=data)

    def _crash_error(self, crash: TargetCrash) -> TargetError:
        node = crash.node if crash.node in range(len(self.program.graph.nodes)) else None
        subject = "" if node is None else f"{self.program.graph.label(node)} failed: "
        return TargetError(
            f"{subject}{crash}. The session keeps its inputs, and the cursor is back at -1",
            node,
            reason=str(crash),
        )
