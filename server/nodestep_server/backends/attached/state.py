"""Finds what a model carries from one inference to the next, so that it can be put back.

MicroResourceVariables  array, capacity, count
MicroResourceVariable   container, name, buffer, size, first value of each byte
CALL_ONCE's user data   subgraph index, whether it has run
"""

from __future__ import annotations

import struct
from dataclasses import dataclass, field

import tflite

from nodestep_proto.names import node_label
from nodestep_proto.tensors import wire_bytes
from nodestep_server.backends.attached.memory import Memory
from nodestep_server.backends.attached.structures import INDICES, Interpreter
from nodestep_server.model.graph import COPY, Graph, Node, Tensor

_STATELESS_CUSTOM = {COPY, "ethos-u", "TFLite_Detection_PostProcess"}
_RANDOM = {"RANDOM_UNIFORM", "RANDOM_UNIFORM_INT", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL"}
_VARIABLE_OPS = {"READ_VARIABLE", "ASSIGN_VARIABLE"}
_VARIABLE_WORDS = 5
_MAX_VARIABLES = 4096
_SMALL_NODE_WORDS = 8


@dataclass
class State:
    places: dict[Tensor, range] = field(default_factory=dict)
    first_values: dict[range, bytes] = field(default_factory=dict)
    """What each place holds before the first inference."""
    problem: str = ""
    """Why there may be more, so that no node can be run again."""

    def add(self, tensor: Tensor, place: range, first_value: bytes) -> None:
        self.places[tensor], self.first_values[place] = place, first_value


def find_state(memory: Memory, interpreter: Interpreter, graph: Graph) -> State:
    state = State()
    for tensor, place in interpreter.places.items():
        if tensor.is_state and tensor.data is not None:
            state.add(tensor, place, bytes(wire_bytes(tensor.data)))
    operands = (node.inputs for node in graph.all_nodes if node.op in _VARIABLE_OPS)
    variables = {tensor for inputs in operands for tensor in inputs if tensor and tensor.is_state}
    if variables and not _add_variables(memory, interpreter, variables, state):
        state.problem = "the model's resource variables are not where they are expected"
    for index, node in enumerate(graph.all_nodes):
        is_nested = index >= len(graph.nodes)
        label = f"{node.op} in a subgraph" if is_nested else node_label(index, node.op, node.name)
        if _may_hide_state(node) or (is_nested and _has_own_state(node)):
            state.problem = f"{label} may keep state where nodestep cannot put it back"
        elif node.op == "CALL_ONCE" and not _add_flag(memory, interpreter, index, node, state):
            state.problem = f"{label} does not keep its flag where it is expected"
    return state


def _may_hide_state(node: Node) -> bool:
    is_custom = not hasattr(tflite.BuiltinOperator, node.op)
    return node.op in _RANDOM or (is_custom and node.op not in _STATELESS_CUSTOM)


def _has_own_state(node: Node) -> bool:
    if node.op in _VARIABLE_OPS or node.op in ("IF", "WHILE"):
        return False
    return any(tensor and tensor.is_state for tensor in node.inputs)


def _add_variables(
    memory: Memory, interpreter: Interpreter, variables: set[Tensor], state: State
) -> bool:
    word = memory.word
    pointer = memory.try_words(interpreter.address + INDICES * word + 8, 1)
    header = pointer and memory.try_words(pointer[0], 1 + 8 // word)
    if not pointer or not header:
        return False
    capacity, count = struct.unpack("<ii", memory.read(pointer[0] + word, 8))
    if not 0 < count <= min(capacity, _MAX_VARIABLES):
        return False
    array = memory.try_words(header[0], _VARIABLE_WORDS * count) or ()
    entries = [array[start:][:_VARIABLE_WORDS] for start in range(0, len(array), _VARIABLE_WORDS)]
    for tensor in variables:
        wanted = tensor.name.encode() + b"\0"
        found = [
            (buffer, first & 0xFF)
            for _, name, buffer, size, first in entries
            if size == tensor.nbytes and memory.is_ram(buffer, size)
            if memory.is_readable(name, len(wanted)) and memory.read(name, len(wanted)) == wanted
        ]
        if len(found) != 1:
            return False
        ((buffer, first),) = found
        state.add(tensor, range(buffer, buffer + tensor.nbytes), bytes([first]) * tensor.nbytes)
    return True


def _add_flag(
    memory: Memory, interpreter: Interpreter, index: int, node: Node, state: State
) -> bool:
    nodes, word = interpreter.nodes, memory.word
    # The larger TfLiteNode also has temporaries, before its user data.
    position = 3 if nodes.stride == _SMALL_NODE_WORDS * word else 4
    (data,) = memory.words(nodes[index] + position * word, 1)
    flag = node.input(0)
    if not (flag and memory.is_ram(data, 5)):
        return False
    subgraph, has_run = struct.unpack("<iB", memory.read(data, 5))
    state.add(flag, range(data + 4, data + 5), b"\0")
    return bool(subgraph == node.attrs["init_subgraph_index"] and has_run <= 1)
