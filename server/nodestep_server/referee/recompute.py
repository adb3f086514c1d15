"""Finds a node's formula and applies it. Control flow runs the formulas of its nested nodes."""

from __future__ import annotations

import importlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from nodestep_server.model.graph import COPY, Array, Graph, Node, Tensor
from nodestep_server.model.relabelling import encodings_differ, relabels
from nodestep_server.referee.bounds import Bounds, bounds_of
from nodestep_server.referee.formulas import EPSILON, FORMULAS, TIE, Call, Formula, Result, encoding

_TRIALS = 6
_SPREAD = 3
"""Times the furthest trial, since a few trials do not reach the extremes."""
_MAX_NESTED_CALLS = 100_000
_VARIABLE_OPS = ("READ_VARIABLE", "ASSIGN_VARIABLE")
UNCOVERED = (NotImplementedError, ArithmeticError, LookupError, MemoryError, TypeError, ValueError)
"""What a formula raises for a node that it does not cover, or that is malformed."""


@dataclass
class _Trial:
    """One way in which sound kernels may run nested nodes. Without `noise`, it is the true one."""

    noise: np.random.Generator | None = None
    layers: dict[Tensor, Result] = field(default_factory=dict)
    variables: dict[Tensor, Array] = field(default_factory=dict)


class State:
    """The model's state as the referee follows it for one side, from the first state on."""

    def __init__(self) -> None:
        noisy = [_Trial(np.random.default_rng(seed)) for seed in range(_TRIALS)]
        self.trials = [_Trial(), *noisy]


def recompute(
    graph: Graph,
    node: Node,
    values: Mapping[Tensor, Array],
    state: State | None = None,
    observed: Sequence[Array] = (),
    may_quantize: bool = False,
) -> list[Bounds] | None:
    """What a sound kernel may give for each output. None if the node has no formula.

    `values` has the inputs that are not weights, and any state that did not start as usual.
    See Call for the other arguments.
    """
    if node.outputs and all(tensor.is_constant for tensor in node.outputs):
        return [bounds_of(each, Result(np.asarray(each.data), 0.0)) for each in node.outputs]
    if node.problem or node.unknown_operand:
        return None
    try:
        with np.errstate(all="ignore"):
            if last := _last_quantizer(graph, node):
                return [_quantized_after_trials(graph, node, values, last)]
            if node.runs or node.op in _VARIABLE_OPS:
                return _by_trials(graph, node, values, node.outputs, state or State(), may_quantize)
            layers = state.trials[0].layers if state else {}
            call = Call(node, operands(node, values), layers, observed, may_quantize)
            return list(map(bounds_of, node.outputs, _apply(graph, call)))
    except UNCOVERED:
        return None


def operands(node: Node, values: Mapping[Tensor, Array]) -> list[Array | None]:
    return [values.get(each, each.data) if each else None for each in node.inputs]


def _apply(graph: Graph, call: Call) -> list[Result]:
    results = _results(graph.format, call)
    if graph.format != "tflite" or call.node.op == COPY or not relabels(call.node):
        return results
    # The engines pass stored values on. A kernel that keeps the real values is right too.
    for k, output in enumerate(call.node.outputs):
        stored = _results(graph.format, _encoded_like(call, output))[k]
        results[k] = replace(stored, alternatives=[*stored.alternatives, results[k].value])
    return results


def _results(model_format: str, call: Call) -> list[Result]:
    results = formula_of(model_format, call.node.op)(call)
    return results if isinstance(results, list) else [results]


def _encoded_like(call: Call, output: Tensor) -> Call:
    inputs = [
        replace(x, quantization=output.quantization) if x and encodings_differ(x, output) else x
        for x in call.node.inputs
    ]
    return replace(call, node=replace(call.node, inputs=inputs))


def formula_of(model_format: str, op: str) -> Formula:
    if model_format not in ("tflite", "onnx"):
        raise NotImplementedError("the operators are compiled code")
    importlib.import_module(f"nodestep_server.referee.{model_format}")
    if model_format == "onnx" and (model_format, op) not in FORMULAS:
        from nodestep_server.referee.onnx.evaluator import evaluated

        return evaluated
    return FORMULAS[model_format, op]


def _last_quantizer(graph: Graph, node: Node) -> Node | None:
    """The last nested node, if the node stands for a few others that end by quantizing."""
    if graph.format != "onnx" or len(node.runs) != 1 or not node.outputs[0].quantization:
        return None
    last = graph.all_nodes[node.runs[0][-1]]
    return last if last.op == "QuantizeLinear" else None


def _quantized_after_trials(
    graph: Graph, node: Node, values: Mapping[Tensor, Array], last: Node
) -> Bounds:
    """Trials alone would miss some ties, and allow three steps at the others."""
    x, (y,) = last.input(0), last.outputs
    assert x is not None
    (real,) = _by_trials(graph, node, values, [x], State(), may_quantize=False)
    slack = TIE * encoding(y)[0]
    low, right, high = (
        bounds_of(y, *_apply(graph, Call(last, operands(last, {**values, x: each}))))
        for each in (real.low - slack, real.right, real.high + slack)
    )
    return Bounds(right.right, low.low, high.high)


def _by_trials(
    graph: Graph,
    node: Node,
    values: Mapping[Tensor, Array],
    wanted: Sequence[Tensor],
    state: State,
    may_quantize: bool,
) -> list[Bounds]:
    """Errors feed back in a loop, and a worst case would soon allow anything.

    So the nested nodes run several times, each moved at random to an end of its own allowance.
    """
    runs = [
        _Run(graph, values, trial, may_quantize).results(node, wanted) for trial in state.trials
    ]
    bounds = []
    for tensor, right, *others in zip(wanted, *runs, strict=True):
        if tensor.dtype.kind != "f" and not tensor.quantization:
            bounds.append(Bounds(right, right, right, others))
            continue
        middle = right.astype(np.float64)
        spread = _SPREAD * np.max(
            [np.where(each == right, 0, np.abs(each - middle)) for each in others], 0
        )
        if tensor.dtype.kind == "f":
            bounds.append(bounds_of(tensor, Result(middle, spread if node.runs else None)))
        else:
            bounds.append(Bounds(right, middle - spread, middle + spread))
    return bounds


class _Run:
    def __init__(
        self, graph: Graph, values: Mapping[Tensor, Array], trial: _Trial, may_quantize: bool
    ) -> None:
        self._graph, self._nodes, self._values = graph, graph.all_nodes, dict(values)
        self._trial, self._may_quantize, self._calls = trial, may_quantize, 0

    def results(self, node: Node, wanted: Sequence[Tensor]) -> list[Array]:
        self._execute(node)
        return [self._read(tensor).reshape(tensor.shape) for tensor in wanted]

    def _read(self, tensor: Tensor | None) -> Array:
        assert tensor is not None
        held = self._trial.variables if tensor.is_state else self._values
        if (value := held.get(tensor, self._values.get(tensor, tensor.data))) is None:
            raise NotImplementedError(f"{tensor.name!r} has no value")
        return value

    def _run(self, part: range) -> None:
        for index in part:
            self._execute(self._nodes[index])

    def _execute(self, node: Node) -> None:
        self._calls += 1
        if node.problem or node.unknown_operand or self._calls > _MAX_NESTED_CALLS:
            raise NotImplementedError("a nested node is unknown, or a loop is too long")
        variables, first = self._trial.variables, node.input(0)
        if node.op in ("IF", "If"):
            self._run(node.runs[0 if self._read(first) else 1])
        elif node.op == "WHILE":
            start, test, body = node.runs
            self._run(start)
            self._run(test)
            while self._read(self._graph.tensors[node.attrs["condition_tensor"]]):
                self._run(body)
                self._run(test)
        elif node.op == "CALL_ONCE":
            if first and not self._read(first):
                self._run(node.runs[0])
                variables[first] = np.ones((), bool)
        elif node.runs:  # An operator that the importer has spelled out.
            self._run(node.runs[0])
        elif node.op == "READ_VARIABLE":
            self._values[node.outputs[0]] = self._read(node.inputs[-1])
        elif node.op == "ASSIGN_VARIABLE" and (variable := node.inputs[-1]):
            variables[variable] = self._read(node.inputs[1])
        elif not all(tensor.is_constant for tensor in node.outputs):
            call = Call(
                node, operands(node, self._values), self._trial.layers, (), self._may_quantize
            )
            for tensor, result in zip(node.outputs, _apply(self._graph, call), strict=True):
                self._values[tensor] = self._store(tensor, result)

    def _store(self, tensor: Tensor, result: Result) -> Array:
        noise = self._trial.noise
        if tensor.dtype.kind == "f":
            value = np.reshape(result.value, tensor.shape)
            if noise and result.error is not None:
                error = np.resize(result.error, tensor.shape) + 2 * EPSILON * np.abs(value)
                value = value + np.where(np.isfinite(error), error, 0) * _signs(noise, value)
            return np.asarray(np.clip(value, *result.clamp), tensor.dtype)
        bounds = bounds_of(tensor, replace(result, alternatives=()))
        if noise is None:
            return bounds.right
        chosen = np.where(_signs(noise, bounds.right) < 0, bounds.low, bounds.high)
        return np.asarray(np.nan_to_num(chosen), tensor.dtype)


def _signs(noise: np.random.Generator, like: Array) -> Array:
    return np.where(noise.random(like.shape) < 0.5, -1, 1)
