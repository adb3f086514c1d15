"""A model as its source file describes it: what importers produce and the compiler consumes."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nodestep_server.model.native_code import NativeCode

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
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    quantization: Quantization | None = None
    data: Array | None = None
    """A constant's value, or the first value of a state tensor."""
    is_state: bool = False

    @property
    def is_constant(self) -> bool:
        return self.data is not None and not self.is_state

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __str__(self) -> str:
        return f"{self.dtype.name}{list(self.shape)}"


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
    """Why the importer already knows that this node cannot run. It is reported with the rest."""
    runs: list[range] = field(default_factory=list)
    """For control flow: the nested nodes that it may run, as positions in Graph.all_nodes."""

    def input(self, index: int) -> Tensor | None:
        return self.inputs[index] if index < len(self.inputs) else None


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
    """Code that has to be built into the runtime for these nodes."""
    nested: list[Node] = field(default_factory=list)
    """Nodes that only control flow runs. Each comes after the node that runs it."""

    @property
    def all_nodes(self) -> list[Node]:
        return [*self.nodes, *self.nested]
