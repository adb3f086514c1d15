"""Steps TFLite Micro's loop over its nodes, and checks the node at every stop.

Every kernel returns to the same instruction, so one breakpoint there gives a stop after each node.
At each stop the stack pointer tells our inference from a subgraph's or another task's, a register
holds the kernel's status, and `current_operator_index_` tells the node. Until that field has been
seen to count, and in versions without it, we also stop where the kernel begins, and check its
argument. To go back, we set the index, and check in that way which node runs next.
"""

from __future__ import annotations

import struct
import time
from contextlib import suppress
from enum import Enum, auto

from nodestep_proto.errors import TargetError
from nodestep_server.backends.attached.cpus import Registers
from nodestep_server.backends.attached.debuggee import (
    Debuggee,
    Departure,
    FaultError,
    OverdueError,
    ResetError,
)
from nodestep_server.backends.attached.memory import Memory
from nodestep_server.backends.attached.structures import INDICES, Interpreter

_MAX_REPEATED_STOPS = 20
_ARRIVAL_S = 10
"""From one kernel's end to the next one's start."""


class Place(Enum):
    BEFORE = auto()
    """At the start of a kernel, with nothing done but perhaps its first instruction."""
    INSIDE = auto()
    """Halted, somewhere on the way to the end of a kernel."""
    AFTER = auto()
    CRASHED = auto()
    """A kernel in a process has faulted, and its caller's frames are intact."""
    LOST = auto()
    """The inference is gone, after a reset or a chip's fault."""


class Stepper:
    def __init__(
        self, debuggee: Debuggee, memory: Memory, interpreter: Interpreter, node_timeout_s: float
    ) -> None:
        """The program is at the start of node 0's kernel."""
        self._debuggee, self._memory, self._timeout_s = debuggee, memory, node_timeout_s
        self._interpreter, self._nodes = interpreter, interpreter.nodes
        self._index_address = interpreter.address + INDICES * memory.word + 4
        self._call = call = debuggee.registers
        self._thread = debuggee.stub.stop.thread
        if call.cpu.link is None:
            self._return, self._sp = memory.words(call.sp, 1)[0], call.sp + memory.word
        else:
            self._return, self._sp = call[call.cpu.link], call.sp
        self.place, self.next_node = Place.BEFORE, 0
        self.has_index: bool | None = None if self._read_index() == 0 else False
        """None until it has been seen to count."""
        self.has_recovered = False
        self._departure, self._departure_works = Departure.CONTINUE, False
        self.is_confirmed = True
        """Whether the last stop has been checked, as it must be before `enter` or `step`."""

    def enter(self) -> None:
        """Goes to the start of the next node's kernel."""
        if self.place == Place.BEFORE:
            return
        node, self.place = self.next_node, Place.INSIDE
        deadline = time.monotonic() + _ARRIVAL_S
        while True:
            registers = self._run_to(self._nodes.invokes[node], deadline)
            if registers.sp == self._call.sp and registers.argument(0) == self._call.argument(0):
                break
        if registers.argument(1) != self._nodes[node]:
            raise self._lost(f"another node than {node} began")
        self.place = Place.BEFORE

    def step(self) -> None:
        node = self.next_node
        if not self.has_index:
            self.enter()
        # Had a chip been reset during this halt, it would come to the end of node 0 all the same.
        if node == 0 and not self._debuggee.stub.is_process:
            halted_at = self._debuggee.registers.pc
            if self._debuggee.read_registers().pc != halted_at:
                raise self._lost("it moved while it was halted")
        is_leaving = self.place == Place.AFTER
        self._finish_kernel(node, is_leaving)
        if self.has_index is None and node > 0:
            self.has_index = self._read_index() == node
        if status := self._debuggee.registers.status:
            raise TargetError(f"its kernel returned the status {status}, and not kTfLiteOk")

    def confirm(self) -> None:
        if self.place not in (Place.BEFORE, Place.AFTER):
            raise self._lost("it is not between two nodes")
        # A chip can be reset while it is halted. A process cannot.
        if not (self.is_confirmed and self._debuggee.stub.is_process):
            self._check_index(self._read_index())

    def settle(self, seconds: float | None = None) -> None:
        """Goes to the end of a kernel from wherever the program is, and makes it a success."""
        debuggee, cpu = self._debuggee, self._call.cpu
        if self.place in (Place.BEFORE, Place.INSIDE):
            try:
                self._run_to_return(time.monotonic() + (seconds or self._timeout_s))
            except (OverdueError, FaultError) as error:
                is_hang = isinstance(error, OverdueError)
                if not (debuggee.stub.is_process if is_hang else self._can_unwind()):
                    raise TargetError(
                        f"the program cannot go back, as its kernel does not return: {error}. "
                        "Restart it, and open a new session"
                    ) from error
                self.place = Place.CRASHED
        if self.place == Place.CRASHED:
            # The loop keeps nothing in registers that differs from node to node, or we could not
            # steer it by its index. So those of node 0's call serve for returning from any node.
            debuggee.stub.select_thread(self._thread)
            debuggee.stub.stop = debuggee.stub.stop._replace(thread=self._thread)
            returned = {cpu.pc: cpu.code_address(self._return), cpu.sp: self._sp, cpu.result: 0}
            debuggee.set_registers(self._call.changed(returned))
            self.place, self.has_recovered = Place.AFTER, True
        elif debuggee.registers.status:
            debuggee.set_registers(debuggee.registers.changed({cpu.result: 0}))

    def set_next(self, node: int) -> None:
        """After `settle`. The loop adds one to its index before it goes on."""
        self._read_index()
        self._memory.write(self._index_address, struct.pack("<i", node - 1))
        self.next_node, self.is_confirmed = node, True

    def test_index_of_only_node(self, subgraphs: int) -> None:
        """With one node the index never counts, so the test is to set it and see that it is reset.

        Older versions have padding there, or with 32-bit pointers a field that must not be touched.
        Then the pointer to the model's subgraphs comes a word earlier.
        """
        self.has_index = False
        if self._memory.word == 8 or self._memory.try_words(self._index_address + 8, 1) == (
            subgraphs,
        ):
            self.settle()
            self.set_next(0)
            with suppress(TargetError):
                self.enter()
                self.has_index = self._read_index() == 0
            if not self.has_index:
                self.place = Place.LOST

    def locate(self) -> None:
        """After a fault of the link, goes by the program's registers and not by our records."""
        registers = self._debuggee.read_registers()
        if self.place not in (Place.LOST, Place.CRASHED):
            self.place = Place.AFTER if self._has_returned(registers) else Place.INSIDE

    def _finish_kernel(self, node: int, is_leaving: bool) -> None:
        deadline = time.monotonic() + self._timeout_s
        for _ in range(_MAX_REPEATED_STOPS):
            self._run_to_return(deadline, self._departure)
            self.next_node, self.is_confirmed = node + 1, False
            # On a chip, an interrupt can divert the single step, so that is checked every time.
            is_sure = self._departure_works and self._departure != Departure.LIFT_AND_STEP
            if not is_leaving or is_sure:
                return
            if (index := self._read_index()) != node - 1:
                self._departure_works = True
                self._check_index(index)
                return
            # The breakpoint struck again before the program had moved.
            self._departure = Departure(min(self._departure + 1, Departure.LIFT_AND_STEP))
            self._departure_works = False
        raise self._lost("it does not get past a breakpoint")

    def _run_to_return(
        self, deadline: float, departure: Departure = Departure.LIFT_AND_STEP
    ) -> None:
        self.place = Place.INSIDE
        while not self._has_returned(self._run_to(self._return, deadline, departure)):
            departure = Departure.LIFT_AND_STEP
        self.place = Place.AFTER

    def _has_returned(self, registers: Registers) -> bool:
        return (registers.pc, registers.sp) == (registers.cpu.code_address(self._return), self._sp)

    def _run_to(
        self, pointer: int, deadline: float, departure: Departure = Departure.LIFT_AND_STEP
    ) -> Registers:
        debuggee = self._debuggee
        try:
            if (left := deadline - time.monotonic()) <= 0:
                raise OverdueError(f"it is at {debuggee.program.describe(debuggee.registers.pc)}")
            return debuggee.run_to(pointer, left, departure)
        except FaultError:
            self.place = Place.CRASHED if self._can_unwind() else Place.LOST
            raise
        except ResetError:
            self.place = Place.LOST
            raise

    def _can_unwind(self) -> bool:
        """After a fault. A chip is in its handler, and another thread's frames are not ours."""
        stub = self._debuggee.stub
        return stub.is_process and stub.stop.thread == self._thread

    def _check_index(self, index: int) -> None:
        expected = self.next_node - (self.place == Place.AFTER)
        if self.has_index and index != expected:
            raise self._lost(f"it is at node {index}, and should be at node {expected}")
        self.is_confirmed = True

    def _read_index(self) -> int:
        """Also checks that the interpreter is still there, and is in its first subgraph."""
        memory, header = self._memory, self._interpreter.header
        content = memory.read(self._interpreter.address, (len(header) * memory.word) + 8)
        subgraph, index = struct.unpack("<ii", content[-8:])
        if memory.unpack(content[:-8]) != header or subgraph:
            raise self._lost("its interpreter is no longer where it was")
        return int(index)

    def _lost(self, evidence: str) -> ResetError:
        self.place = Place.LOST
        return ResetError(f"the target was reset, or has left this inference: {evidence}")
