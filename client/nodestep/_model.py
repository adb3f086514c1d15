"""What a model consists of."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from nodestep_proto.errors import ModelError
from nodestep_proto.generated import types_pb2 as types
from nodestep_proto.names import Names, node_label
from nodestep_proto.tensors import describe, dtype_from_wire

Array = NDArray[Any]
TensorKind = Literal["input", "weight", "activation", "state"]


@dataclass(frozen=True)
class Quantization:
    """real = scale * (stored - zero_point), with one pair or one per index of `axis`."""

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int = 0

    def dequantize(self, stored: Array) -> Array:
        """The real values of a whole tensor, as float64."""
        scales, zero_points = self._broadcast(stored.ndim)
        return np.asarray((stored.astype(np.float64) - zero_points) * scales)

    def quantize(self, real: Array, dtype: np.dtype[Any]) -> Array:
        """The nearest values that a tensor of this type can store."""
        limits = np.iinfo(dtype)
        return np.asarray(np.clip(self.steps(real), limits.min, limits.max), dtype)

    def steps(self, real: Array) -> Array:
        """The nearest stored values, unclipped. Ties go away from zero, as in TFLite's QUANTIZE."""
        scales, zero_points = self._broadcast(real.ndim)
        steps = real.astype(np.float64) / scales
        return np.asarray(np.trunc(steps + np.copysign(0.5, steps)) + zero_points)

    def _broadcast(self, rank: int) -> tuple[Array, Array]:
        shape = [1] * rank
        if len(self.scales) > 1:
            shape[self.axis] = len(self.scales)
        return np.reshape(self.scales, shape), np.reshape(self.zero_points, shape)


@dataclass(frozen=True)
class TensorInfo:
    name: str
    known_shape: tuple[int, ...] | None
    """None if the model does not say. `shape` is then an error."""
    known_dtype: np.dtype[Any] | None
    """None if it is unknown, or is a type that tensors cannot hold. `dtype` is then an error."""
    quantization: Quantization | None
    index: int = field(repr=False)
    """Its identity among the model's tensors."""
    kind: TensorKind = field(repr=False)
    producer: int | None = field(repr=False)
    """The index of the node that writes it."""
    last_use: int = field(repr=False)
    """The last cursor at which it can be read."""
    arena_offset: int | None = field(repr=False)

    @property
    def shape(self) -> tuple[int, ...]:
        if self.known_shape is None:
            raise ModelError(f"the shape of tensor {self.name!r} is unknown")
        return self.known_shape

    @property
    def dtype(self) -> np.dtype[Any]:
        if self.known_dtype is None:
            raise ModelError(f"the type of tensor {self.name!r} is unknown or not supported")
        return self.known_dtype

    @property
    def is_known(self) -> bool:
        return self.known_shape is not None and self.known_dtype is not None

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def __str__(self) -> str:
        return describe(self.known_dtype, self.known_shape)


@dataclass(frozen=True)
class Traits:
    """What is true of a node whichever kernel runs it. See Traits in types.proto."""

    family: str = ""
    moves_values: bool = False
    sums_values: bool = False
    weighs_values: bool = False
    recurrent: bool = False
    quantizes: bool = False
    fusable: bool = False
    multiply_accumulates: int | None = None
    bytes_moved: int | None = None
    memory_passes: int = 0


@dataclass(frozen=True)
class Node:
    index: int
    name: str
    op: str
    kernel: str
    """Empty for a node that has nothing to do, such as a reshape."""
    inputs: tuple[TensorInfo | None, ...] = field(repr=False)
    """Weights included. None stands for an optional input that was left out."""
    outputs: tuple[TensorInfo, ...] = field(repr=False)
    scratch_offset: int = field(repr=False)
    scratch_bytes: int = field(repr=False)
    traits: Traits = field(default=Traits(), repr=False)
    problem: str = field(default="", repr=False)
    """Why it cannot run on this target. Empty if it can."""
    attributes: Mapping[str, Any] = field(default_factory=dict, repr=False, hash=False)
    """Such as its strides and padding, under the source format's names."""

    def __str__(self) -> str:
        return node_label(self.index, self.op, self.name)


class Model:
    def __init__(self, info: types.ModelInfo) -> None:
        self.name, self.format, self.digest = info.name, info.format, info.digest
        self.arena_bytes, self.image_bytes = info.arena_bytes, info.image_bytes
        self.notes = tuple(info.notes)
        self.engine = info.engine
        """The engine that runs it, with its version and options. Empty for the target's runtime."""
        self.tensors = tensors = tuple(_tensor(*numbered) for numbered in enumerate(info.tensors))
        self.states = tuple(tensor for tensor in tensors if tensor.kind == "state")
        self.has_state = bool(self.states)
        self.inputs = tuple(tensors[index] for index in info.inputs)
        self.outputs = tuple(tensors[index] for index in info.outputs)
        self.nodes = tuple(_node(index, node, tensors) for index, node in enumerate(info.nodes))
        self.node_names = Names("node", [node.name for node in self.nodes])
        self.input_names = Names("input", [tensor.name for tensor in self.inputs])
        self.state_names = Names("state", [tensor.name for tensor in self.states])
        self.output_names = Names("output", [tensor.name for tensor in self.outputs])


_KINDS: dict[int, TensorKind] = {
    types.TENSOR_KIND_INPUT: "input",
    types.TENSOR_KIND_WEIGHT: "weight",
    types.TENSOR_KIND_STATE: "state",
}


def _tensor(index: int, info: types.TensorInfo) -> TensorInfo:
    quantization = None
    if info.HasField("quantization"):
        given = info.quantization
        quantization = Quantization(tuple(given.scales), tuple(given.zero_points), given.axis)
    return TensorInfo(
        name=info.name,
        known_shape=None if info.shape_unknown else tuple(info.shape),
        known_dtype=dtype_from_wire(info.dtype) if info.dtype else None,
        quantization=quantization,
        index=index,
        kind=_KINDS.get(info.kind, "activation"),
        producer=info.first_node if info.first_node >= 0 else None,
        last_use=info.last_node,
        arena_offset=info.arena_offset_bytes if info.HasField("arena_offset_bytes") else None,
    )


def _node(index: int, info: types.NodeInfo, tensors: tuple[TensorInfo, ...]) -> Node:
    return Node(
        index=index,
        name=info.name,
        op=info.op,
        kernel=info.kernel,
        inputs=tuple(tensors[each] if each >= 0 else None for each in info.inputs),
        outputs=tuple(tensors[each] for each in info.outputs),
        scratch_offset=info.scratch_offset_bytes,
        scratch_bytes=info.scratch_bytes,
        traits=Traits(**{each.name: value for each, value in info.traits.ListFields()}),
        problem=info.problem,
        attributes={name: json.loads(text) for name, text in sorted(info.attributes.items())},
    )
