"""Operators that work element by element, with numpy's broadcasting."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from nodestep_server.lowering import elementwise
from nodestep_server.lowering.binding import Binding, Params, Prepared, Unsupported
from nodestep_server.lowering.movement import bind_reshape
from nodestep_server.lowering.onnx.operands import choice, scalar_setting
from nodestep_server.lowering.onnx.registry import FLOAT, lowers_onnx
from nodestep_server.lowering.operands import NUMBERS, required_inputs
from nodestep_server.model.graph import Node, Tensor

_ARITHMETIC_TYPES = NUMBERS.replace(" bool", "")

_BINARY = {
    "Add": "add",
    "Sub": "sub",
    "Mul": "mul",
    "Div": "div",
    "Pow": "pow",
    "PRelu": "prelu",
    "And": "minimum",
    "Or": "maximum",
    "Sum": "add",
    "Min": "minimum",
    "Max": "maximum",
}
_RELATIONS = {
    "Less": "<",
    "LessOrEqual": "<=",
    "Equal": "==",
    "Xor": "!=",
    "GreaterOrEqual": ">=",
    "Greater": ">",
}
_UNARY = {
    **{op: op.lower() for op in ("Abs", "Ceil", "Cos", "Elu", "Erf", "Exp", "Floor", "Log")},
    **{op: op.lower() for op in ("Neg", "Reciprocal", "Round", "Sign", "Sin", "Softplus")},
    **{op: op.lower() for op in ("Mish", "Sqrt", "Tanh")},
    "HardSigmoid": "hard_sigmoid",
    "HardSwish": "hard_swish",
    "LeakyRelu": "leaky_relu",
    "Sigmoid": "logistic",
}


@lowers_onnx("Add", "Sub", "Mul", "Div", types=_ARITHMETIC_TYPES)
@lowers_onnx("PRelu", types=FLOAT)
@lowers_onnx("And", "Or", types="bool")
def lower_binary(node: Node) -> Binding:
    a, b = required_inputs(node, 2)
    return elementwise.bind_binary(_BINARY[node.op], a, b, node.outputs[0])


@lowers_onnx("Mod", types=_ARITHMETIC_TYPES)
def lower_mod(node: Node) -> Binding:
    a, b = required_inputs(node, 2)
    if node.attrs["fmod"]:
        return Binding("reference/remainder", [a, b])
    return elementwise.bind_binary("floor_mod", a, b, node.outputs[0])


@lowers_onnx("Pow", types=FLOAT, note="a float32 exponent")
def lower_pow(node: Node) -> Binding:
    x, exponent = required_inputs(node, 2)
    # Exporters write a variance this way, and a product is many times faster than powf.
    if exponent.data is not None and not exponent.shape and exponent.data == 2:
        return elementwise.bind_unary("square", x, node.outputs[0])
    return lower_binary(node)


@lowers_onnx("Min", "Max", types=_ARITHMETIC_TYPES, note="one or two inputs")
@lowers_onnx("Sum", types=FLOAT, note="more than two inputs only of one shape")
def lower_variadic(node: Node) -> Binding:
    inputs, output = required_inputs(node, len(node.inputs)), node.outputs[0]
    if len(inputs) == 1:
        return bind_reshape(inputs[0], output)
    if len(inputs) == 2:
        return lower_binary(node)
    if node.op == "Sum" and all(each.shape == output.shape for each in inputs):
        return Binding("reference/add_n_f32", inputs)
    raise Unsupported(f"expected one or two inputs, found {', '.join(map(str, inputs))}")


@lowers_onnx("Less", "LessOrEqual", "GreaterOrEqual", "Greater", types=_ARITHMETIC_TYPES)
@lowers_onnx("Equal", types=NUMBERS)
@lowers_onnx("Xor", types="bool")
def lower_comparison(node: Node) -> Binding:
    a, b = required_inputs(node, 2)
    return elementwise.bind_compare(_RELATIONS[node.op], a, b, node.outputs[0])


@lowers_onnx("Not", types="bool")
def lower_not(node: Node) -> Binding:
    (x,) = required_inputs(node, 1)
    false = np.zeros((), bool)
    binding = elementwise.bind_compare("==", x, Tensor("", (), false.dtype), node.outputs[0])
    return replace(binding, inputs=[x, Prepared(false)])


@lowers_onnx("IsInf", "IsNaN", types=FLOAT)
def lower_non_finite(node: Node) -> Binding:
    fields = {"not_a_number": node.op == "IsNaN"}
    if node.op == "IsInf":
        fields["positive_infinity"] = bool(node.attrs["detect_positive"])
        fields["negative_infinity"] = bool(node.attrs["detect_negative"])
    params = Params("ns_non_finite_params", fields)
    return Binding("reference/non_finite_f32", required_inputs(node, 1), params)


@lowers_onnx("Where")
def lower_where(node: Node) -> Binding:
    condition, a, b = required_inputs(node, 3)
    return elementwise.bind_select(condition, a, b, node.outputs[0])


@lowers_onnx(*_UNARY, types=FLOAT)
def lower_unary(node: Node) -> Binding:
    (x,) = required_inputs(node, 1)
    alpha, beta = node.attrs.get("alpha", 0), node.attrs.get("beta", 0)
    return elementwise.bind_unary(_UNARY[node.op], x, node.outputs[0], alpha, beta)


@lowers_onnx("Gelu", types=FLOAT)
def lower_gelu(node: Node) -> Binding:
    (x,) = required_inputs(node, 1)
    function = "gelu_tanh" if choice(node, "approximate", ("none", "tanh")) == "tanh" else "gelu"
    return elementwise.bind_unary(function, x, node.outputs[0])


@lowers_onnx("Relu", types=FLOAT)
def lower_relu(node: Node) -> Binding:
    return elementwise.bind_clamp(required_inputs(node, 1)[0], node.outputs[0], 0, math.inf)


@lowers_onnx("Clip", types=FLOAT, note="constant bounds")
def lower_clip(node: Node) -> Binding:
    (x,) = required_inputs(node, 1, optional=2)
    # A bound that is left out is the end of the type, so that an infinity becomes finite.
    largest = float(np.finfo(np.float32).max)
    low = scalar_setting(node, "min", 1, -largest)
    high = scalar_setting(node, "max", 2, largest)
    return elementwise.bind_clamp(x, node.outputs[0], min(low, high), high)


@lowers_onnx("Cast", "CastLike", types=f"float16 {NUMBERS}", note="to the same types")
def lower_cast(node: Node) -> Binding:
    x, output = required_inputs(node, 1, optional=1)[0], node.outputs[0]
    return elementwise.bind_cast(x, output)
