"""The session rules, for any runtime that can be stopped between nodes.

A Driver only steps, rewinds, reads and writes. The session begins in the pass that the program
itself was about to make, and nothing is written to the target for as long as it only goes forward
in that pass. Any other pass is a replay: the target is rewound and given its inputs and state.
"""

from __future__ import annotations

import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from nodestep_proto.errors import Error, StaleTensorError
from nodestep_proto.generated import types_pb2 as types
from nodestep_proto.support.digests import mpeg2_crc
from nodestep_proto.tensors import wire_bytes
from nodestep_server.backends.base import Caller, Cancelled, Execution, Plan, TracedNode
from nodestep_server.backends.timings import timing_of
from nodestep_server.model.graph import Graph, Tensor
from nodestep_server.model.lifetimes import find_lifetimes

State = Mapping[range, bytes]
"""What the model carries from pass to pass, by its place in the target's memory."""


class Driver(ABC):
    """It starts before node 0 of one of the program's own inferences."""

    places: Mapping[Tensor, range]
    own_inputs: Mapping[Tensor, bytes]
    own_state: State
    first_state: State
    abandoned: Callable[[], bool]

    @abstractmethod
    def step(self) -> None:
        """Runs the next node. If this fails, only `rewind` and `close` may follow."""

    @abstractmethod
    def timed_step(self, count: int = 1) -> int:
        """Runs that many nodes, and gives the target's own count of ticks for them."""

    @abstractmethod
    def confirm(self) -> None:
        """Raises unless the target is still where it was left. Only then do reads count."""

    @abstractmethod
    def rewind(self, node: int) -> None:
        """Makes this node the next to run, and leaves the tensors as they are."""

    @abstractmethod
    def read(self, place: range) -> bytes: ...

    @abstractmethod
    def has_digest(self, place: range, digest: int) -> bool:
        """Whether it is the CRC-32 of those bytes: zlib's, or MPEG-2's, which may be quicker."""

    @abstractmethod
    def write(self, place: range, data: bytes) -> None: ...

    @abstractmethod
    def close(self) -> None:
        """Undoes every write, and lets the program go on."""


@dataclass(frozen=True)
class _Pass:
    inputs: Mapping[Tensor, bytes]
    state: State
    replacements: Mapping[Tensor, bytes] = field(default_factory=dict)
    is_complete: bool = False


class SteppedExecution(Execution):
    def __init__(
        self, driver: Driver, graph: Graph, info: types.TargetInfo, plan: Plan, caller: Caller
    ) -> None:
        super().__init__(graph, info, plan, caller)
        self.driver, self.lifetimes = driver, find_lifetimes(graph)
        self.last_node = len(graph.nodes) - 1
        driver.abandoned = lambda: self.abandoned()
        self._pass = _Pass(driver.own_inputs, driver.own_state)
        self._position: int | None = -1
        """The last node that the target has run of this pass. None if it holds another pass."""
        self._digested: dict[Tensor, tuple[int, int]] = {}

    # The core

    def begin_pass(self, inputs: Mapping[Tensor, bytes], *, reset_state: bool = False) -> None:
        old, state = self._pass, self._pass.state
        if reset_state:
            state = self.driver.first_state
        elif old.is_complete and state:
            try:
                self._go_to(self.last_node)
                state = self._read_state()
            except Error:  # A pass that cannot be finished must not bar every later one.
                self._pass = replace(old, is_complete=False)
                raise
        self._change_pass(_Pass({**old.inputs, **inputs}, state), cursor=-1)

    def inputs(self) -> Mapping[Tensor, bytes]:
        return self._pass.inputs

    def execute(self, node: int) -> None:
        self._go_to(node)
        self._note_completion()

    def read(self, tensor: Tensor, offset: int, length: int) -> bytes:
        if tensor.is_constant:
            assert tensor.data is not None
            return bytes(wire_bytes(tensor.data)[offset : offset + length])
        if self.cursor == -1 and tensor in self._pass.inputs:
            return self._pass.inputs[tensor][offset : offset + length]
        if (other := self._overwriter(tensor)) is not None:
            raise StaleTensorError(f"was overwritten, as node {other}'s output has the same place")
        return self._read_now(self._place(tensor)[offset : offset + length])

    def save(self) -> object:
        return self._pass, self.cursor

    def restore(self, saved: object) -> None:
        assert isinstance(saved, tuple)
        self._change_pass(*saved)

    def close(self) -> None:
        self.driver.close()

    # With fewer requests than the defaults make.

    def trace(self, first: int, last: int) -> Generator[TracedNode, None, None]:
        for node in range(first, last + 1):
            with self._visiting(node):
                outputs = [self._value(each) for each in self.graph.nodes[node].outputs]
            self._note_completion()
            yield TracedNode(node, outputs, more_ready=False)

    def digests(self, tensors: Sequence[Tensor]) -> list[int]:
        """Of what is there, so that a comparison can tell when a plan lets tensors collide."""
        with self._visiting(self.cursor):
            return [self._digest(each) for each in tensors]

    def execute_expecting(self, first: int, expected: Sequence[Sequence[int]]) -> int | None:
        for node, digests in enumerate(expected, first):
            # A constant output, such as a variable's handle, is never read from the target.
            pairs = zip(self.graph.nodes[node].outputs, digests, strict=True)
            wanted = {self._place(each): crc for each, crc in pairs if not each.is_constant}
            with self._visiting(node):
                agrees = all(self.driver.has_digest(place, crc) for place, crc in wanted.items())
            self._note_completion()
            if not agrees:
                return node
        return None

    # Optional

    def replace(self, tensor: Tensor, data: bytes) -> None:
        with self._visiting(self.cursor):
            self.driver.confirm()
            self.driver.write(self._place(tensor), data)
        self._pass = replace(self._pass, replacements={**self._pass.replacements, tensor: data})
        self.epoch += 1

    def replaced(self) -> Collection[Tensor]:
        return self._pass.replacements.keys()

    def state(self, *, at_start: bool) -> Mapping[Tensor, bytes]:
        if "state" not in self.info.capabilities:
            raise self.lacks("state")
        state = self._pass.state if at_start or self.cursor < 0 else self._read_state()
        return {each: state[self._place(each)] for each in self.graph.states}

    def begin_pass_from(self, state: Mapping[Tensor, bytes]) -> None:
        placed = {self._place(each): data for each, data in state.items()}
        self._change_pass(_Pass(self._pass.inputs, placed), cursor=-1)

    def time_node(self, node: int, options: types.TimingOptions) -> types.Timing:
        if "time_node" not in self.info.capabilities:
            raise self.lacks("time_node")
        with self.repeating(node) as start_again:

            def call() -> int:
                start_again()
                return self.driver.timed_step()

            return self._timing(call, options)

    def time_pass(self, options: types.TimingOptions) -> types.Timing:
        if "time_pass" not in self.info.capabilities:
            raise self.lacks("time_pass")

        def call() -> int:
            if self._pass.replacements:
                return sum(self.count_nodes(0))
            with self._failing():
                self._restart()
                self._position = None
                ticks = self.driver.timed_step(self.last_node + 1)
                self._position = self.cursor = self.last_node
            return ticks

        return self._timing(call, options)

    def count_nodes(self, counter: int) -> list[int]:
        counts = []
        with self._failing():
            self._restart()
            for node in range(self.last_node + 1):
                self._position = None
                counts.append(self.driver.timed_step())
                self._finish(node)
        return counts

    # For measuring and checking one node

    @contextmanager
    def repeating(self, node: int) -> Iterator[Callable[[], None]]:
        """Gives what puts the target before this node. The caller leaves it after the node."""
        self._go_to(node - 1)
        operands = [each for each in self.graph.nodes[node].inputs if each in self.driver.places]
        outputs = [
            self._place(each) for each in self.graph.nodes[node].outputs if each.data is None
        ]
        # A plan may let a node write over its own input.
        shared = [
            place
            for place in (self.driver.places[each] for each in operands if each)
            if any(overlaps(place, each) for each in outputs)
        ]
        with self._failing():
            before = {place: self.driver.read(place) for place in (*shared, *self._pass.state)}
            self._position = None

            def start_again() -> None:
                self.driver.rewind(node)
                self._write_all(before)

            yield start_again
            self._finish(node)

    def start_afresh(self) -> None:
        """Makes the next call replay the pass, even if the target is at its start."""
        self._change_pass(self._pass, cursor=-1)
        if self._position != -1:
            self._position = None

    def require_sound(self) -> None:
        """Raises if results cannot be trusted."""

    # Moving the target

    def _change_pass(self, new: _Pass, cursor: int) -> None:
        old = self._pass
        is_same = (new.inputs, new.state) == (old.inputs, old.state)
        is_held = self._position == -1 or (
            self._position == cursor and new.replacements == old.replacements
        )
        if not (is_same and is_held):
            self._position = None
        self._pass, self.cursor = new, cursor
        self.epoch += 1

    def _go_to(self, node: int) -> None:
        with self._visiting(node):
            pass

    @contextmanager
    def _visiting(self, node: int) -> Iterator[None]:
        """Puts the target after this node. What is read meanwhile is confirmed at the end."""
        self.require_sound()
        with self._failing():
            if self._position is None or self._position > node:
                self._restart()
            assert self._position is not None
            for each in range(self._position + 1, node + 1):
                if self.abandoned():
                    raise Cancelled
                self._position = None
                self.driver.step()
                self.nodes_executed += 1
                self._finish(each)
            self.cursor = node
            yield
            self.driver.confirm()

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except (Error, Cancelled) as error:
            if isinstance(error, Error) or self._position is None:
                self._position, self.cursor = None, -1
            raise

    def _restart(self) -> None:
        self.require_sound()
        self._position, self.cursor = None, -1
        self.driver.rewind(0)
        self._write_all({self._place(each): data for each, data in self._pass.inputs.items()})
        self._write_all(self._pass.state)
        self._position = -1

    def _finish(self, node: int) -> None:
        for tensor in self.graph.nodes[node].outputs:
            if tensor in self._pass.replacements:
                self.driver.confirm()
                self.driver.write(self._place(tensor), self._pass.replacements[tensor])
        self._position = self.cursor = node

    def _note_completion(self) -> None:
        if self.cursor == self.last_node:
            self._pass = replace(self._pass, is_complete=True)

    def _write_all(self, contents: State) -> None:
        for place, data in contents.items():
            self.driver.write(place, data)

    def _read_state(self) -> State:
        return {place: self._read_now(place) for place in self._pass.state}

    def _read_now(self, place: range) -> bytes:
        with self._visiting(self.cursor):
            return self.driver.read(place)

    def _digest(self, tensor: Tensor) -> int:
        """A tensor that has not changed since it was last digested need not travel again."""
        known = None if tensor.is_constant else self._digested.get(tensor)
        if not (known and self.driver.has_digest(self._place(tensor), known[0])):
            value = self._value(tensor)
            known = self._digested[tensor] = mpeg2_crc(value), zlib.crc32(value)
        return known[1]

    def _value(self, tensor: Tensor) -> bytes:
        if tensor.is_constant:
            return self.read(tensor, 0, tensor.nbytes)
        return self.driver.read(self._place(tensor))

    def _place(self, tensor: Tensor) -> range:
        if tensor not in self.driver.places:
            raise StaleTensorError("is kept where it cannot be read")
        return self.driver.places[tensor]

    def _overwriter(self, tensor: Tensor) -> int | None:
        """A plan that was made offline may reuse a tensor's place at its last use."""
        place = self._place(tensor)
        for index in range(self.lifetimes[tensor].first + 1, self.cursor + 1):
            node = self.graph.nodes[index]
            for output in node.outputs:
                other = self.driver.places.get(output, range(0))
                is_alias = node.op == "RESHAPE" and other == place and output not in self.replaced()
                if overlaps(place, other) and not is_alias:
                    return index
        return None

    def _timing(self, call: Callable[[], int], options: types.TimingOptions) -> types.Timing:
        """Every call is measured alone, to the tick, so `min_repeat_ms` has nothing to improve."""
        clock, number, ticks = self.info.counters[0], options.number or 1, []

        def measure() -> int:
            if self.abandoned():
                raise Cancelled
            return call()

        call()
        for repeat in range(options.repeat or 1):
            ticks.append(sum(measure() for _ in range(number)))
            if repeat % (options.repeats_to_cooldown or 1) == 0:
                self.rest(options.cooldown_interval_ms / 1000)
        return timing_of(clock, ticks, number)


def overlaps(a: range, b: range) -> bool:
    return max(a.start, b.start) < min(a.stop, b.stop)
