"""Resolves variables to state tensors, and subgraphs to nested nodes.

Every call of a subgraph gets its own nodes and activations. Copies carry values in and out, and a
loop keeps its variables in its own outputs. A node that uses state, however deep, gains that state
as further inputs.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from nodestep_proto.errors import ModelError
from nodestep_server.model.graph import COPY, Graph, Node, Tensor

MAX_DEPTH = 8  # As in runtime_c/core/call.c.
_MAX_CALLS = 1000

_Key = tuple[str, str]
_ReadSubgraph = Callable[[int, Sequence[Tensor | None]], Graph]
"""Takes the subgraph's index, and the arguments that it is called with."""


class _UnlinkableError(Exception):
    """Becomes the node's problem."""


def link(graph: Graph, read_subgraph: _ReadSubgraph) -> None:
    _Linker(graph, read_subgraph).link(graph.nodes, depth=0)


def require_bounded(depth: int = 0, calls: int = 0) -> None:
    if depth > MAX_DEPTH:
        raise ModelError(f"its control flow is recursive, or nested more than {MAX_DEPTH} deep")
    if calls > _MAX_CALLS:
        raise ModelError(f"its control flow has more than {_MAX_CALLS:,} calls of subgraphs")


def _copy(source: Tensor | None, target: Tensor) -> Node:
    return Node(target.name, COPY, [source], [target])


class _Linker:
    def __init__(self, graph: Graph, read_subgraph: _ReadSubgraph) -> None:
        self._graph = graph
        self._read_subgraph = read_subgraph
        self._calls = 0
        self._handles: dict[Tensor | None, _Key] = {}
        self._numbers: dict[_Key, int] = {}
        self._variables: dict[_Key, Tensor] = {}
        self._shared: dict[tuple[int, int], Tensor] = {}

    def link(self, nodes: Sequence[Node], depth: int) -> None:
        for node in nodes:
            try:
                if not (node.problem or node.unknown_operand):
                    self._link_node(node, depth)
            except _UnlinkableError as problem:
                node.problem = str(problem)

    def _link_node(self, node: Node, depth: int) -> None:
        if node.op == "VAR_HANDLE":
            self._link_handle(node)
        elif node.op in ("READ_VARIABLE", "ASSIGN_VARIABLE"):
            self._link_variable(node)
        elif node.op == COPY and node.inputs[0] in self._handles:
            key = self._handles[node.inputs[0]]
            if self._handles.setdefault(node.outputs[0], key) != key:
                raise _UnlinkableError("which variable it stands for is not known at load")
        elif node.op == "IF":
            self._nest(node, self._branches(node), depth)
        elif node.op == "WHILE":
            self._nest(node, self._loop(node), depth)
        elif node.op == "CALL_ONCE":
            body = self._call(node.attrs["init_subgraph_index"], [], [])
            node.inputs = [self._add_state(Tensor("initialized", (), np.dtype(bool)))]
            self._nest(node, [body], depth)

    def _add_state(self, like: Tensor, name: str = "") -> Tensor:
        zeros = np.zeros(like.shape, like.dtype)
        state = Tensor(name or like.name, like.shape, like.dtype, like.quantization, zeros, True)
        self._graph.tensors.append(state)
        return state

    def _link_handle(self, node: Node) -> None:
        key = node.attrs["container"], node.attrs["shared_name"]
        for handle in node.outputs:
            number = self._numbers.setdefault(key, len(self._numbers))
            self._handles[handle] = key
            if handle.dtype == np.int32:
                handle.data = np.full(handle.shape, number, handle.dtype)

    def _link_variable(self, node: Node) -> None:
        if node.input(0) not in self._handles:
            raise _UnlinkableError("its first input does not come from a VAR_HANDLE")
        values = [tensor for tensor in (*node.inputs[1:], *node.outputs) if tensor]
        if len(values) != 1:
            raise _UnlinkableError(f"expected one value, found {len(values)}")
        key = self._handles[node.input(0)]
        if key not in self._variables:
            self._variables[key] = self._add_state(values[0], name=key[1])
        node.inputs.append(self._variables[key])

    def _branches(self, node: Node) -> list[list[Node]]:
        indices = node.attrs["then_subgraph_index"], node.attrs["else_subgraph_index"]
        return [self._call(index, node.inputs[1:], node.outputs) for index in indices]

    def _loop(self, node: Node) -> list[list[Node]]:
        if len(node.inputs) != len(node.outputs):
            raise _UnlinkableError(
                f"it has {len(node.inputs)} inputs for {len(node.outputs)} outputs"
            )
        condition = Tensor(f"{node.name} condition", (), np.dtype(bool))
        node.attrs["condition_tensor"] = len(self._graph.tensors)
        self._graph.tensors.append(condition)
        return [
            list(map(_copy, node.inputs, node.outputs)),
            self._call(node.attrs["cond_subgraph_index"], node.outputs, [condition]),
            self._call(node.attrs["body_subgraph_index"], node.outputs, node.outputs),
        ]

    def _call(
        self, index: int, arguments: Sequence[Tensor | None], results: Sequence[Tensor]
    ) -> list[Node]:
        self._calls += 1
        require_bounded(calls=self._calls)
        callee = self._read_subgraph(index, arguments)
        if (len(callee.inputs), len(callee.outputs)) != (len(arguments), len(results)):
            raise _UnlinkableError(
                f"expected subgraph {index} to have {len(arguments)} inputs and {len(results)} "
                f"outputs, found {len(callee.inputs)} and {len(callee.outputs)}"
            )
        self._adopt_tensors(index, callee)
        used = {*callee.outputs, *(tensor for node in callee.nodes for tensor in node.inputs)}
        pairs = zip(arguments, callee.inputs, strict=True)
        entry = [_copy(argument, tensor) for argument, tensor in pairs if tensor in used]
        nodes = [*entry, *callee.nodes, *map(_copy, callee.outputs, results)]
        for node in nodes:
            node.name = f"subgraph {index}: {node.name}"
        return nodes

    def _adopt_tensors(self, index: int, callee: Graph) -> None:
        """All calls of a subgraph share its weights and its state."""
        shared: dict[Tensor | None, Tensor] = {}
        for position, tensor in enumerate(callee.tensors):
            if tensor.data is not None:
                shared[tensor] = self._shared.setdefault((index, position), tensor)
            if shared.get(tensor, tensor) is tensor:
                self._graph.tensors.append(tensor)
        for node in callee.nodes:
            node.inputs = [shared.get(tensor, tensor) for tensor in node.inputs]
        callee.outputs = [shared.get(tensor, tensor) for tensor in callee.outputs]

    def _nest(self, node: Node, parts: list[list[Node]], depth: int) -> None:
        require_bounded(depth=depth + 1)
        graph = self._graph
        for part in parts:
            first = len(graph.nodes) + len(graph.nested)
            node.runs.append(range(first, first + len(part)))
            graph.nested += part
        nested = [each for part in parts for each in part]
        self.link(nested, depth + 1)
        states = [tensor for each in nested for tensor in each.inputs if tensor and tensor.is_state]
        node.inputs += [tensor for tensor in dict.fromkeys(states) if tensor not in node.inputs]
