"""What a sweep found, as data, as text, as JSON and as files."""

from __future__ import annotations

import io
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from nodestep._compare.report import wrapped
from nodestep._compare.results import NodeComparison
from nodestep._reports.table import Column, render_table
from nodestep._sweep.trials import Evidence
from nodestep_proto.support.folders import SWEEP_FAILURES
from nodestep_proto.support.text import counted, printable

_COLUMNS = (
    Column("kernel", min_width=16),
    Column("operator", min_width=12),
    Column("passed", right=True),
    Column("failures", right=True),
)


@dataclass(frozen=True)
class SweptKernel:
    kernel: str
    op: str
    passed: int
    """How many cases it passed."""
    failures: int
    """Cases that have all that one of its failures needs are not tried, or counted again."""


@dataclass(frozen=True, eq=False)
class SweepFailure:
    name: str
    """That of its folder, when it is saved."""
    needs: Mapping[str, str]
    """How it differs from the simplest case of its kernel."""
    case: Mapping[str, str]
    """Every choice that was made for it."""
    _evidence: Evidence = field(repr=False)
    target: str | None = None
    """The one that showed it, if there were several."""

    @property
    def result(self) -> NodeComparison:
        return self._evidence.result

    @property
    def model(self) -> bytes:
        """A TFLite or ONNX file with only this node, unless the node is right when it is alone."""
        return self._evidence.model

    @property
    def model_name(self) -> str:
        return self._evidence.file_name

    def files(self) -> dict[str, bytes]:
        """The model, its inputs and a C test, by relative path."""
        inputs = io.BytesIO()
        arrays: dict[str, Any] = self._evidence.inputs
        np.savez(inputs, **arrays)
        return {self.model_name: self.model, "inputs.npz": inputs.getvalue(), **self._evidence.test}

    def __str__(self) -> str:
        node = self.result.node
        needs = ", ".join(f"{name}={value}" for name, value in self.needs.items())
        operands = ", ".join(str(each) if each else "none" for each in node.inputs)
        lines = [f"{node.op}: {operands} -> {node.outputs[0]}", *self.result.findings]
        lines += [f"where: {each.where}" for each in self.result.outputs if each.wrong]
        if not self._evidence.is_alone:
            lines.append("it fails only after other nodes, so it may keep something between calls")
        if self.target:
            lines.append(f"found on {self.target}")
        heading = f"with {needs}" if needs else "in its simplest case"
        return "\n".join(
            wrapped(f"{self.name}: {node.kernel} fails {heading}")
            + [line for text in lines for line in wrapped(text, "  ")]
        )


@dataclass(frozen=True, eq=False)
class Sweep:
    """Made by `nodestep.sweep`."""

    target: str
    seed: int
    kernels: tuple[SweptKernel, ...]
    failures: tuple[SweepFailure, ...]
    not_swept: Mapping[str, str]
    """The declared kernels for which there were no cases, each with the reason."""
    notes: tuple[str, ...]

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Gives each failure a folder in `folder`, in place of those of an earlier sweep."""
        contents = {
            f"{failure.name}/{name}": data
            for failure in self.failures
            for name, data in failure.files().items()
        }
        SWEEP_FAILURES.write(Path(folder), contents)

    def table(self) -> str:
        """The report that `nodestep sweep` prints."""
        rows = [[k.kernel, k.op, f"{k.passed:,}", f"{k.failures:,}"] for k in self.kernels]
        parts = [
            printable(f"Sweep on {self.target}, seed {self.seed}"),
            render_table(_COLUMNS, rows),
        ]
        parts += map(str, self.failures)
        if notes := [line for note in self._all_notes() for line in wrapped(f"Note: {note}")]:
            parts.append("\n".join(notes))
        found = counted(len(self.failures), "failure") if self.failures else "No failures"
        passed = counted(sum(each.passed for each in self.kernels), "case")
        return "\n\n".join([*parts, f"{found}; {passed} passed."])

    def json(self) -> str:
        failures = [
            {
                "name": each.name,
                "kernel": each.result.node.kernel,
                "op": each.result.node.op,
                "needs": each.needs,
                "case": each.case,
                "findings": each.result.findings,
                **({"target": each.target} if each.target else {}),
            }
            for each in self.failures
        ]
        described = {
            "format_version": 1,
            "target": self.target,
            "seed": self.seed,
            "kernels": [asdict(each) for each in self.kernels],
            "failures": failures,
            "not_swept": self.not_swept,
            "notes": self.notes,
        }
        return json.dumps(described, indent=2)

    def _all_notes(self) -> Iterator[str]:
        for kernel, reason in self.not_swept.items():
            yield f"{kernel} was not swept: {reason}."
        yield from self.notes
