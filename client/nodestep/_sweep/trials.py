"""Runs generated nodes on the target, many in one model, and has the judge rule on each."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from nodestep._compare.against import open_other
from nodestep._compare.compare import Plan, run_comparison
from nodestep._compare.judge import Judge
from nodestep._compare.live import Live
from nodestep._compare.reproduce import test_sources
from nodestep._compare.results import NodeComparison
from nodestep._compare.stress import PATTERNS, stress_value
from nodestep._inputs.data_set import Sample
from nodestep._model import Array, Model
from nodestep._open_options import AlignedOptions, OpenOptions
from nodestep._rpc.connection import Connection
from nodestep._rpc.server_calls import describe_model
from nodestep._rpc.sweeping import Choice, NodeSource, Subject
from nodestep._session import Session
from nodestep_proto.errors import LimitError, UsageError

Case = tuple[int, ...]
"""The picks of a subject's choices, and then that of the alignment."""

ALIGNMENT = Choice("alignment", ("ample", "least"), is_ordered=True)


@dataclass(frozen=True, eq=False)
class Evidence:
    """Of a case that failed."""

    result: NodeComparison
    file_name: str
    model: bytes
    inputs: dict[str, Array]
    is_alone: bool
    """Whether the model has no other node."""
    test: dict[str, bytes]
    """The files of a C test, for a node that is alone."""


@dataclass
class Trial:
    passed: dict[Case, str] = field(default_factory=dict)
    """With the kernel that ran each."""
    failed: dict[Case, Evidence] = field(default_factory=dict)
    too_large: list[Case] = field(default_factory=list)
    left: list[Case] = field(default_factory=list)
    """Those that did not fit in this model, or that a crash kept from being judged."""


class Trials:
    def __init__(
        self, connection: Connection, source: NodeSource, options: OpenOptions, seed: int
    ) -> None:
        self._connection, self._source = connection, source
        self._options, self._seed = AlignedOptions(**options.keywords()), seed
        wire = options.to_wire()
        self._wants_tuned = not wire.kernel_files and wire.kernel_set != "reference"
        self._most_nodes: int | None = None
        """Set once the target has lacked the memory for a model."""

    def run(self, subject: Subject, cases: Sequence[Case]) -> Trial:
        """Tries the first case, and as many of the others as can share its model."""
        is_least = cases[0][-1]
        alike = [each for each in cases if each[-1] == is_least][: self._most_nodes]
        model, taken, considered = self._source.model(subject, [each[:-1] for each in alike])
        tried, seen = [alike[at] for at in taken], set(alike[:considered])
        trial = Trial(left=[each for each in cases if each not in seen])
        if tried and self._wants_tuned:
            tried = self._tuned(subject, model, tried)
            model = self._source.model(subject, [each[:-1] for each in tried])[0]
        if not tried:
            return trial
        options = replace(self._options, alignment="least" if is_least else "ample")
        try:
            session = Session(self._connection, {subject.file_name: model}, options)
        except LimitError:
            if len(tried) == 1:
                trial.too_large = tried
                return trial
            self._most_nodes = len(tried) // 2
            return self.run(subject, cases)
        with session:
            self._judge(session, tried, trial)
        return trial

    def _tuned(self, subject: Subject, model: bytes, cases: list[Case]) -> list[Case]:
        """Those for which this target has a tuned kernel."""
        nodes = describe_model(self._connection, {subject.file_name: model}, self._options).nodes
        return [
            c for c, n in zip(cases, nodes, strict=True) if not n.kernel.startswith("reference/")
        ]

    def _judge(self, session: Session, cases: list[Case], trial: Trial) -> None:
        samples = [
            Sample(f"{each} values", functools.partial(self._inputs, session.model, each))
            for each in sorted(PATTERNS, key=lambda pattern: pattern != "random")
        ]
        plan = Plan(explains=len(cases) == 1)
        with open_other(session, "reference") as reference:
            judge = Judge(Live(session), reference, session, plan.rules)
            # The memory check costs several passes, and what it finds hardly depends on values.
            found = run_comparison(judge, samples[:1], 1, replace(plan, check_memory=True))
            if not judge.stopped:
                found = run_comparison(judge, samples[1:], len(samples) - 1, plan)

        ((name, model),) = session.remote.files.items()
        unjudged = []
        for case, result in zip(cases, found.nodes, strict=True):
            if result.verdict == "wrong":
                sample = next((each for each in samples if each.name == result.sample), samples[0])
                inputs = dict(zip((t.name for t in session.inputs), sample.inputs, strict=True))
                can_export = len(cases) == 1 and result.sample is not None
                test = test_sources(session, result, plan.rules) if can_export else {}
                trial.failed[case] = Evidence(result, name, model, inputs, len(cases) == 1, test)
            elif judge.stopped or result.verdict == "unchecked":
                unjudged.append(case)
            else:
                trial.passed[case] = result.node.kernel
        if unjudged and not trial.failed:
            result = found.nodes[cases.index(unjudged[0])]
            raise UsageError(f"{result.node} cannot be checked: {'; '.join(result.findings)}")
        trial.left[:0] = unjudged

    def _inputs(self, model: Model, pattern: str) -> list[Array]:
        """A case gets the same values in whichever model it stands."""
        values = {}
        for node in model.nodes:
            generator = np.random.default_rng([self._seed, PATTERNS.index(pattern)])
            for tensor in node.inputs:
                if tensor and tensor.kind == "input":
                    values[tensor.index] = stress_value(pattern, generator, tensor)
        return [np.asarray(values[each.index]) for each in model.inputs]
