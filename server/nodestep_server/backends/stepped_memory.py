"""Looks for kernels that misuse memory, under a plan that another runtime made.

Each node runs twice, with two different fills in all of the arena that holds no live tensor. What
changes outside its outputs is a stray write, and outputs that differ depend on the fill.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nodestep_proto.errors import TargetError
from nodestep_proto.generated import inspection_pb2 as pb
from nodestep_server.backends.findings import (
    NEAR_BYTES,
    UNREPEATABLE,
    Bytes,
    failure,
    finding,
    unwritten_output,
)
from nodestep_server.backends.stepped import SteppedExecution, overlaps
from nodestep_server.model.graph import Tensor

_FILLS = 0xA5, 0x5A


def check_memory(
    execution: SteppedExecution, arena: range, scratch_starts: Sequence[int] | None
) -> Iterator[pb.CheckMemoryResponse]:
    """Without `scratch_starts`, any memory that holds no tensor may be scratch."""
    execution.start_afresh()
    has_findings = False
    for node in range(execution.last_node + 1):
        try:
            with execution.repeating(node) as start_again:
                findings = _NodeCheck(execution, node, arena, scratch_starts, start_again).run()
        except TargetError as error:
            if not has_findings:
                raise
            yield pb.CheckMemoryResponse(findings=[failure(node, error)])
            return
        has_findings |= bool(findings)
        yield pb.CheckMemoryResponse(node=node, findings=findings)
    execution.execute(execution.last_node)


class _NodeCheck:
    def __init__(
        self,
        execution: SteppedExecution,
        node: int,
        arena: range,
        scratch_starts: Sequence[int] | None,
        start_again: Callable[[], None],
    ) -> None:
        self._execution, self._driver, self._start_again = execution, execution.driver, start_again
        self._index, self._node = node, execution.graph.nodes[node]
        self._arena, self._scratch_starts = arena, scratch_starts
        places, lifetimes = self._driver.places, execution.lifetimes
        self._outputs = [each for each in self._node.outputs if each in places]
        self._live = [
            each
            for each in places
            if each in lifetimes and lifetimes[each].first < node <= lifetimes[each].last
        ]
        self._is_live, self._is_output = self._mask(self._live), self._mask(self._outputs)
        self._before = self._read_arena()
        self._others_state = {
            each: self._driver.read(places[each])
            for each in self._live
            if each.is_state and each not in self._node.inputs
        }

    def run(self) -> list[pb.Finding]:
        runs = [self._run(fill, fill) for fill in _FILLS]
        findings = [*self._damaged_tensors(runs), *self._stray_writes(runs)]
        if (runs[0] != runs[1])[self._is_output].any():
            findings += self._dependence(runs)
        # The later nodes get what they would have had, faults included.
        if findings:
            self._run(None, None)
        return findings

    def _run(self, fill: int | None, output_fill: int | None) -> Bytes:
        start = self._before.copy()
        if fill is not None and output_fill is not None:
            start[~self._is_live] = fill
            start[self._is_output & ~self._is_live] = output_fill
        self._start_again()
        self._driver.write(self._arena, start.tobytes())
        self._driver.step()
        return self._read_arena()

    def _damaged_tensors(self, runs: list[Bytes]) -> Iterator[pb.Finding]:
        changed = ((runs[0] != self._before) | (runs[1] != self._before)) & ~self._is_output
        for tensor in self._live:
            place = self._driver.places[tensor]
            if tensor in self._others_state:
                # The first of two runs may undo the second, so one more run decides.
                self._driver.write(place, self._others_state[tensor])
                self._run(None, None)
                is_damaged = self._driver.read(place) != self._others_state[tensor]
            else:
                is_damaged = not tensor.is_state and changed[self._slice(place)].any()
            if is_damaged:
                first = self._execution.lifetimes[tensor].first
                origin = "an input of the model" if first < 0 else f"the output of node {first}"
                origin = "part of the state" if tensor.is_state else origin
                text = f"overwrites {tensor.name!r}, {origin}{self._overrun(place.start)}"
                yield self._finding(pb.FINDING_KIND_STRAY_WRITE, text, tensor)

    def _stray_writes(self, runs: list[Bytes]) -> Iterator[pb.Finding]:
        # The tensors of a subgraph lie in what looks unused from here.
        if self._scratch_starts is None or self._node.runs:
            return
        is_free = ~(self._is_live | self._is_output)
        for start in self._scratch_starts:
            offset = start - self._arena.start
            taken = np.flatnonzero((self._is_live | self._is_output)[offset:])
            is_free[offset : offset + taken[0] if taken.size else None] = False
        written = np.flatnonzero(is_free & ((runs[0] != _FILLS[0]) | (runs[1] != _FILLS[1])))
        if written.size:
            first, last = int(written[0]), int(written[-1])
            where = f"arena bytes {first:,} to {last:,}{self._overrun(self._arena.start + first)}"
            text = f"writes to {where}. In this plan they are unused"
            yield self._finding(pb.FINDING_KIND_STRAY_WRITE, text)

    def _dependence(self, runs: list[Bytes]) -> Iterator[pb.Finding]:
        def differs_from_first(run: Bytes) -> bool:
            return bool((run != runs[0])[self._is_output].any())

        if differs_from_first(self._run(_FILLS[0], _FILLS[0])):
            yield self._finding(pb.FINDING_KIND_UNREPEATABLE, UNREPEATABLE)
            return
        other_outputs = self._run(_FILLS[0], _FILLS[1])
        yield from self._unwritten_outputs(runs[0], other_outputs)
        if (other_outputs != runs[1])[self._is_output].any():
            text = "reads what it has not written: its results depend on what the arena held before"
            yield self._finding(pb.FINDING_KIND_STRAY_READ, text)

    def _unwritten_outputs(self, first: Bytes, second: Bytes) -> Iterator[pb.Finding]:
        for output in self._outputs:
            a, b = (each[self._slice(self._driver.places[output])] for each in (first, second))
            graph, index = self._execution.graph, self._node.outputs.index(output)
            if found := unwritten_output(graph, self._index, index, (_FILLS[0], a), (_FILLS[1], b)):
                yield found

    def _overrun(self, address: int) -> str:
        for output in self._outputs:
            if 0 <= address - self._driver.places[output].stop < NEAR_BYTES:
                return f", just past the end of its output {self._node.outputs.index(output)}"
        return ""

    def _finding(
        self, kind: pb.FindingKind, predicate: str, tensor: Tensor | None = None
    ) -> pb.Finding:
        graph = self._execution.graph
        index = graph.tensors.index(tensor) if tensor else None
        return finding(graph, self._index, kind, predicate, index)

    def _read_arena(self) -> Bytes:
        content = self._driver.read(self._arena)
        self._driver.confirm()
        return np.frombuffer(content, np.uint8)

    def _slice(self, place: range) -> slice:
        if not overlaps(place, self._arena):
            return slice(0)
        return slice(max(place.start - self._arena.start, 0), place.stop - self._arena.start)

    def _mask(self, tensors: Sequence[Tensor]) -> NDArray[Any]:
        mask = np.zeros(len(self._arena), bool)
        for tensor in tensors:
            mask[self._slice(self._driver.places[tensor])] = True
        return mask
