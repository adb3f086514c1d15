"""A model as its source file describes it: what importers produce and backends run."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from nodestep_proto.errors import ModelError
from nodestep_proto.names import node_label
from nodestep_proto.tensors import describe
from nodestep_server.model.native_code import NativeCode

if TYPE_CHECKING:
    from nodestep_proto.model_files.tvm.export import Export

Array = NDArray[Any]

COPY = "(copy)"
"""The operator of the nested nodes that carry values into and out of a subgraph."""


@dataclass(frozen=True, eq=False)
class Quantization:
    """real = scale * (stored - zero_point), with one pair or one per index of `axis`."""

    scales: NDArray[np.float32]
    zero_points: NDArray[np.int64]
    axis: int = 0

    @property
    def per_channel(self) -> bool:
        return len(self.scales) > 1


@dataclass(eq=False)
class Tensor:
    name: str
    known_shape: tuple[int, ...] | None
    """None if neither the file nor inference gives every dimension. `shape` is then an error."""
    known_dtype: np.dtype[Any] | None
    """None if it is unknown, or is a type that tensors cannot hold. `dtype` is then an error."""
    quantization: Quantization | None = None
    data: Array | None = None
    """A constant's value, or the first value of a state tensor."""
    is_state: bool = False
    problem: str = ""
    """What the importer could not read or work out, in a sentence that names the tensor."""
    is_unread_weight: bool = False
    """The file holds its value, but in a form that the importer cannot read."""

    @property
    def shape(self) -> tuple[int, ...]:
        if self.known_shape is None:
            raise ModelError(self.problem or f"the shape of {self.name!r} is unknown")
        return self.known_shape

    @property
    def dtype(self) -> np.dtype[Any]:
        if self.known_dtype is None:
            raise ModelError(self.problem or f"the type of {self.name!r} is unknown")
        return self.known_dtype

    @property
    def is_known(self) -> bool:
        return self.known_shape is not None and self.known_dtype is not None

    @property
    def is_constant(self) -> bool:
        return self.data is not None and not self.is_state

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def array(self, data: bytes) -> Array:
        """A read-only view of these bytes as a value of this tensor."""
        return np.frombuffer(data, self.dtype).reshape(self.shape)

    def first_bytes(self) -> bytes:
        """The first value of a state tensor."""
        assert self.data is not None
        return self.data.tobytes()

    def __str__(self) -> str:
        return describe(self.known_dtype, self.known_shape)


@dataclass(eq=False)
class TfliteTensor(Tensor):
    """What the TFLite importer knows of a tensor beyond its value in the file."""

    folded: Array | None = None
    """The value that its node will give, if that follows from shapes and constants alone."""
    block_scales: Array | None = None
    """For a weight with blockwise quantization: a scale for each block along its last axis."""


def value_at_load(tensor: Tensor) -> Array | None:
    if tensor.is_constant:
        return tensor.data
    return tensor.folded if isinstance(tensor, TfliteTensor) else None


@dataclass(eq=False)
class Node:
    name: str
    op: str
    """The operator, spelled as the source format spells it."""
    inputs: list[Tensor | None]
    """None stands for an optional input that was left out."""
    outputs: list[Tensor]
    attrs: dict[str, Any] = field(default_factory=dict)
    problem: str = ""
    """What the importer could not read or work out. An engine may still run such a node."""
    runs: list[range] = field(default_factory=list)
    """For control flow: the nested nodes that it may run, as positions in Graph.all_nodes."""
    was_hybrid: bool = False
    """The file gives it int8 weights, which have been widened to floats for our kernels."""
    intermediates: Sequence[Tensor] = ()
    """Tensors without values, in which a TFLite file keeps the scales of a node's inner results."""

    @property
    def is_hybrid(self) -> bool:
        """Whether the file has it compute floats with int8 weights."""
        types = [tensor.known_dtype for tensor in self.inputs if tensor]
        return self.was_hybrid or (np.dtype(np.float32) in types and np.dtype(np.int8) in types)

    def input(self, index: int) -> Tensor | None:
        return self.inputs[index] if index < len(self.inputs) else None

    @property
    def unknown_operand(self) -> Tensor | None:
        """The first input or output whose shape or type is unknown."""
        operands = filter(None, (*self.inputs, *self.outputs))
        return next((tensor for tensor in operands if not tensor.is_known), None)


@dataclass(eq=False)
class Graph:
    format: str
    """Whose operators the nodes are, such as "tflite"."""
    tensors: list[Tensor]
    """A tensor's position is its id in the image. Flashed firmware relies on that order."""
    nodes: list[Node]
    """In execution order. A node's position is its index."""
    inputs: list[Tensor]
    outputs: list[Tensor]
    notes: list[str] = field(default_factory=list)
    """What the importer changed or assumed, for the user to read."""
    native: list[NativeCode] = field(default_factory=list)
    """Code to build into our runtime. Only the compiler's copy of a graph has any."""
    nested: list[Node] = field(default_factory=list)
    """Nodes that only control flow runs. Each comes after the node that runs it."""
    tvm_export: Export | None = None
    """The compiled operators that a TVM model brings. Running them is running native code."""

    @property
    def states(self) -> list[Tensor]:
        return [tensor for tensor in self.tensors if tensor.is_state]

    @property
    def all_nodes(self) -> list[Node]:
        return [*self.nodes, *self.nested]

    @property
    def in_subgraphs(self) -> list[Node]:
        """The nested nodes of the file's loops and branches, not those of spelled-out operators."""
        nodes = self.all_nodes
        callers = (node for node in nodes if self.format == "tflite" or node.op == "If")
        return [nodes[index] for node in callers for part in node.runs for index in part]

    def label(self, index: int) -> str:
        """`index` is a position in `all_nodes`."""
        count = len(self.nodes)
        node = self.nodes[index] if index < count else self.nested[index - count]
        return node_label(index, node.op, node.name)

    def copy(self) -> Graph:
        """A graph that can be changed freely. It shares only the constants' values."""
        return self.with_tensors({tensor: replace(tensor) for tensor in self.tensors})

    def with_tensors(self, substitutes: Mapping[Tensor, Tensor]) -> Graph:
        """A copy of the nodes, in which these tensors take the places of the others."""

        def swap(tensors: list[Tensor]) -> list[Tensor]:
            return [substitutes.get(tensor, tensor) for tensor in tensors]

        def rewire(node: Node) -> Node:
            inputs = [tensor and substitutes.get(tensor, tensor) for tensor in node.inputs]
            return replace(node, inputs=inputs, outputs=swap(node.outputs), attrs=dict(node.attrs))

        return replace(
            self,
            tensors=swap(self.tensors),
            nodes=list(map(rewire, self.nodes)),
            nested=list(map(rewire, self.nested)),
            inputs=swap(self.inputs),
            outputs=swap(self.outputs),
            notes=list(self.notes),
            native=list(self.native),
        )
