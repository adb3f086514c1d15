"""The operators that the importer computes when their inputs are constant."""

from __future__ import annotations

from nodestep_server.lowering.binding import Binding, Unsupported
from nodestep_server.lowering.onnx import is_supported
from nodestep_server.lowering.onnx.registry import lowers_onnx
from nodestep_server.model.graph import Node

_ON_CONSTANTS = "on constants only: folded at import"

# What exporters make of shape arithmetic, masks and weights. On floats, other operators run on the
# target even on constants: they may be slow in numpy, or mean something else in an old opset.
FOLDED_OPERATORS = frozenset(
    {
        *("Constant", "ConstantOfShape", "Mod", "Range", "Shape", "Size", "Trilu"),
        *("Abs", "Add", "Ceil", "Div", "Floor", "Max", "Min", "Mul", "Neg", "Pow", "Sub"),
        *("Clip", "Cos", "Reciprocal", "Round", "Sin", "Sqrt", "ReduceProd"),
        *("And", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Not", "Or"),
        *("Cast", "CastLike", "DequantizeLinear", "QuantizeLinear", "Where"),
        *("Concat", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Split"),
        *("Squeeze", "Tile", "Transpose", "Unsqueeze"),
    }
)

# These take integers as pixels, and the evaluator misreads their old opsets or takes very long.
_ON_IMAGES = ("MaxPool", "Resize", "Upsample")
# The evaluator's time for these is out of proportion to their operands' bytes.
_SLOW = ("GatherND", "Gemm", "MatMul", "ScatterND")
_MAX_SLOW_ELEMENTS = 1 << 16


def can_fold(node: Node) -> bool:
    """Given constant inputs. Any integer result may become a shape, which must be known at load."""
    if node.op in FOLDED_OPERATORS:
        return True
    if node.op in _SLOW and any(each.size > _MAX_SLOW_ELEMENTS for each in node.inputs if each):
        return False
    gives_integers = all(output.dtype.kind in "biu" for output in node.outputs)
    return gives_integers and node.op not in _ON_IMAGES and is_supported(node.op)


@lowers_onnx("Shape", "Size", note="folded at import")
@lowers_onnx("Constant", "ConstantOfShape", "Mod", "Trilu", note=_ON_CONSTANTS)
@lowers_onnx("Range", types="float32 int32 int64", note=_ON_CONSTANTS)
def refuse_unfolded(node: Node) -> Binding:
    raise Unsupported("it is supported only on constants and shapes, not on values of a run")
