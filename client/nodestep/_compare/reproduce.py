"""Writes a wrong node as a C test that needs neither nodestep nor the model's file."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from nodestep._compare.compare import Plan, compare_session
from nodestep._compare.comparison import Comparison
from nodestep._compare.data_sets import recorded_sample
from nodestep._compare.results import NodeComparison, OutputComparison
from nodestep._compare.state_history import state_of
from nodestep._inputs.data_set import Sample
from nodestep._lab.lab import Lab, on_one
from nodestep._model import Array, Node, TensorInfo
from nodestep._session import Session
from nodestep_proto.errors import Error, UsageError
from nodestep_proto.support.folders import NODE_TEST
from nodestep_proto.support.rounding import Rules, distance

_VALUES_PER_LINE = 16
_C_TYPES = {"float32": "float", "float64": "double", "bool": "uint8_t"}


def reproduce_first_wrong(
    folder: Path,
    session: Session | Lab,
    comparison: Comparison,
    samples: Sequence[Sample],
    plan: Plan,
) -> list[str]:
    """`samples` and `plan` are the comparison's. Returns what to tell the user."""
    node = comparison.first_wrong
    if node is None:
        return ["No test was written, since no node is wrong."]
    result, start, remarks = comparison.nodes[node.index], comparison._start, []
    if result.at_least_alignment:
        return ["No test was written, since it would have the plan that ships. Use nodestep sweep."]
    if start.state and state_of(node):
        raise UsageError(f"{node} cannot be reproduced: the test lacks the state in {start.name}")
    if comparison.against != "reference":
        if comparison._own_inputs is not None:
            samples = recorded_sample(comparison.against, comparison._own_inputs)
        if ours := _by_reference(session, node, samples, replace(plan, start=start)):
            result = ours
        else:
            remarks = ["The test expects the other side's values exactly, its rounding included."]
    sources = on_one(session, functools.partial(test_sources, result=result, rules=plan.rules))
    NODE_TEST.write(folder, sources)
    return [*remarks, f"Wrote node {node.index} as a test. In {folder}: sh build.sh && ./node_test"]


def _by_reference(
    session: Session | Lab, node: Node, samples: Sequence[Sample], plan: Plan
) -> NodeComparison | None:
    """A C test wants exact integers, and another engine may round ties in its own way."""
    with suppress(Error):
        result = compare_session(session, "reference", samples, plan).nodes[node.index]
        if result.verdict == "wrong":
            return result
    return None


def test_sources(session: Session, result: NodeComparison, rules: Rules) -> dict[str, bytes]:
    if result.sample is None:
        raise UsageError(f"no inputs of {result.node} were seen, so it cannot be reproduced")
    if result._on_carried_state:
        raise UsageError(
            f"{result.node} cannot be reproduced: it was wrong only once state had carried over, "
            "and the test has one pass"
        )
    tensors = "\n".join(_tensors_source(result, rules)).encode()
    return {"tensors.c": tensors, **session.remote.export_node(result.node.index)}


def _tensors_source(result: NodeComparison, rules: Rules) -> Iterator[str]:
    yield '#include <math.h>\n\n#include "node_test.h"\n'
    inputs = [
        (tensor, value, 0.0)
        for tensor, value in zip(result.node.inputs, result.inputs, strict=True)
        if tensor and value is not None
    ]
    yield from _table("input", "test_inputs", inputs)
    expected = [
        (each.tensor, each.expected, _tolerance(each, each.expected, rules))
        for each in result.outputs
        if each.expected is not None
    ]
    yield from _table("expected", "test_expected", expected)


def _tolerance(output: OutputComparison, expected: Array, rules: Rules) -> float:
    """The test has one tolerance for a tensor, which a huge value must not make too wide."""
    if output.tensor.dtype.kind != "f" or output.tensor.dtype == np.float16:
        return 0.0
    limit = rules.float_limit(output.tensor, expected)
    if output.wrong and output.found is not None and output.mismatches is not None:
        errors = distance(output.found, expected)[output.mismatches > 0]
        return float(np.fmin(limit, errors.max() / 2))
    return limit


def _table(
    prefix: str, name: str, tensors: Sequence[tuple[TensorInfo, Array, float]]
) -> Iterator[str]:
    for index, (tensor, value, _) in enumerate(tensors):
        flat = value.ravel().view(np.uint16) if value.dtype == np.float16 else value.ravel()
        literals = [_literal(each) for each in flat.tolist()] or ["0"]
        c_type = _C_TYPES.get(flat.dtype.name, f"{flat.dtype.name}_t")
        yield f"/* {tensor} */\nstatic const {c_type} {prefix}_{index}[] = {{"
        for start in range(0, len(literals), _VALUES_PER_LINE):
            yield "    " + ", ".join(literals[start : start + _VALUES_PER_LINE]) + ","
        yield "};\n"
    yield f"const test_tensor {name}[] = {{"
    for index, (tensor, _, tolerance) in enumerate(tensors):
        yield f"    {{{tensor.index}, {prefix}_{index}, {tolerance!r}}},"
    yield "    {NS_NONE, NULL, 0},\n};\n"


def _literal(value: float) -> str:
    if isinstance(value, int):
        if value == -(2**63):
            return "INT64_MIN"
        return f"{value:d}u" if value >= 2**63 else f"{value:d}"
    if math.isfinite(value):
        return repr(value)
    if math.isnan(value):
        return "NAN"
    return "-INFINITY" if value < 0 else "INFINITY"
