"""Finds the interpreter of a model, and halts the program as its next inference begins."""

from __future__ import annotations

import time
from collections.abc import Iterable
from dataclasses import dataclass

from nodestep_proto.errors import TargetError, UsageError
from nodestep_server.backends.attached.debuggee import Debuggee, OverdueError
from nodestep_server.backends.attached.structures import Interpreter, Nodes, Structures

# Its namespace differs between versions. A compiler may split off a cold part, or a clone.
_INVOKE_SUBGRAPH = r"InvokeSubgraph(Ei)?(\.(?!cold).*)?$"
_FIRST_RUN_S, _LONGEST_RUN_S = 0.05, 1.0


class NoInferenceError(TargetError):
    """The program did not start an inference of this model in time."""


@dataclass(frozen=True)
class Search:
    wait_s: float
    choice: int | None = None
    """Which of several interpreters, in the order of their addresses."""
    has_just_booted: bool = False


class Finder:
    def __init__(self, debuggee: Debuggee, structures: Structures, search: Search) -> None:
        self._debuggee, self._structures, self._search = debuggee, structures, search
        self._program, self._memory = structures.program, structures.memory
        self._deadline = time.monotonic() + search.wait_s
        self._models = self._program.addresses_of(structures.file.content)
        self._functions = self._program.functions_matching(_INVOKE_SUBGRAPH)
        self._graphs: dict[Nodes, int] = {}
        """The interpreters that have been seen to start an inference."""
        self._others = 0

    def find(self) -> Interpreter:
        try:
            nodes = self._choose(self._candidates())
            while True:
                registers = self._debuggee.run_to(nodes.invokes[0], self._time_left())
                if registers.argument(1) == nodes.address:
                    break
        except OverdueError as overdue:
            raise self._no_inference(overdue.reason) from overdue
        return self._structures.interpreter(registers.argument(0), nodes, self._graphs.get(nodes))

    def _candidates(self) -> list[Nodes]:
        can_scan = bool(self._models) and not self._debuggee.stub.is_process
        found = self._scan() if can_scan and not self._search.has_just_booted else []
        if found:
            return found
        if self._functions:
            return self._by_symbol(can_scan)
        if not can_scan:
            raise UsageError(
                f"{self._program.name} has no function InvokeSubgraph. Without symbols, nodestep "
                "needs firmware that holds its model. Give the file from before it was stripped, "
                "or for a process the library that holds TFLite Micro"
            )
        pause = _FIRST_RUN_S
        while not found:
            self._debuggee.run_for(min(pause, self._time_left()))
            pause = min(2 * pause, _LONGEST_RUN_S)
            found = self._scan() or (self._scan_heap() if pause == _LONGEST_RUN_S else [])
        return found

    def _by_symbol(self, can_scan: bool) -> list[Nodes]:
        """A process is too large to scan, so its interpreters are counted as they run."""
        wanted = 1 if can_scan else (self._search.choice or 0) + 1
        while len(self._graphs) < wanted:
            registers = self._debuggee.run_to(self._functions[0].pointer, self._time_left())
            address = registers.argument(0)
            self._memory.vouch_up_to_stack(registers.sp)
            self._structures.vouch_for_graph(address)
            if nodes := self._structures.nodes_of(address):
                self._graphs[nodes] = address
            else:
                self._others += 1
        if can_scan:
            return sorted({*self._graphs, *self._scan()}, key=lambda each: each.address)
        return list(self._graphs)

    def _scan(self, places: Iterable[range] | None = None) -> list[Nodes]:
        return [
            nodes
            for place in (self._memory.static_ram if places is None else places)
            for model in self._models
            for nodes in self._structures.scan(place, model)
        ]

    def _scan_heap(self) -> list[Nodes]:
        self._memory.vouch_up_to_stack(self._debuggee.registers.sp)
        return self._scan([self._memory.heap])

    def _choose(self, found: list[Nodes]) -> Nodes:
        choice = self._search.choice
        if choice is None and len(found) == 1:
            return found[0]
        if choice is not None and choice < len(found):
            return found[choice]
        listed = "; ".join(
            f"{n}, with its nodes at {each.address:#x}" for n, each in enumerate(found)
        )
        raise UsageError(
            f"the interpreters of this model are: {listed}. Choose one by adding ?interpreter=N to "
            "the target"
        )

    def _time_left(self) -> float:
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise OverdueError(f"it is at {self._program.describe(self._debuggee.registers.pc)}")
        return left

    def _no_inference(self, where: str) -> TargetError:
        waited = f"in {self._search.wait_s:g} s"
        if self._others and not self._graphs:
            return NoInferenceError(
                f"no inference of this model arrived {waited}, but {self._others:,} of another "
                "model did, or of a TFLite Micro whose layout nodestep does not know. Give the "
                "model that the program runs"
            )
        reason = f"no inference arrived {waited}, and {where}"
        return NoInferenceError(
            f"{reason}. The program must call Invoke() after nodestep has attached: trigger it, or "
            "allow more time with --wait SECONDS",
            reason=reason,
        )
