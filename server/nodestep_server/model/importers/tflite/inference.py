"""Settles dynamic shapes. The file stores 1 for each size that its converter did not know."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from nodestep_proto.errors import UsageError
from nodestep_server.model.graph import Graph, Node, Tensor, TfliteTensor, value_at_load
from nodestep_server.model.importers.tflite.folding import NotFoldedError, fold
from nodestep_server.model.importers.tflite.linking import MAX_DEPTH, require_bounded
from nodestep_server.model.importers.tflite.shape_rules import Shape, output_shapes
from nodestep_server.model.importers.tflite.subgraph import DynamicShapes
from nodestep_server.model.importers.tflite.tensor_lists import rewrite_list_updates
from nodestep_server.model.importers.tflite.tensors import require_within_limits


class Callees:
    """Reads the subgraphs that control flow calls."""

    def __init__(self, read_subgraph: Callable[[int], tuple[Graph, DynamicShapes]]) -> None:
        self._read_subgraph = read_subgraph
        self._depth = self._branches_read = 0

    def read(self, index: int, arguments: Sequence[Tensor | None]) -> Graph:
        """Its dynamic inputs have the shapes of its arguments, and any values known at load."""
        callee, signatures = self._read_subgraph(index)
        rewrite_list_updates(callee)
        shapes = [tensor.known_shape for tensor in callee.inputs]
        for position, (tensor, argument) in enumerate(zip(callee.inputs, arguments, strict=False)):
            if argument and (tensor in signatures or _lacks_rank(tensor, argument.shape)):
                shapes[position] = argument.shape
            is_alike = argument and argument.known_dtype == tensor.known_dtype
            if argument and is_alike and isinstance(tensor, TfliteTensor):
                tensor.folded = value_at_load(argument)
        _infer(callee, signatures, shapes, self)
        return callee

    def results_of_branches(self, node: Node) -> list[Shape] | None:
        """The shapes that both branches of an IF give. Otherwise the node gets a problem."""
        self._depth, self._branches_read = self._depth + 1, self._branches_read + 2
        # A branch is read again for each level of control flow around it.
        require_bounded(self._depth, self._branches_read // MAX_DEPTH)
        try:
            first, second = (
                self.read(node.attrs[f"{branch}_subgraph_index"], node.inputs[1:])
                for branch in ("then", "else")
            )
        finally:
            self._depth -= 1
        if any(each.known_shape is None for each in (*first.outputs, *second.outputs)):
            inner = (each for each in (*first.nodes, *second.nodes) if each.unknown_operand)
            causes = (f" ({each.op}: {each.problem or 'no shape follows'})" for each in inner)
            node.problem = f"the shapes that its branches give are unknown{next(causes, '')}"
            return None
        shapes = []
        for stored, a, b in zip(node.outputs, first.outputs, second.outputs, strict=False):
            if a.shape != b.shape and not a.size == b.size == stored.size:
                node.problem = f"expected its branches to give equal shapes, found {a} and {b}"
                return None
            shapes.append(a.shape if a.shape == b.shape else stored.shape)
        return shapes


def settle_entry(
    graph: Graph, signatures: DynamicShapes, given: Mapping[str, Shape], callees: Callees
) -> None:
    """An input has the shape that the user gives. A dynamic batch otherwise has the file's size."""
    names = [tensor.name for tensor in graph.inputs]
    for name in given:
        if name not in names:
            listed = ", ".join(map(repr, names))
            raise UsageError(f"a shape is given for {name!r}, but the inputs are {listed}")
    shapes = [
        _input_shape(tensor, signatures.get(tensor), given.get(tensor.name))
        for tensor in graph.inputs
    ]
    changed = _infer(graph, signatures, shapes, callees)
    if not given and None not in shapes and not changed.isdisjoint(signatures):
        graph.notes.append(
            "some shapes differ from the placeholders in the file, which TFLite Micro relies on; "
            "for that runtime, convert the model with a fixed batch size"
        )


def _lacks_rank(tensor: Tensor, shape: Shape) -> bool:
    """A tensor whose rank the converter did not know is stored like a scalar."""
    return tensor.known_shape == () and any(size != 1 for size in shape)


def _input_shape(tensor: Tensor, signature: Shape | None, given: Shape | None) -> Shape | None:
    declared = signature or tensor.known_shape or ()
    if given is not None:
        if len(given) != len(declared) or any(
            size not in (-1, asked) or not 0 < asked < 2**31
            for size, asked in zip(declared, given, strict=True)
        ):
            raise UsageError(
                f"input {tensor.name!r} has the shape {list(declared)}, "
                f"so it cannot take {list(given)}"
            )
        return given
    if -1 not in declared[1:]:
        return tensor.known_shape
    example = ",".join("N" if size < 0 else str(size) for size in (abs(declared[0]), *declared[1:]))
    option = shlex.quote(f"{tensor.name}={example}")
    tensor.problem = (
        f"input {tensor.name!r} has the dynamic shape {list(declared)}: fix it with "
        f"--shape {option} (shapes= in Python), with a size for each N"
    )
    return None


def _infer(
    graph: Graph, signatures: DynamicShapes, input_shapes: list[Shape | None], callees: Callees
) -> set[Tensor | None]:
    """Returns the tensors that now have another shape than the file stores."""
    changed: set[Tensor | None] = set()

    def assign(tensors: list[Tensor], shapes: Sequence[Shape | None]) -> None:
        for tensor, shape in zip(tensors, shapes, strict=True):
            if shape != tensor.known_shape:
                tensor.known_shape = shape
                require_within_limits(tensor, repr(tensor.name))
                changed.add(tensor)

    assign(graph.inputs, input_shapes)
    for node in graph.nodes:
        has_new_inputs = not changed.isdisjoint(node.inputs)
        assign(node.outputs, _shapes_of(node, signatures, has_new_inputs, callees))
        fold(node)
    return changed


def _shapes_of(
    node: Node, signatures: DynamicShapes, has_new_inputs: bool, callees: Callees
) -> list[Shape | None]:
    stored = [tensor.known_shape for tensor in node.outputs]
    is_dynamic = [tensor in signatures for tensor in node.outputs]
    if not (has_new_inputs or any(is_dynamic) or () in stored):
        return stored
    must_infer = has_new_inputs or any(is_dynamic)
    try:
        inferred = _by_rule(node, callees)
    except (ArithmeticError, IndexError, TypeError, ValueError):
        inferred = None
        if must_infer:
            inputs = ", ".join(map(str, filter(None, node.inputs)))
            node.problem = f"it cannot take the inputs {inputs}"
    if inferred is None:
        # A placeholder can be right only for the input shapes that the file stores.
        pairs = zip(stored, is_dynamic, strict=True)
        return [None if has_new_inputs and dynamic else shape for shape, dynamic in pairs]
    return list(inferred) if must_infer or any(map(_lacks_rank, node.outputs, inferred)) else stored


def _by_rule(node: Node, callees: Callees) -> list[Shape] | None:
    if node.problem or any(
        each and each.known_shape is None for each in (*node.inputs, *node.outputs)
    ):
        return None
    try:
        with np.errstate(all="raise"):
            shapes = callees.results_of_branches(node) if node.op == "IF" else output_shapes(node)
    except NotFoldedError:
        return None
    if shapes and (
        len(shapes) != len(node.outputs) or any(min(each, default=0) < 0 for each in shapes)
    ):
        raise ValueError
    return shapes
