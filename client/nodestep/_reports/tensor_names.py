"""The one way to name a node or a tensor, in Python, in the shell and on the command line."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TypeVar

from nodestep._model import Model, Node, TensorInfo
from nodestep._reports import abbreviations
from nodestep_proto.errors import UsageError
from nodestep_proto.names import Names

_Named = TypeVar("_Named", Node, TensorInfo)
_INTEGER = r"[-+]?[0-9]{1,18}"
_CUT = ".."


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
        return _by_role(model, match[1], int(match[2]))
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
