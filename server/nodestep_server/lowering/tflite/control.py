"""Variables and control flow, which the importer has resolved to state and nested nodes."""

from __future__ import annotations

from nodestep_server.lowering.binding import Binding, Params, Unsupported, lowers
from nodestep_server.lowering.operands import only_output, required_inputs
from nodestep_server.model.graph import COPY, Node, Tensor

_STEP_NOTE = "Stepped over as one node."


def _expect_alike(source: Tensor, target: Tensor) -> None:
    if (source.dtype, source.size) != (target.dtype, target.size):
        raise Unsupported(f"{source.name!r} is {source}, but {target.name!r} is {target}")


@lowers("tflite", "VAR_HANDLE", note="Resolved at load, so it does nothing.")
def lower_var_handle(node: Node) -> Binding:
    if not only_output(node).is_constant:
        raise Unsupported("its output is not a resource")
    return Binding(None)


@lowers("tflite", "READ_VARIABLE")
def lower_read_variable(node: Node) -> Binding:
    _, variable = required_inputs(node, 2)
    _expect_alike(variable, only_output(node))
    return Binding("reference/copy", [variable])


@lowers("tflite", "ASSIGN_VARIABLE")
def lower_assign_variable(node: Node) -> Binding:
    _, value, variable = required_inputs(node, 3)
    _expect_alike(value, variable)
    return Binding("reference/assign", [variable, value], updates=[variable])


@lowers("tflite", COPY)
def lower_copy(node: Node) -> Binding:
    (x,) = required_inputs(node, 1)
    _expect_alike(x, only_output(node))
    return Binding("reference/copy", [x])


def _bind_control(node: Node, kernel: str, struct: str, parts: str, **fields: int) -> Binding:
    """`parts` names the struct's ranges. The node's inputs include all state that they use."""
    pairs = zip(parts.split(), node.runs, strict=True)
    params = Params(struct, {**{name: (each.start, len(each)) for name, each in pairs}, **fields})
    states = [tensor for tensor in node.inputs if tensor and tensor.is_state]
    return Binding(f"reference/{kernel}", node.inputs, params, updates=states)


def _expect_condition(tensor: Tensor) -> None:
    if tensor.dtype.name != "bool" or tensor.size != 1:
        raise Unsupported(f"expected one bool as the condition, found {tensor}")


@lowers("tflite", "CALL_ONCE", note=f"{_STEP_NOTE} It runs again after `reset_state()`.")
def lower_call_once(node: Node) -> Binding:
    return _bind_control(node, "call_once", "ns_once_params", "body")


@lowers("tflite", "IF", note=_STEP_NOTE)
def lower_if(node: Node) -> Binding:
    _expect_condition(required_inputs(node, max(len(node.inputs), 1))[0])
    return _bind_control(node, "if_else", "ns_if_params", "if_true if_false")


@lowers("tflite", "WHILE", note=f"{_STEP_NOTE} Shapes stay the same in every round.")
def lower_while(node: Node) -> Binding:
    condition = node.attrs["condition_tensor"]
    return _bind_control(
        node, "while_loop", "ns_while_params", "start test body", condition=condition
    )
