"""Kernel choice: binds every node of a graph to a kernel, or says at once all that cannot run."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import pkgutil
from collections import defaultdict

from nodestep_proto.errors import ModelError, UsageError
from nodestep_proto.generated import types_pb2 as types
from nodestep_server.lowering.binding import LOWERINGS, Binding, Unsupported
from nodestep_server.lowering.tuning import Machine, tune
from nodestep_server.lowering.user import bind_user_kernels
from nodestep_server.model.graph import Graph, Node
from nodestep_server.model.options import ModelOptions

KERNEL_SETS = ("reference", "tuned")
_NODES_NAMED_PER_REASON = 12
_UNKNOWN_OPERAND = "the shape or type of an operand is unknown"


@functools.cache
def load_lowerings(folder: str) -> None:
    """Imports every module of a subpackage, which registers what it lowers."""
    package = importlib.import_module(f"{__name__}.{folder}")
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"{package.__name__}.{module.name}")


def load_every_tuner() -> None:
    for folder in pkgutil.iter_modules(importlib.import_module(f"{__name__}.tuned").__path__):
        load_lowerings(f"tuned.{folder.name}")


def require_kernel_set(options: ModelOptions) -> None:
    if options.kernel_set and options.kernel_set not in KERNEL_SETS:
        raise UsageError(
            f"there is no kernel set {options.kernel_set!r}: choose from {', '.join(KERNEL_SETS)}"
        )


def bind(graph: Graph, options: ModelOptions, machine: Machine) -> list[Binding]:
    require_kernel_set(options)
    load_lowerings(graph.format)
    if options.kernel_set == "reference":
        machine = Machine()
    for isa in machine.isas:
        if isa.isidentifier() and importlib.util.find_spec(f"{__name__}.tuned.{isa}"):
            load_lowerings(f"tuned.{isa}")
    taken = bind_user_kernels(graph, options, functools.partial(_bind_node, graph))
    if taken and options.alignment == types.ALIGNMENT_LEAST:
        machine = Machine()  # A tuned neighbour would align the tensors that they share.
    bindings = []
    for index, node in enumerate(graph.nodes):
        try:
            bindings.append(taken.get(index) or tune(node, _bind_node(graph, node), machine))
        except Unsupported as reason:
            bindings.append(Binding("reference/placeholder", problem=str(reason)))
    if not options.partial and any(binding.problem for binding in bindings):
        raise _refusal(graph, bindings)
    return bindings


def _bind_node(graph: Graph, node: Node) -> Binding:
    # "*" takes every operator of a format whose models bring their own.
    lowering = LOWERINGS.get((graph.format, node.op)) or LOWERINGS.get((graph.format, "*"))
    if lowering is None:
        detail = f" ({node.problem})" if node.problem else ""
        raise Unsupported(f"this operator is not supported{detail}")
    if node.problem:
        raise Unsupported(node.problem)
    if node.unknown_operand:
        raise Unsupported(_UNKNOWN_OPERAND)
    return lowering(node)


def _refusal(graph: Graph, bindings: list[Binding]) -> ModelError:
    problems = {index: each.problem for index, each in enumerate(bindings) if each.problem}
    # An unknown shape comes from an earlier node's problem, and that is the one to read.
    causes = {index: problem for index, problem in problems.items() if problem != _UNKNOWN_OPERAND}
    refusals: dict[str, list[int]] = defaultdict(list)
    for index, problem in (causes or problems).items():
        refusals[f"{graph.nodes[index].op}: {problem}"].append(index)
    count = sum(map(len, refusals.values()))
    lines = [f"{count} of the model's {len(graph.nodes)} nodes cannot run:"]
    for reason, indices in refusals.items():
        named, unnamed = indices[:_NODES_NAMED_PER_REASON], indices[_NODES_NAMED_PER_REASON:]
        lines.append(f"  {reason}")
        lines += [f"    node {index} {graph.nodes[index].name!r}" for index in named]
        if unnamed:
            lines.append(f"    and nodes {', '.join(map(str, unnamed))}")
    if graph.format == "tflite" and any(_is_legacy_uint8(graph.nodes[each]) for each in problems):
        lines.append(
            "The model uses TFLite's legacy uint8 quantization: run it with --engine litert, "
            "or convert it again to int8."
        )
    elif graph.format in ("tflite", "onnx"):
        engine = "litert" if graph.format == "tflite" else "onnxruntime"
        lines.append(
            f"Supply a kernel with --kernels, or debug with --partial or --engine {engine}."
        )
    return ModelError("\n".join(lines), next(iter(refusals.values()))[0])


def _is_legacy_uint8(node: Node) -> bool:
    """Today's converter uses uint8 only at the two ends of a model."""
    ends = node.input(0), *node.outputs[:1]
    is_uint8 = all(each and each.quantization and each.known_dtype == "uint8" for each in ends)
    return is_uint8 and not node.problem
