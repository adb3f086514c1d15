"""If, and the operators that the importer spells out as nested nodes."""

from __future__ import annotations

from nodestep_server.lowering.binding import Binding, Params, Unsupported
from nodestep_server.lowering.onnx.registry import lowers_onnx
from nodestep_server.model.graph import Node


def _microsoft(ops: str) -> list[str]:
    return [f"com.microsoft.{op}" for op in ops.split()]


@lowers_onnx("If", types="bool", note="stepped over as one node; both branches give equal shapes")
def lower_if(node: Node) -> Binding:
    if_true, if_false = ((each.start, len(each)) for each in node.runs)
    params = Params("ns_if_params", {"if_true": if_true, "if_false": if_false})
    return Binding("reference/if_else", node.inputs, params)


@lowers_onnx(*_microsoft("DequantizeLinear QuantizeLinear"), note="as the standard operators")
@lowers_onnx(
    *_microsoft("QLinearAdd QLinearConcat QLinearLeakyRelu QLinearMul QLinearSigmoid"),
    *_microsoft("QLinearAveragePool QLinearGlobalAveragePool QLinearSoftmax QLinearWhere"),
    note="computed in float32; channels first",
)
@lowers_onnx(*_microsoft("MatMulNBits"), note="constant weights, widened at load; no `g_idx`")
def refuse_unexpanded(node: Node) -> Binding:
    """The registry binds those that have nested nodes."""
    raise Unsupported("it is supported only as ONNX Runtime's quantizer writes it")
