"""Operators that combine the elements along some axes."""

from __future__ import annotations

import math

from nodestep_server.lowering import reduction
from nodestep_server.lowering.binding import Binding, Params
from nodestep_server.lowering.onnx.operands import distinct_axes, scalar_setting, setting
from nodestep_server.lowering.onnx.registry import FLOAT, lowers_onnx
from nodestep_server.lowering.operands import axis_of, expect_elements, required_inputs
from nodestep_server.model.graph import Node


@lowers_onnx("ReduceMax", "ReduceMin", "ReduceProd", "ReduceSum", types="float32 int32 int64")
@lowers_onnx("ReduceL1", "ReduceL2", "ReduceMean", "ReduceSumSquare", types=FLOAT)
def lower_reduce(node: Node) -> Binding:
    (x,) = required_inputs(node, 1, optional=1)
    default = range(0 if node.attrs.get("noop_with_empty_axes") else len(x.shape))
    axes = distinct_axes(x, setting(node, "axes", 1) or default)
    operation = node.op.removeprefix("Reduce").replace("Square", "_square").lower()
    return reduction.bind_reduce(operation, x, node.outputs[0], axes)


@lowers_onnx("ArgMax", "ArgMin", types="float32 int8 uint8 int32 int64")
def lower_arg_extreme(node: Node) -> Binding:
    (x,) = required_inputs(node, 1)
    extreme, last = node.op.removeprefix("Arg").lower(), bool(node.attrs.get("select_last_index"))
    return reduction.bind_arg_extreme(extreme, x, node.outputs[0], node.attrs["axis"], last)


@lowers_onnx("CumSum", types="float32 int32 int64")
def lower_cumsum(node: Node) -> Binding:
    x, _ = required_inputs(node, 2)
    exclusive, reverse = bool(node.attrs["exclusive"]), bool(node.attrs["reverse"])
    axis = scalar_setting(node, "axis", 1, 0)
    return reduction.bind_cumsum(x, node.outputs[0], axis, exclusive, reverse)


@lowers_onnx("Softmax", "LogSoftmax", types=FLOAT)
def lower_softmax(node: Node) -> Binding:
    (x,) = required_inputs(node, 1)
    expect_elements(x)
    axis = axis_of(x, node.attrs["axis"])
    # Before opset 13 it spans all the axes from `axis` on.
    end = axis + 1 if node.attrs["opset"] >= 13 else len(x.shape)
    if node.op == "Softmax" and axis == len(x.shape) - 1:
        return Binding("reference/softmax_f32", [x], Params("ns_softmax_float_params", {"beta": 1}))
    fields = {
        "depth": math.prod(x.shape[axis:end]),
        "step": math.prod(x.shape[end:]),
        "logarithm": node.op == "LogSoftmax",
    }
    return Binding("reference/softmax_axis_f32", [x], Params("ns_softmax_axis_params", fields))
