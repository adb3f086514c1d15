"""Takes runtime_c/commands/check_memory.c through a pass, and puts its findings into words."""

from __future__ import annotations

import struct
from collections.abc import Iterator

import numpy as np

from nodestep_proto.errors import TargetError
from nodestep_proto.generated import inspection_pb2 as pb
from nodestep_server.backends import findings as wording
from nodestep_server.backends.native.agent import Record, Refused, TargetCrash
from nodestep_server.backends.native.constant_names import describe_constant, readers
from nodestep_server.backends.native.runner import Runner
from nodestep_server.backends.native.weights import damaged_constants
from nodestep_server.c_runtime import lib
from nodestep_server.compiler import Program

_PLAIN_FINDINGS = {
    lib.NS_FINDING_PAST_ARENA: (pb.FINDING_KIND_STRAY_WRITE, "writes past the end of the arena"),
    lib.NS_FINDING_DAMAGED_SESSION: (
        pb.FINDING_KIND_STRAY_WRITE,
        "overwrites the runtime's own data at the start of the arena, so no later node was checked",
    ),
    lib.NS_FINDING_OLD_SCRATCH: (
        pb.FINDING_KIND_UNINITIALIZED_SCRATCH,
        "reads scratch that it has not written: its results depend on what was there before",
    ),
    lib.NS_FINDING_OLD_ARENA: (
        pb.FINDING_KIND_STRAY_READ,
        "reads outside its operands: its results depend on memory that holds no tensor",
    ),
    lib.NS_FINDING_UNREPEATABLE: (pb.FINDING_KIND_UNREPEATABLE, wording.UNREPEATABLE),
}


def check_memory(runner: Runner) -> Iterator[pb.CheckMemoryResponse]:
    with runner.diagnosing():
        yield from _check_nodes(runner)


def _check_nodes(runner: Runner) -> Iterator[pb.CheckMemoryResponse]:
    program, last_node = runner.program, len(runner.graph.nodes) - 1
    _start_afresh(runner)
    findings: list[pb.Finding] = []
    overwritten: set[int] = set()
    for node in range(last_node + 1):
        records: list[Record] = []
        failure = None
        try:
            _check_node(runner, node, records)
        except TargetError as error:
            failure = error
        report = _NodeReport(program, node, records)
        found = report.findings()
        if _state_was_overwritten(program, node, findings):
            # Its first run saw the damage, and its second the state as the pass began.
            found = [each for each in found if each.kind != pb.FINDING_KIND_UNREPEATABLE]
        findings += found
        overwritten |= report.overwritten
        if failure:
            if not findings:
                raise failure
            if not _damaged_session(records):
                found.append(wording.failure(node, failure))
            yield pb.CheckMemoryResponse(findings=found)
            return
        stack = dict(records).get(lib.NS_RECORD_STACK)
        stack_bytes = int.from_bytes(stack[:4], "little") if stack else None
        yield pb.CheckMemoryResponse(node=node, stack_bytes=stack_bytes, findings=found)
    runner.execute(last_node)  # Puts back a replacement of its output.
    yield pb.CheckMemoryResponse(findings=_unexplained_damage(runner, overwritten))


def _start_afresh(runner: Runner) -> None:
    """An earlier run may have damaged an input already, and then the same write changes nothing."""
    program = runner.program
    runner.epoch += 1
    for attempt in runner.attempts():
        with attempt:
            runner.call(lib.NS_COMMAND_REWIND, False)
            for tensor in program.graph.inputs:
                runner.supply(Refused(lib.NS_NEEDS_TENSOR, lib.NS_NONE, program.ids[tensor], ""))


def _check_node(runner: Runner, node: int, records: list[Record]) -> None:
    """Leaves in `records` what arrived, even if the node then failed."""
    for attempt in runner.attempts():
        with attempt:
            records.clear()
            try:
                for record in runner.stream(lib.NS_COMMAND_CHECK_MEMORY, node):
                    records.append(record)
            except Refused as refusal:
                if _damaged_session(records):
                    raise TargetCrash("it damaged the runtime's data", node) from refusal
                raise


def _damaged_session(records: list[Record]) -> bool:
    return any(
        kind == lib.NS_RECORD_FINDING and body[0] == lib.NS_FINDING_DAMAGED_SESSION
        for kind, body in records
    )


def _state_was_overwritten(program: Program, node: int, findings: list[pb.Finding]) -> bool:
    damaged = {each.tensor for each in findings if each.HasField("tensor")}
    operands = damaged.intersection(program.tables.operands_of(node))
    return any(program.tables.tensors[each].role == lib.NS_ROLE_STATE for each in operands)


def _source_tensor(program: Program, tensor: int) -> int | None:
    """The model's own tensor that an image's tensor stands for."""
    if tensor >= len(program.graph.tensors):
        tensor = program.tables.tensors[tensor].origin
    return None if tensor == lib.NS_NONE else tensor


def _unexplained_damage(runner: Runner, overwritten: set[int]) -> Iterator[pb.Finding]:
    program = runner.program
    for constant in damaged_constants(runner):
        if constant not in overwritten:
            what = describe_constant(program, constant)
            yield pb.Finding(
                node=next(iter(readers(program, constant)), 0),
                kind=pb.FINDING_KIND_DAMAGED_WEIGHT,
                message=f"{what} fails its checksum. No node was seen to write to it",
                tensor=_source_tensor(program, constant),
            )


class _NodeReport:
    def __init__(self, program: Program, node: int, records: list[Record]) -> None:
        self._program, self._node, self._records = program, node, records
        self.overwritten: set[int] = set()
        """The image's tensors that `findings` has seen the node damage."""

    def findings(self) -> list[pb.Finding]:
        found: dict[object, pb.Finding] = {}
        tensors = self._program.tables.tensors
        for record_kind, body in self._records:
            if record_kind == lib.NS_RECORD_FINDING:
                kind, tensor, offset, size = struct.unpack_from("<Ii2I", body)
                # A tensor and its aliases are one piece of damage.
                place = offset if tensor == lib.NS_NONE else tensors[tensor].offset
                for index, finding in enumerate(self._explain(kind, tensor, offset, size)):
                    found.setdefault((kind, place, index), finding)
        return list(found.values())

    def _explain(self, kind: int, tensor: int, offset: int, size: int) -> Iterator[pb.Finding]:
        stray = pb.FINDING_KIND_STRAY_WRITE
        if kind == lib.NS_FINDING_OLD_OUTPUT:
            yield from self._unwritten_outputs()
        elif kind == lib.NS_FINDING_DAMAGED_TENSOR:
            self.overwritten.add(tensor)
            finding = self._finding(
                stray, self._damage(tensor), _source_tensor(self._program, tensor)
            )
            record = None if tensor == lib.NS_NONE else self._program.tables.tensors[tensor]
            has_scratch = self._program.tables.nodes[self._node].scratch_bytes
            if record and has_scratch and record.role != lib.NS_ROLE_CONSTANT:
                finding.past_scratch_bytes = self._past_scratch(record.offset, 1)
            yield finding
        elif kind == lib.NS_FINDING_STRAY_WRITE:
            where = f"arena bytes {offset:,} to {offset + size - 1:,}"
            node = self._program.tables.nodes[self._node]
            use = "its scratch" if 0 <= offset - node.scratch < node.scratch_bytes else "unused"
            text = f"writes to {where}{self._overrun(offset)}. In this plan they are {use}"
            finding = self._finding(stray, text)
            finding.past_scratch_bytes = self._past_scratch(offset, size)
            yield finding
        elif kind == lib.NS_FINDING_PAST_SCRATCH:
            finding = self._finding(stray, f"writes {size:,} B past the end of {self._scratch()}")
            finding.past_scratch_bytes = size
            yield finding
        elif kind == lib.NS_FINDING_STACK_EXHAUSTED:
            text = f"uses all {size:,} B of the stack that it had, and perhaps more"
            yield self._finding(pb.FINDING_KIND_STACK_OVERFLOW, text)
        else:
            unknown = pb.FINDING_KIND_UNSPECIFIED, f"has a finding of the unknown kind {kind}"
            yield self._finding(*_PLAIN_FINDINGS.get(kind, unknown))

    def _finding(
        self, kind: pb.FindingKind, predicate: str, tensor: int | None = None
    ) -> pb.Finding:
        return wording.finding(self._program.graph, self._node, kind, predicate, tensor)

    def _scratch(self) -> str:
        return f"its {self._program.tables.nodes[self._node].scratch_bytes:,} B of scratch"

    def _damage(self, tensor: int) -> str:
        program = self._program
        if tensor == lib.NS_NONE:
            return "overwrites one of the many tensors that are in use while it runs"
        record = program.tables.tensors[tensor]
        if record.role == lib.NS_ROLE_CONSTANT:
            return f"overwrites {describe_constant(program, tensor)}"
        what = {lib.NS_ROLE_INPUT: "an input of the model", lib.NS_ROLE_STATE: "part of the state"}
        origin = what.get(record.role) or f"the output of node {record.first}"
        name = program.graph.tensors[tensor].name
        return f"overwrites {name!r}, {origin}{self._overrun(record.offset)}"

    def _overrun(self, offset: int) -> str:
        _, what = self._end_before(offset)
        return f", just past the end of {what}" if what else ""

    def _past_scratch(self, offset: int, size: int) -> int:
        end, what = self._end_before(offset)
        return offset + size - end if what == self._scratch() else 0

    def _end_before(self, offset: int) -> tuple[int, str]:
        """Of the node's own buffer that ends nearest before this offset, if any is near."""
        program = self._program
        record, ends = program.tables.nodes[self._node], {}
        # A kernel that declares no scratch is still given an address.
        if record.scratch_bytes or offset == record.scratch:
            ends[record.scratch + record.scratch_bytes] = self._scratch()
        for index, tensor in enumerate(program.graph.nodes[self._node].outputs):
            start = program.tables.tensors[program.ids[tensor]].offset
            ends[start + tensor.nbytes] = f"its output {index}"
        near = [end for end in ends if 0 <= offset - end < wording.NEAR_BYTES]
        return (max(near), ends[max(near)]) if near else (0, "")

    def _unwritten_outputs(self) -> list[pb.Finding]:
        runs: dict[int, list[tuple[int, wording.Bytes]]] = {}
        for kind, body in self._records:
            if kind == lib.NS_RECORD_EVIDENCE:
                tensor, fill = struct.unpack_from("<iI", body)
                runs.setdefault(tensor, []).append((fill, np.frombuffer(body[8:], np.uint8)))
        graph, findings = self._program.graph, []
        for index, output in enumerate(graph.nodes[self._node].outputs):
            first, second = runs[self._program.ids[output]]
            if found := wording.unwritten_output(graph, self._node, index, first, second):
                findings.append(found)
        text = "updates its state from what its outputs held before"
        return findings or [self._finding(pb.FINDING_KIND_UNWRITTEN_OUTPUT, text)]
