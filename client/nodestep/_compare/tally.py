"""Adds up what the passes show of one node, in memory that does not grow with their number."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nodestep._causes import Cause
from nodestep._compare.diagnosis import diagnose
from nodestep._compare.location import Layout, locate
from nodestep._compare.results import Deviation, NodeComparison, OutputComparison, Verdict
from nodestep._compare.sides import Outputs
from nodestep._inspection import Finding
from nodestep._model import Array, Node, TensorInfo
from nodestep_proto.support.rounding import differing

_SEVERITY: tuple[Verdict | None, ...] = (None, "exact", "rounding", "unchecked", "wrong")
_FEW_WRONG_VALUES = 16
"""One of the many mistakes that are tried may reproduce so few by chance."""
_MOST_SLIGHT = 4


def zero_of(tensor: TensorInfo) -> int:
    return tensor.quantization.zero_points[0] if tensor.quantization else 0


class DeviationSums:
    def __init__(self, zero: int = 0) -> None:
        self._zero = zero
        self._count = 0
        self._max = self._sum = self._noise = self._dot = self._found = self._expected = 0.0

    def add(self, found: Array, expected: Array) -> None:
        with np.errstate(all="ignore"):
            a, b = (each.astype(np.float64).ravel() - self._zero for each in (found, expected))
            if "f" in (found.dtype.kind, expected.dtype.kind):
                finite = np.isfinite(a) & np.isfinite(b)
                a, b = a[finite], b[finite]
            errors = np.abs(a - b)
            self._count += errors.size
            self._max = max(self._max, float(errors.max(initial=0)))
            self._sum += float(errors.sum())
            self._noise += float(errors @ errors)
            self._dot += float(a @ b)
            self._found += float(a @ a)
            self._expected += float(b @ b)

    def absorb(self, other: DeviationSums) -> None:
        self._count += other._count
        self._max = max(self._max, other._max)
        self._sum += other._sum
        self._noise += other._noise
        self._dot += other._dot
        self._found += other._found
        self._expected += other._expected

    def result(self) -> Deviation | None:
        if not self._count:
            return None
        if not self._noise:
            return Deviation(self._max, self._sum / self._count, 1.0, math.inf)
        norms = math.sqrt(self._found) * math.sqrt(self._expected)
        ratio = self._expected / self._noise
        return Deviation(
            max=self._max,
            mean=self._sum / self._count,
            cosine=min(self._dot / norms, 1.0) if norms else 0.0,
            sqnr_db=10 * math.log10(ratio) if ratio > 0 else -math.inf,
        )


class _OutputTally:
    def __init__(self, tensor: TensorInfo, model_format: str) -> None:
        self.tensor, self.layout = tensor, Layout.of(tensor.shape, model_format)
        self.own, self.accumulated = DeviationSums(zero_of(tensor)), DeviationSums(zero_of(tensor))
        self.compared = self.saturated = self.nans = self.infinities = 0
        self._differing: Array | None = None
        self._wrong: Array | None = None
        self._first_row: Array | None = None
        self._varied = np.zeros(self.layout.channels, bool)
        self._rows = 0
        self._has_gaps = False

    def add(self, found: Array | None, expected: Array | None, wrong: Array | None) -> None:
        self._has_gaps |= found is None or expected is None
        if found is None or expected is None or not found.size:
            return
        self.compared += found.size
        self.own.add(found, expected)
        self._observe(found)
        if found is not expected:
            self._differing = _counted(self._differing, differing(found, expected))
        if wrong is not None:
            self._wrong = _counted(self._wrong, wrong)

    def absorb(self, other: _OutputTally) -> None:
        self.own.absorb(other.own)
        self.accumulated.absorb(other.accumulated)
        self._has_gaps |= other._has_gaps
        self.compared += other.compared
        self.saturated += other.saturated
        self.nans += other.nans
        self.infinities += other.infinities
        if other._differing is not None:
            self._differing = _counted(self._differing, other._differing)
        if other._wrong is not None:
            self._wrong = _counted(self._wrong, other._wrong)
        if other._first_row is not None:
            if self._first_row is None:
                self._first_row = other._first_row
            self._varied |= other._varied | differing(other._first_row, self._first_row)
            self._rows += other._rows

    def result(self, found: Array | None, expected: Array | None) -> OutputComparison:
        mismatches = self._differing if self._wrong is None else self._wrong
        constant = np.flatnonzero(~self._varied).tolist() if self._rows > 1 else []
        return OutputComparison(
            tensor=self.tensor,
            own=self._deviation(self.own),
            accumulated=self._deviation(self.accumulated),
            compared=self.compared,
            differing=0 if self._differing is None else int(self._differing.sum()),
            wrong=0 if self._wrong is None else int(self._wrong.sum()),
            saturated=self.saturated,
            nans=self.nans,
            infinities=self.infinities,
            where="" if mismatches is None else locate(mismatches, self.layout),
            constant_channels=tuple(constant),
            mismatches=mismatches,
            found=found,
            expected=expected,
            _layout=self.layout,
        )

    def _deviation(self, sums: DeviationSums) -> Deviation | None:
        """An error of zero would also clear the samples whose values are not known."""
        deviation = sums.result()
        return None if deviation and self._has_gaps and not deviation.max else deviation

    def _observe(self, found: Array) -> None:
        if found.dtype.kind == "f":
            self.nans += int(np.isnan(found).sum())
            self.infinities += int(np.isinf(found).sum())
        elif self.tensor.quantization and found.dtype.kind in "iu":
            limits = np.iinfo(found.dtype)
            for end in {limits.min, limits.max} - {zero_of(self.tensor)}:
                self.saturated += int(np.count_nonzero(found == end))
        rows = self.layout.by_channel(found)
        if self._first_row is None:
            self._first_row = rows[0].copy()
        self._varied |= differing(rows, self._first_row).any(axis=0)
        self._rows += len(rows)


def _counted(counts: Array | None, mask: Array) -> Array | None:
    if not mask.any():
        return counts
    return np.asarray(mask, np.uint32) if counts is None else np.asarray(counts + mask)


@dataclass(frozen=True)
class Evidence:
    """One execution of a node."""

    sample: str
    inputs: Sequence[Array | None]
    found: Outputs
    expected: Outputs
    wrong: Sequence[Array | None]
    """For each output, where rounding does not explain a difference."""
    allowed: str = ""
    on_carried_state: bool = False

    @property
    def wrong_values(self) -> int:
        return sum(int(mask.sum()) for mask in self.wrong if mask is not None)


class NodeTally:
    def __init__(self, node: Node, model_format: str) -> None:
        self.node = node
        self.verdict: Verdict | None = None
        self.stack_bytes: int | None = None
        self.cause: Cause | None = None
        self.misuses: set[Finding] = set()
        """What the memory checks found."""
        self._outputs = [_OutputTally(tensor, model_format) for tensor in node.outputs]
        self._findings: dict[str, Verdict] = {}
        self._others_fault = ""
        self.evidence: Evidence | None = None
        self.evidence_rank = (0, 0)
        self.slight: list[Evidence] = []
        """The first executions that had only a few wrong values."""
        self._samples = self._wrong_samples = 0

    def add(self, verdict: Verdict, evidence: Evidence) -> None:
        self._samples += 1
        self._wrong_samples += verdict == "wrong"
        self.find(verdict)
        for tally, *given in zip(
            self._outputs, evidence.found, evidence.expected, evidence.wrong, strict=True
        ):
            tally.add(*given)
        rank = _SEVERITY.index(verdict), evidence.wrong_values
        if 0 < rank[1] <= _FEW_WRONG_VALUES and len(self.slight) < _MOST_SLIGHT:
            self.slight.append(evidence)
        if rank > self.evidence_rank:
            self.evidence, self.evidence_rank = evidence, rank

    def wrong_executions(self) -> list[Evidence]:
        """Those that a cause must reproduce: the worst, and others if that shows little."""
        worst = self.evidence
        if not worst or not worst.wrong_values:
            return []
        if worst.wrong_values > _FEW_WRONG_VALUES:
            return [worst]
        return [worst, *(each for each in self.slight if each is not worst)]

    def add_accumulated(self, found: Outputs, expected: Outputs) -> None:
        for tally, value, wanted in zip(self._outputs, found, expected, strict=True):
            if value is not None and wanted is not None:
                tally.accumulated.add(value, wanted)

    def absorb(self, later: NodeTally, has_stopped: bool) -> None:
        """Adds the passes of another judge, which `has_stopped` if it would make no more."""
        # One judge tells of a fault once. Another tells of it again, with its own sample's figures.
        misuses = [{(each.kind, each.tensor) for each in t.misuses} for t in (self, later)]
        is_news = has_stopped or misuses[1] - misuses[0] or (later.cause and not self.cause)
        if self.verdict != "wrong" or is_news:
            self._findings |= later._findings
        self.verdict = max(self.verdict, later.verdict, key=_SEVERITY.index)
        self.misuses |= later.misuses
        self.cause = self.cause or later.cause
        self._others_fault = self._others_fault or later._others_fault
        if later.stack_bytes is not None:
            self.stack_bytes = max(later.stack_bytes, self.stack_bytes or 0)
        self._samples += later._samples
        self._wrong_samples += later._wrong_samples
        for ours, theirs in zip(self._outputs, later._outputs, strict=True):
            ours.absorb(theirs)
        self.slight = [*self.slight, *later.slight][:_MOST_SLIGHT]
        if later.evidence_rank > self.evidence_rank:
            self.evidence, self.evidence_rank = later.evidence, later.evidence_rank

    def blame_other(
        self, name: str, sample: str, wrong: Sequence[Array | None], caveat: str
    ) -> None:
        masks = [each for each in wrong if each is not None]
        if masks and not self._others_fault:
            count, size = sum(int(each.sum()) for each in masks), sum(each.size for each in masks)
            self._others_fault = f"{name} gives {count:,} of {size:,} values wrong in {sample}"
            if caveat:
                self._others_fault += f"; {caveat}"

    def find(self, verdict: Verdict, finding: str = "") -> None:
        self.verdict = max(self.verdict, verdict, key=_SEVERITY.index)
        if finding:
            self._findings[finding] = verdict

    def result(self, why_not_reached: str) -> NodeComparison:
        shown = self.evidence
        outputs = tuple(
            tally.result(*((shown.found[k], shown.expected[k]) if shown else (None, None)))
            for k, tally in enumerate(self._outputs)
        )
        findings = [text for text, verdict in self._findings.items() if verdict == self.verdict]
        if shown and shown.wrong_values:
            findings = [*self._describe(outputs, shown), *findings]
        on_carried_state = bool(shown and shown.on_carried_state and self._wrong_samples)
        if on_carried_state:
            findings.append(
                "it was wrong only once state had carried over: suspect how its state is written "
                "and read, or a stray write into it"
            )
            outputs = tuple(replace(each, accumulated=None) for each in outputs)
        if self.cause:
            findings.append(f"likely cause: {self.cause.description}")
        if self._others_fault:
            findings.append(self._others_fault)
        return NodeComparison(
            node=self.node,
            verdict=self.verdict or "unchecked",
            findings=tuple(findings if self.verdict else [why_not_reached]),
            outputs=outputs,
            sample=shown.sample if shown else None,
            wrong_samples=self._wrong_samples,
            stack_bytes=self.stack_bytes,
            inputs=tuple(shown.inputs) if shown else (None,) * len(self.node.inputs),
            other_is_wrong=bool(self._others_fault),
            cause=self.cause,
            _on_carried_state=on_carried_state,
        )

    def _describe(self, outputs: Sequence[OutputComparison], shown: Evidence) -> list[str]:
        wrong, compared = (
            sum(each.wrong for each in outputs),
            sum(each.compared for each in outputs),
        )
        text = f"{wrong:,} of {compared:,} values {'is' if wrong == 1 else 'are'} wrong"
        if self._samples > 1:
            text += f", in {self._wrong_samples:,} of {self._samples:,} passes"
            text += f", most in {shown.sample}"
        hints = [
            diagnose(zero_of(tally.tensor), tally.layout, found, expected, mask)
            for tally, found, expected, mask in zip(
                self._outputs, shown.found, shown.expected, shown.wrong, strict=True
            )
            if found is not None and expected is not None and mask is not None and not self.cause
        ]
        return [f"{text} (allowed: {shown.allowed})", *dict.fromkeys(filter(None, hints))]
