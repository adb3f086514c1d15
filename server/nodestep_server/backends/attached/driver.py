"""TFLite Micro as a Driver: what may be written, and how every write is undone on leaving."""

from __future__ import annotations

import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from nodestep_proto.errors import LinkError, TargetError, UsageError
from nodestep_proto.support.digests import mpeg2_crc
from nodestep_server.backends.attached.arena import read_arena
from nodestep_server.backends.attached.connection import Connection
from nodestep_server.backends.attached.counter import Counter
from nodestep_server.backends.attached.debuggee import OverdueError, ResetError
from nodestep_server.backends.attached.finding import Finder, Search
from nodestep_server.backends.attached.flatbuffer import Flatbuffer
from nodestep_server.backends.attached.memory import merged
from nodestep_server.backends.attached.state import find_state
from nodestep_server.backends.attached.stepping import Place, Stepper
from nodestep_server.backends.attached.structures import Structures
from nodestep_server.backends.stepped import Driver, overlaps
from nodestep_server.model.graph import Graph

_LEAVING_S = 8
_WATCHDOG = "If a watchdog runs, make it stop while the CPU is halted"
_NO_INDEX = (
    "this TFLite Micro has no current_operator_index_ (it came in June 2024), by which a rewind "
    "is made and verified"
)


@dataclass(frozen=True)
class _Undo:
    """The program as it was before the first write."""

    next_node: int
    contents: dict[range, bytes]


class MicroDriver(Driver):
    def __init__(
        self, connection: Connection, file: Flatbuffer, graph: Graph, node_timeout_s: float
    ) -> None:
        """Takes over the connection, unless this fails."""
        self.connection, self.file, self._graph = connection, file, graph
        self.memory, self._debuggee = connection.memory, connection.debuggee
        self._timeout_s = node_timeout_s
        self._undo: _Undo | None = None
        self._link_failure: LinkError | None = None
        self._in_use = threading.RLock()
        self._is_closed = False
        self.abandoned = self._debuggee.abandoned
        self._debuggee.abandoned = lambda: self._is_closed or self.abandoned()

        self._catch_inference(connection.search)
        self.arena = read_arena(self.memory, self.interpreter)
        state = find_state(self.memory, self.interpreter, graph)
        self.places = {**self.interpreter.places, **state.places}
        self.first_state, self._state_problem = state.first_values, state.problem
        self.own_inputs = {each: self.read(self.places[each]) for each in graph.inputs}
        self.own_state = {place: self.read(place) for place in self.first_state}
        self._node_0_inputs = {self.places[each]: data for each, data in self.own_inputs.items()}
        self.counter = Counter(self._debuggee, connection.address.hz)
        self.confirm()

    @property
    def replay_problem(self) -> str:
        """Why nothing may be written, as far as that is known by now."""
        return _NO_INDEX if self._stepper.has_index is False else self._state_problem

    @property
    def model(self) -> int:
        return self.interpreter.nodes.model

    def step(self) -> None:
        node = self._stepper.next_node
        with self.using_link(), self._blaming(node):
            self._confirm_last_step()
            self._stepper.step()
            self._finished = node + 1
            if node == 0 and not self._debuggee.sees_resets:
                self._require_same_inference()

    def timed_step(self, count: int = 1) -> int:
        def run() -> None:
            for _ in range(count):
                self.step()

        with self.using_link():
            self._confirm_last_step()
            with self._blaming(self._stepper.next_node):
                self._stepper.enter()
            ticks = self.counter.measure(run)
            self.confirm()
            return ticks

    def confirm(self) -> None:
        # A reset within the last node may show only now.
        suspect = None if self._stepper.is_confirmed else self._stepper.next_node - 1
        with self.using_link(), self._blaming(suspect):
            self._stepper.confirm()

    def rewind(self, node: int) -> None:
        with self.using_link(), self._blaming(None):
            if self._stepper.place == Place.LOST:
                self._catch_inference(self.connection.start_again())
                self._node_0_inputs = {place: self.read(place) for place in self._node_0_inputs}
            self._prepare_to_write()
            stepper = self._stepper
            if (stepper.place, stepper.next_node) != (Place.BEFORE, node):
                stepper.settle()
                stepper.set_next(node)
                stepper.enter()
                stepper.confirm()

    def read(self, place: range) -> bytes:
        with self.using_link():
            return self.memory.read(place.start, len(place))

    def has_digest(self, place: range, digest: int) -> bool:
        with self.using_link():
            if self.memory.stub_crc(place.start, len(place)) == digest:
                return True
            content = self.read(place)
        return digest in (mpeg2_crc(content), zlib.crc32(content))

    def write(self, place: range, data: bytes) -> None:
        with self.using_link(), self._blaming(None):
            self._prepare_to_write()
            self.memory.write(place.start, data)
            for each in self._node_0_inputs:
                if place.start <= each.start and each.stop <= place.stop:
                    self._node_0_inputs[each] = data[each.start - place.start :][: len(each)]

    def close(self) -> None:
        self._is_closed = True
        with self._in_use:
            self._debuggee.abandoned = lambda: False
            stepper = self._stepper
            if self._undo and stepper.place == Place.LOST and not self.connection.address.board:
                self.connection.notice(
                    "the program faulted or was reset in a pass that was not its own, so it could "
                    "not be put back. Reset it, unless it has restarted by itself"
                )
            self.connection.leave(
                self._put_back if self._undo and stepper.place != Place.LOST else None,
                is_link_doubtful=self._link_failure is not None,
            )
            self._undo = None

    @contextmanager
    def using_link(self) -> Iterator[None]:
        """After one fault of the link, no later reply can be matched to its request."""
        with self._in_use:
            if self._is_closed:
                raise LinkError("the session was closed")
            if self._link_failure:
                raise LinkError(f"{self._link_failure}. Open a new session")
            try:
                yield
            except LinkError as failure:
                self._link_failure = failure
                raise

    def _catch_inference(self, search: Search) -> None:
        debuggee, self._undo = self._debuggee, None
        structures = Structures(self.memory, debuggee.program, self.file, self._graph)
        interpreter = Finder(debuggee, structures, search).find()
        old = getattr(self, "interpreter", interpreter)
        if (interpreter.places, interpreter.nodes) != (old.places, old.nodes):
            raise TargetError("the program has started again with another plan. Open a new session")
        self.interpreter = interpreter
        debuggee.watch_for_trouble()
        self._stepper = Stepper(debuggee, self.memory, interpreter, self._timeout_s)
        self._finished = 0
        """How many nodes of the program's own inference have run."""

    def _confirm_last_step(self) -> None:
        if not self._stepper.is_confirmed:
            self.confirm()

    def _prepare_to_write(self) -> None:
        """Nothing is written until it is known that it can be undone."""
        if self._undo:
            return
        if problem := self.replay_problem:
            raise self._refusal(problem)
        stepper, finished = self._stepper, self._finished
        if stepper.place == Place.INSIDE:
            stepper.settle()
            finished = stepper.next_node = self._finished = finished + 1
        places = merged([self.arena.head, *self.places.values(), *self.first_state])
        undo = _Undo(finished, {each: self.read(each) for each in places})
        if stepper.has_index is None:
            self._test_rewinding(undo)
        self._undo = undo

    def _test_rewinding(self, undo: _Undo) -> None:
        """Lets the program's own inference run until its index has counted, and goes back."""
        stepper, count = self._stepper, len(self._graph.nodes)
        while stepper.has_index is None and stepper.next_node < count:
            self.step()
        if stepper.has_index is None:
            stepper.test_index_of_only_node(self.model + (self.file.subgraphs or 0))
        if not stepper.has_index:
            raise self._refusal(_NO_INDEX)
        self._undo = undo
        self.rewind(0)
        self._write_back(undo.contents)
        if undo.next_node:
            self._write_back({**self.own_state, **self._node_0_inputs})
            self.step()

    def _put_back(self) -> bool:
        """Gives whether a fault in the process had to be undone too."""
        assert self._undo
        stepper = self._stepper
        stepper.locate()
        stepper.settle(_LEAVING_S)
        self._write_back(self._undo.contents)
        stepper.set_next(self._undo.next_node)
        return stepper.has_recovered

    def _write_back(self, contents: dict[range, bytes]) -> None:
        for place, data in contents.items():
            self.memory.write(place.start, data)

    def _require_same_inference(self) -> None:
        """A reset in node 0 would bring the program to this very stop, but with another input."""
        outputs = [self.places.get(each, range(0)) for each in self._graph.nodes[0].outputs]
        for place, data in self._node_0_inputs.items():
            is_shared = any(overlaps(place, each) for each in outputs)
            if not is_shared and not self.memory.holds(place.start, data):
                self._stepper.place = Place.LOST
                raise ResetError("the input changed: it was overwritten, or the target was reset")

    def _refusal(self, problem: str) -> UsageError:
        return UsageError(
            f"nothing can be set or run again here, since {problem}. The program's own inference "
            "can be followed from node to node, in a new session each time",
            reason=problem,
        )

    @contextmanager
    def _blaming(self, node: int | None) -> Iterator[None]:
        try:
            yield
        except TargetError as error:
            if error.node is not None or (node is None and not isinstance(error, ResetError)):
                raise
            reason, advice = error.reason, ""
            if isinstance(error, OverdueError):
                reason = f"it did not finish in {self._timeout_s:g} s, and {reason}"
                advice = ". If it is only slow, raise --node-timeout"
            elif isinstance(error, ResetError):
                advice = f". {_WATCHDOG}"
            if node is None:
                raise TargetError(reason + advice, reason=reason) from error
            label = self._graph.label(node)
            raise TargetError(f"{label} failed: {reason}{advice}", node, reason=reason) from error
