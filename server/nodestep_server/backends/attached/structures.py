"""Reads TFLite Micro's structures. Their layout is inferred, and verified against the model.

    MicroInterpreterGraph  vtable, context, model, allocator, allocations, subgraph index,
                           operator index (since June 2024), resource variables, subgraphs
    SubgraphAllocations    nodes, tensors
    NodeAndRegistration    inputs, outputs, (more, depending on the build), registration
    TFLMRegistration       init, free, prepare, invoke
    TfLiteEvalTensor       data, dims, type

A node's inputs and outputs, and most tensors' dims, point into the model.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from nodestep_proto.errors import TargetError
from nodestep_server.backends.attached.flatbuffer import Flatbuffer
from nodestep_server.backends.attached.memory import Memory
from nodestep_server.backends.attached.program import Program
from nodestep_server.model.graph import Graph, Tensor

CONTEXT, MODEL, ALLOCATOR, ALLOCATIONS, INDICES = range(1, 6)
"""Words of MicroInterpreterGraph."""

_NODE_WORDS = (8, 11, 9, 10, 12, 13, 14)
_INVOKE_WORD = 3
_TENSOR_WORDS = 3
_MAX_RANK = 8
_INTERPRETER_WORDS = 64
"""From a MicroInterpreter's context to past the start of its graph, which follows it."""
_TYPE_CODES = {
    "float32": 1,
    "int32": 2,
    "uint8": 3,
    "int64": 4,
    "bool": 6,
    "int16": 7,
    "int8": 9,
    "float16": 10,
    "float64": 11,
    "uint64": 13,
    "uint32": 16,
    "uint16": 17,
}


class LayoutError(TargetError):
    def __init__(self, finding: str) -> None:
        super().__init__(
            f"this TFLite Micro has a layout that nodestep does not know: {finding}. The tap "
            "works with any version",
            reason=finding,
        )


@dataclass(frozen=True)
class Nodes:
    """The array of NodeAndRegistration, of which each interpreter has its own."""

    address: int
    stride: int
    invokes: tuple[int, ...]
    model: int
    """Where the model that they point into begins."""

    def __getitem__(self, node: int) -> int:
        return self.address + node * self.stride


@dataclass(frozen=True)
class Interpreter:
    address: int
    """Of its MicroInterpreterGraph."""
    header: tuple[int, ...]
    """That object's words before the indices, which never change."""
    nodes: Nodes
    places: Mapping[Tensor, range]
    """Of the first subgraph's inputs, results and variables."""


class Structures:
    def __init__(self, memory: Memory, program: Program, file: Flatbuffer, graph: Graph) -> None:
        self.memory, self.program, self.file, self.graph = memory, program, file, graph

    def scan(self, place: range, model: int) -> Iterator[Nodes]:
        """The arrays of nodes in that RAM, for the model at that address."""
        word = self.memory.word
        known = [(n, op) for n, op in enumerate(self.file.operators) if op.inputs and op.outputs]
        if not known:
            raise LayoutError("no node has both inputs and outputs, by which to find it")
        index, operator = known[0]
        needle = b"".join((model + (each or 0)).to_bytes(word, "little") for each in operator)
        content = self.memory.read(place.start, len(place))
        offset = content.find(needle)
        while offset >= 0:
            for words in _NODE_WORDS:
                if nodes := self._nodes(place.start + offset - index * words * word, words, model):
                    yield nodes
                    break
            offset = content.find(needle, offset + 1)

    def nodes_of(self, graph_address: int) -> Nodes | None:
        """None if that interpreter runs another model."""
        header = self.memory.words(graph_address, INDICES)
        allocations = self.memory.try_words(header[ALLOCATIONS], 2)
        model = header[MODEL] - self.file.root
        if not allocations:
            self.memory.words(header[ALLOCATIONS], 2)  # Says why it cannot be read.
            raise LayoutError("the interpreter has no allocations where they are expected")
        candidates = (self._nodes(allocations[0], words, model) for words in _NODE_WORDS)
        return next(filter(None, candidates), None)

    def interpreter(self, context: int, nodes: Nodes, graph_address: int | None) -> Interpreter:
        """`context` is what a kernel has been called with."""
        memory = self.memory
        if graph_address is None:
            graph_address = self._graph_after(context, nodes)
        header = memory.words(graph_address, INDICES)
        allocations = memory.try_words(header[ALLOCATIONS], 2)
        if header[CONTEXT] != context or not allocations or allocations[0] != nodes.address:
            raise LayoutError("the interpreter does not point to its context and its nodes")
        return Interpreter(graph_address, header, nodes, self._places(allocations[1], nodes.model))

    def _graph_after(self, context: int, nodes: Nodes) -> int:
        """Word by word where nothing else vouches, so as to stay within the interpreter."""
        memory, wanted = self.memory, (context, nodes.model + self.file.root)
        words = list(memory.try_words(context, _INTERPRETER_WORDS) or ())
        for index in range(_INTERPRETER_WORDS):
            address = context + index * memory.word
            if index == len(words):
                memory.vouch(range(context, address + memory.word))
                words += memory.words(address, 1)
            if index and (words[index - 1], words[index]) == wanted:
                start = address - MODEL * memory.word
                self.vouch_for_graph(start)
                return start
        raise LayoutError("no interpreter follows the context that its kernels are given")

    def vouch_for_graph(self, address: int) -> None:
        """The interpreter may be on a stack. These words are the graph and what follows it."""
        self.memory.vouch(range(address, address + 12 * self.memory.word))

    def _nodes(self, address: int, words: int, model: int) -> Nodes | None:
        memory, operators = self.memory, self.file.operators
        array = memory.try_words(address, words * len(operators))
        if not array:
            return None
        for index, operator in enumerate(operators):
            for offset, pointer in zip(operator, array[index * words :], strict=False):
                if offset is not None and pointer != model + offset:
                    return None
        registrations, invokes = array[words - 1 :: words], {}
        for registration in dict.fromkeys(registrations):
            functions = memory.try_words(registration, _INVOKE_WORD + 1)
            if not functions or not self._is_function(functions[_INVOKE_WORD]):
                return None
            invokes[registration] = functions[_INVOKE_WORD]
        return Nodes(
            address, words * memory.word, tuple(map(invokes.__getitem__, registrations)), model
        )

    def _is_function(self, pointer: int) -> bool:
        """A process may take kernels from another library than the one that we were given."""
        address = self.program.cpu.code_address(pointer)
        if self.program.is_code(address):
            return True
        is_elsewhere = self.program.is_relocatable and len(self.file.operators) > 1
        return is_elsewhere and self.memory.try_words(address & ~7, 1) is not None

    def _places(self, address: int, model: int) -> dict[Tensor, range]:
        graph, count = self.graph, len(self.file.shapes)
        array = self.memory.words(address, _TENSOR_WORDS * count)
        used = {*graph.inputs, *(tensor for node in graph.nodes for tensor in node.outputs)}
        places = {}
        for index, tensor in enumerate(graph.tensors[:count]):
            if tensor.is_constant or not (tensor in used or tensor.is_state):
                continue
            data, dims, kind = array[_TENSOR_WORDS * index :][:_TENSOR_WORDS]
            what, shape = f"tensor {index} ({tensor.name!r})", self.file.shapes[index]
            # The type is an enum, which is a single byte on Arm.
            if kind & 0xFF != _TYPE_CODES.get(tensor.dtype.name):
                raise LayoutError(f"{what} is {tensor.dtype.name}, but has type {kind & 0xFF}")
            if shape is not None and dims != model + shape:
                self._check_dims(what, tensor, dims)
            if tensor.nbytes and not self.memory.is_ram(data, tensor.nbytes):
                raise LayoutError(f"{what} is at {data:#x}, which is not known to be RAM")
            places[tensor] = range(data, data + tensor.nbytes)
        return places

    def _check_dims(self, what: str, tensor: Tensor, address: int) -> None:
        """A few kernels work out their output's shape, and keep it in RAM."""
        (rank,) = struct.unpack("<I", self.memory.read(address, 4))
        if rank > _MAX_RANK:
            raise LayoutError(f"{what} has {rank:,} dimensions")
        sizes = struct.unpack(f"<{rank}i", self.memory.read(address + 4, 4 * rank))
        if math.prod(sizes) != tensor.size:
            raise LayoutError(f"{what} is {tensor} in the model, and {list(sizes)} on the target")
