"""The one way to name a node or a tensor, in Python, in the shell and on the command line."""

from __future__ import annotations

import operator
import re
from collections.abc import Sequence
from typing import Any, Literal, TypeVar

import numpy as np

from nodestep._model import Model, Node, TensorInfo
from nodestep._reports import abbreviations
from nodestep_proto.errors import UsageError
from nodestep_proto.names import Names
from nodestep_proto.support.text import counted

NodeKey = int | str | Node
TensorKey = int | str | TensorInfo
_Named = TypeVar("_Named", Node, TensorInfo)
_INTEGER = r"[-+]?[0-9]{1,18}"
_CUT = ".."


def find_node(model: Model, node: NodeKey) -> Node:
    if isinstance(node, str):
        return node_by_name(model, node)
    if not isinstance(node, Node):
        return model.nodes[find_index(model.node_names, node)]
    found = find_node(model, node.index)
    if (found.name, found.op) != (node.name, node.op):
        raise UsageError(f"{node} is of another model: here that index is {found}")
    return found


def find_tensor(model: Model, key: TensorKey) -> TensorInfo:
    if isinstance(key, TensorInfo):
        if key not in model.tensors[key.index : key.index + 1]:
            raise UsageError(f"the tensor {key.name!r} is of another model")
        return key
    if not isinstance(key, str):
        node = find_node(model, key)
        return node.outputs[_find_output(node, 0)]
    # ONNX's tensors often have numbers as names. A program gives a node's index as an int.
    if key.isdecimal() and any(each.name == key for each in model.tensors):
        return named_tensor(model, repr(key))
    return named_tensor(model, key or "''")


def find_node_output(model: Model, node: NodeKey, output: int) -> tuple[Node, int]:
    """In place of a node and a position, the name of the tensor will do."""
    try:
        found = find_node(model, node)
    except UsageError as error:
        if not isinstance(node, str) or output != 0:
            raise
        try:
            tensor = find_tensor(model, node)
        except UsageError:
            raise error from None
        return place_of(model, tensor)
    return found, _find_output(found, output)


def place_of(model: Model, tensor: TensorInfo) -> tuple[Node, int]:
    if tensor.producer is None:
        raise UsageError(
            f"expected a node's output, but {tensor.name!r} is the model's {tensor.kind}: "
            "get_tensor reads it"
        )
    node = model.nodes[tensor.producer]
    return node, node.outputs.index(tensor)


def _find_output(node: Node, output: int) -> int:
    if not _is_index(output) or not 0 <= output < len(node.outputs):
        count = counted(len(node.outputs), "output")
        raise UsageError(f"{node} has {count}, so there is no output {output!r}", node.index)
    return operator.index(output)


def find_port(model: Model, role: Literal["input", "output", "state"], key: Any) -> int:
    """The position among the graph's inputs, outputs or state. Their own names come first."""
    names, tensors = {
        "input": (model.input_names, model.inputs),
        "output": (model.output_names, model.outputs),
        "state": (model.state_names, model.states),
    }[role]
    is_other_name = isinstance(key, str) and not any(each.name == key for each in tensors)
    if is_other_name and key not in names.keys and not key.isdecimal():
        position = position_among(model, tensors, key)
        if position is not None:
            return position
    return find_index(names, key)


def find_index(names: Names, key: Any) -> int:
    if not isinstance(key, str) and not _is_index(key):
        raise UsageError(f"expected an index or a name, not {key!r}")
    return names.index(key if isinstance(key, str) else int(key))


def named_node(model: Model, text: str, cursor: int = -1) -> Node:
    """An index, or a name as the model or a table gives it. No text means the one at the cursor."""
    if not text:
        if cursor < 0:
            raise UsageError("no node has run yet: step first, or name one")
        return model.nodes[cursor]
    if re.fullmatch(_INTEGER, text):
        return model.nodes[model.node_names.index(int(text))]
    return node_by_name(model, text)


def node_by_name(model: Model, text: str) -> Node:
    if text not in model.node_names.keys:
        nodes = _shortened(model.nodes, text)
        if len(nodes) > 1 and any(node.name != text for node in nodes):
            indices = ", ".join(str(node.index) for node in nodes)
            raise UsageError(f"{text!r} is short for the nodes {indices}: give an index")
        if len(nodes) == 1:
            return nodes[0]
    return model.nodes[model.node_names.index(text)]


def named_tensor(model: Model, text: str, cursor: int = -1) -> TensorInfo:
    """docs/reference/python.md lists the forms, in the order in which they are tried."""
    if match := re.fullmatch(r"(in|out|state)([0-9]{1,9})", text):
        return _by_position_or_name(model, text, match[1], int(match[2]))
    if not text or re.fullmatch(_INTEGER, text) or text in model.node_names.keys:
        return _operand(named_node(model, text, cursor), "output", 0)
    for role in ("in", "state"):
        if text in _roles(model)[role][0].keys:
            return _by_role(model, role, text)
    names = Names("tensor", [tensor.name for tensor in model.tensors])
    known = {*names.keys, *(tensor.name for tensor in model.tensors)}
    operand = re.fullmatch(r"(.*):(in)?([0-9]{1,9})", text)
    is_of_node = operand and (
        re.fullmatch(f"({_INTEGER})?", operand[1]) or operand[1] in model.node_names.keys
    )
    if not is_of_node:
        unquoted = re.fullmatch(r"""(['"])(.*)\1""", text)
        for name in filter(None, [text, unquoted and unquoted[2]]):
            if name in known or re.fullmatch(r".*#[0-9]+", name):
                return model.tensors[names.index(name)]
        if match := re.fullmatch(r"(in|out|state)(?:put)?:([0-9]{1,9})", text):
            return _by_role(model, match[1], int(match[2]))
    if operand:
        side = "input" if operand[2] else "output"
        return _operand(named_node(model, operand[1], cursor), side, int(operand[3]))
    if _shortened(model.nodes, text):
        return _operand(node_by_name(model, text), "output", 0)
    return _by_shortened_name(model, text) or model.tensors[names.index(text)]


def position_among(model: Model, tensors: Sequence[TensorInfo], text: str) -> int | None:
    """Which of `tensors` the text names, if any."""
    try:
        return tensors.index(named_tensor(model, text))
    except (UsageError, ValueError):
        return None


def _is_index(key: object) -> bool:
    return type(key) is int or (isinstance(key, int | np.integer) and not isinstance(key, bool))


def _by_position_or_name(model: Model, text: str, role: str, position: int) -> TensorInfo:
    """Many a model calls its first output "out1", which is also how the second one is spelled."""
    tensors = _roles(model)[role][1]
    named = [each for each in model.tensors if each.name == text]
    if not named:
        return _by_role(model, role, position)
    if position >= len(tensors):
        return named_tensor(model, repr(text))
    if named != [tensors[position]]:
        word = "state" if role == "state" else f"{role}put"
        raise UsageError(
            f"{text} could be {word} {position}, or the other tensor that has this name: write "
            f"{word}:{position} for the first, or {text!r} with its quotes for the second"
        )
    return named[0]


def _by_shortened_name(model: Model, text: str) -> TensorInfo | None:
    planned = [tensor for tensor in model.tensors if tensor.arena_offset is not None]
    found = _shortened(planned, text) or _shortened(model.tensors, text)
    if len(found) > 1:
        choices = ", ".join(repr(f"{each.name}#{each.index}") for each in found[:4])
        raise UsageError(f"{text!r} is short for {len(found)} tensors: give one, such as {choices}")
    return found[0] if found else None


def _shortened(named: Sequence[_Named], text: str) -> list[_Named]:
    """Those that a narrow table may show as `text`: abbreviated, and perhaps cut at the start."""
    short, _ = abbreviations.node_names([each.name for each in named])
    end = text.removeprefix(_CUT) if text.startswith(_CUT) else ""
    return [
        each
        for each, name in zip(named, short, strict=True)
        if name == text or (end and (name.endswith(end) or each.name.endswith(end)))
    ]


def _roles(model: Model) -> dict[str, tuple[Names, tuple[TensorInfo, ...]]]:
    return {
        "in": (model.input_names, model.inputs),
        "out": (model.output_names, model.outputs),
        "state": (model.state_names, model.states),
    }


def _by_role(model: Model, role: str, key: int | str) -> TensorInfo:
    names, tensors = _roles(model)[role]
    return tensors[names.index(key)]


def _operand(node: Node, side: str, position: int) -> TensorInfo:
    operands = node.inputs if side == "input" else node.outputs
    tensor = operands[position] if position < len(operands) else None
    if tensor is None:
        raise UsageError(f"{node} has no {side} {position}")
    return tensor
