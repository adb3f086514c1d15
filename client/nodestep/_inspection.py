"""What a target can find out without sending tensors. See docs/guide/corrupted-memory.md."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

from nodestep._model import Node, TensorInfo
from nodestep._reports.table import paragraph
from nodestep._rpc import events as _events
from nodestep_proto.errors import UsageError
from nodestep_proto.generated import inspection_pb2 as pb

if TYPE_CHECKING:
    from nodestep._session import NodeKey, Session


@dataclass(frozen=True)
class Statistics:
    """Of a tensor's stored values. The four floats cover the finite ones, or are NaN."""

    count: int
    minimum: float
    maximum: float
    mean: float
    standard_deviation: float
    nans: int
    infinities: int
    zeros: int
    """Equal to the zero point, or to 0 without one."""
    saturated: int
    """Integers at an end of their type. An end that is the zero point does not count."""


@dataclass(frozen=True, kw_only=True)
class Watchpoint:
    """Trips on any of the conditions that are given."""

    node: int | str | Node | None = None
    """Whose outputs to watch. None means every node's."""
    non_finite: bool = False
    minimum: float | None = None
    """As `maximum`, a real value: quantized tensors are dequantized for it."""
    maximum: float | None = None
    saturation: float | None = None
    """The share of saturated values that is allowed, from 0 to 1."""


@dataclass(frozen=True)
class WatchHit:
    node: int
    """The node's index. The cursor is there."""
    output: int
    watchpoint: Watchpoint
    message: str
    statistics: Statistics


@dataclass(frozen=True)
class Finding:
    node: int
    """The node's index."""
    kind: str
    """Such as "stray_write". docs/guide/corrupted-memory.md lists them."""
    message: str
    tensor: TensorInfo | None = field(default=None, repr=False)
    """The tensor that was damaged or left unwritten, if there is one."""


@dataclass(frozen=True)
class MemoryCheck:
    findings: tuple[Finding, ...]
    stack_bytes: tuple[int | None, ...]
    """By node. None where the target cannot tell, or the check did not get that far."""

    def __str__(self) -> str:
        lines = [paragraph(f"{finding.message}.") for finding in self.findings] or [
            "No misuse of memory found."
        ]
        measured = {node: used for node, used in enumerate(self.stack_bytes) if used is not None}
        if measured:
            deepest = max(measured, key=measured.__getitem__)
            lines.append(f"The deepest stack is {measured[deepest]:,} B, in node {deepest}.")
        return "\n".join(lines)

    def _as_json(self) -> dict[str, Any]:
        findings = [
            {**vars(finding), "tensor": finding.tensor and finding.tensor.index}
            for finding in self.findings
        ]
        return {"findings": findings, "stack_bytes": self.stack_bytes}


def get_node_statistics(session: Session, node: NodeKey, output: int) -> Statistics:
    request = pb.GetNodeStatisticsRequest(
        node=session._select(node), output=session._output(node, output)
    )
    return _statistics(session._call(request, pb.GetNodeStatisticsResponse).statistics)


def watch(
    session: Session, watchpoints: Sequence[Watchpoint], until: NodeKey | None, resume: bool
) -> WatchHit | None:
    watchpoints = watchpoints or [Watchpoint(non_finite=True)]
    request = pb.WatchRequest(
        watchpoints=[_watchpoint_to_wire(session, point) for point in watchpoints],
        until=None if until is None else session._select(until),
        resume=resume,
    )
    response = session._call(request, pb.WatchResponse)
    if not response.HasField("hit"):
        return None
    hit = response.hit
    point = watchpoints[hit.watchpoint]
    return WatchHit(hit.node, hit.output, point, hit.message, _statistics(hit.statistics))


def check_memory(session: Session) -> MemoryCheck:
    request = pb.CheckMemoryRequest()
    session._address(request)
    findings: list[Finding] = []
    stack_bytes: list[int | None] = [None] * len(session.nodes)
    for response in session._connection.stream(request, pb.CheckMemoryResponse):
        findings += (_finding(session, finding) for finding in response.findings)
        if response.HasField("stack_bytes"):
            stack_bytes[response.node] = response.stack_bytes
        if response.HasField("node"):
            _events.report_progress("checking memory", response.node + 1, len(session.nodes))
    return MemoryCheck(tuple(findings), tuple(stack_bytes))


def _statistics(wire: pb.TensorStatistics) -> Statistics:
    return Statistics(**{each.name: getattr(wire, each.name) for each in fields(Statistics)})


def _watchpoint_to_wire(session: Session, point: Watchpoint) -> pb.Watchpoint:
    if not isinstance(point, Watchpoint):
        raise UsageError(f"expected a nodestep.Watchpoint, not {point!r}")
    node = None if point.node is None else session._select(point.node)
    try:
        return pb.Watchpoint(**{**vars(point), "node": node})
    except (TypeError, ValueError) as error:
        raise UsageError(f"{point} has a value that does not suit it: {error}") from error


def _finding(session: Session, wire: pb.Finding) -> Finding:
    is_known = wire.kind in pb.FindingKind.values()
    kind = pb.FindingKind.Name(wire.kind if is_known else 0).removeprefix("FINDING_KIND_").lower()
    tensor = session._model.tensors[wire.tensor] if wire.HasField("tensor") else None
    return Finding(wire.node, kind, wire.message, tensor)
