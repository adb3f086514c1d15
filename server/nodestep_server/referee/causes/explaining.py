"""Tries each usual mistake on a wrong node, and keeps those that reproduce every value."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from nodestep_server.model.graph import Array, Graph, Node, Tensor
from nodestep_server.referee.bounds import bounds_of
from nodestep_server.referee.causes.changes import Experiment
from nodestep_server.referee.causes.mistakes import MISTAKES, Compute, Mistake
from nodestep_server.referee.formulas import Call
from nodestep_server.referee.recompute import UNCOVERED, operands

_LEAST_BITS = 6
"""With less evidence than this, some mistake may well fit by chance."""


class Execution(NamedTuple):
    inputs: Mapping[Tensor, Array]
    found: Array


class Explanation(NamedTuple):
    mistake: Mistake
    description: str


@np.errstate(all="ignore")
def explain(graph: Graph, node: Node, executions: Sequence[Execution]) -> list[Explanation]:
    has_state = any(each.is_state for each in node.inputs if each)
    if has_state or node.runs or node.problem or node.unknown_operand:
        return []
    trials = [
        (Experiment(graph.format, Call(node, operands(node, inputs))), found)
        for inputs, found in executions
    ]
    try:
        if sum(_evidence_bits(*each) for each in trials) < _LEAST_BITS:
            return []
    except UNCOVERED:
        return []
    explanations = []
    for mistake in MISTAKES:
        with suppress(*UNCOVERED):  # The mistake cannot be made in this operator.
            for description, compute in mistake.forms(*trials[0]):
                if all(_reproduces(compute, *each) for each in trials):
                    explanations.append(Explanation(mistake, description))
                    break
    return explanations


def _reproduces(compute: Compute, experiment: Experiment, found: Array) -> bool:
    try:
        changed = compute(experiment)
        result = changed.result() if isinstance(changed, Experiment) else changed
        bounds = bounds_of(experiment.output, result)
    except UNCOVERED:
        return False
    return not (bounds.exclude(found) | np.isnan(bounds.low)).any()


def _evidence_bits(experiment: Experiment, found: Array) -> float:
    """Roughly how unlikely it is that the wrong values are matched by chance."""
    bounds = bounds_of(experiment.output, experiment.result())
    wrong = bounds.exclude(found)
    if found.dtype.kind not in "iu":
        return _LEAST_BITS * float(wrong.sum())
    values, limits = found[wrong], np.iinfo(found.dtype)
    is_near = np.abs(values.astype(np.float64) - bounds.right[wrong]) <= 1
    is_clamped = np.isin(values, (limits.min, limits.max))
    return math.fsum(np.where(is_near, 1, np.where(is_clamped, 3, 5)))
