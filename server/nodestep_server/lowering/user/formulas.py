"""The arithmetic of .when and .scratch_bytes: a few of Python's expressions, never executed."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Mapping
from typing import Any

from nodestep_server.model.graph import Node, Tensor

_MAX_LENGTH = 400
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_FUNCTIONS: dict[str, Callable[..., int]] = {"min": min, "max": max}
_SYNTAX = "a formula has + - * // %, comparisons, and, or, not, min() and max()"


class FormulaError(Exception):
    pass


class Formula:
    def __init__(self, text: str) -> None:
        if len(text) > _MAX_LENGTH:
            raise FormulaError(f"a formula has at most {_MAX_LENGTH} characters")
        try:
            self._tree = ast.parse(text.strip(), mode="eval").body
        except (SyntaxError, ValueError, MemoryError) as error:
            raise FormulaError(f"cannot read the formula {text!r}: {_SYNTAX}") from error

    def evaluate(self, node: Node, attributes: Mapping[str, Any]) -> int:
        names = {**attributes, "inputs": node.inputs, "outputs": node.outputs}
        try:
            return _integer(self._tree, names)
        except (ArithmeticError, TypeError, RecursionError) as error:
            raise FormulaError(str(error)) from error


def _integer(tree: ast.expr, names: Mapping[str, Any]) -> int:
    value = _value(tree, names)
    if not isinstance(value, int):
        raise FormulaError(f"{ast.unparse(tree)} is not an integer")
    return int(value)


def _value(tree: ast.expr, names: Mapping[str, Any]) -> Any:
    match tree:
        case ast.Constant(int() | float() | str() as constant):
            return constant
        case ast.Name(name):
            if name not in names:
                raise FormulaError(f"there is no {name!r}; the node has {', '.join(names)}")
            return names[name]
        case ast.Attribute(owner, field):
            return _field(_value(owner, names), field, owner)
        case ast.Subscript(owner, index):
            items, position = _value(owner, names), _integer(index, names)
            if not isinstance(items, list) or not -len(items) <= position < len(items):
                raise FormulaError(f"there is no {ast.unparse(tree)}")
            return items[position]
        case ast.List(elements):
            return [_value(element, names) for element in elements]
        case ast.UnaryOp(ast.USub(), operand):
            return -_value(operand, names)
        case ast.UnaryOp(ast.Not(), operand):
            return not _integer(operand, names)
        case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
            return _ARITHMETIC[type(op)](_integer(left, names), _integer(right, names))
        case ast.BoolOp(op, operands):
            combine = all if isinstance(op, ast.And) else any
            return combine(_integer(operand, names) for operand in operands)
        case ast.Compare(left, [comparison], [right]) if type(comparison) in _COMPARISONS:
            return _COMPARISONS[type(comparison)](_value(left, names), _value(right, names))
        case ast.Call(ast.Name(name), [_, _, *_] as arguments, []) if name in _FUNCTIONS:
            return _FUNCTIONS[name](_integer(argument, names) for argument in arguments)
    raise FormulaError(f"cannot work out {ast.unparse(tree)}: {_SYNTAX}")


def _field(tensor: Any, field: str, source: ast.expr) -> Any:
    if not isinstance(tensor, Tensor):
        raise FormulaError(f"{ast.unparse(source)} is not a tensor that the node has")
    fields = {
        "shape": [int(size) for size in tensor.shape],
        "rank": len(tensor.shape),
        "count": int(tensor.size),
        "bytes": int(tensor.nbytes),
        "dtype": tensor.dtype.name,
    }
    if field not in fields:
        raise FormulaError(f"a tensor has no {field!r}; it has {', '.join(fields)}")
    return fields[field]
