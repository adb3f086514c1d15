"""What a target can find out without sending tensors. See docs/reference/inspection.md."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from nodestep._model import Node, TensorInfo
from nodestep._reports.table import paragraph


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
    """Such as "stray_write". docs/reference/inspection.md lists them."""
    message: str
    tensor: TensorInfo | None = field(default=None, repr=False)
    """The tensor that was damaged or left unwritten, if there is one."""
    reason: str = field(default="", repr=False)
    """The message, with "it" in place of the node's name."""
    past_scratch_bytes: int = field(default=0, repr=False)
    """How far a stray write was seen to reach beyond the end of the node's scratch."""
    reads_first: bool = field(default=False, repr=False)
    """Whether an unwritten output is read first, rather than left alone."""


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

    def as_json(self) -> dict[str, Any]:
        findings = [
            {**vars(finding), "tensor": finding.tensor and finding.tensor.index}
            for finding in self.findings
        ]
        return {"findings": findings, "stack_bytes": self.stack_bytes}
