"""Computes, at import, the outputs that do not depend on the model's inputs."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

import numpy as np

from nodestep_server import limits
from nodestep_server.model.graph import Node, Tensor
from nodestep_server.model.importers.onnx.evaluation import evaluate
from nodestep_server.model.importers.onnx.inference import LoneNode
from nodestep_server.model.importers.onnx.tensors import NodeError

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

# These are folded only if they give integers, which may become a shape. Pooling and resizing are
# left out: the evaluator misreads their old opsets or takes very long.
_FOLDED_ON_INTEGERS = frozenset(
    {
        *("ArgMax", "ArgMin", "CumSum", "DepthToSpace", "Erf", "GatherElements", "GatherND"),
        *("Gemm", "IsInf", "IsNaN", "MatMul", "PRelu", "Pad", "ReduceL1", "ReduceL2", "ReduceMax"),
        *("ReduceMean", "ReduceMin", "ReduceSum", "ReduceSumSquare", "Relu", "ScatterND", "Sign"),
        *("SpaceToDepth", "Xor"),
    }
)
# The evaluator's time for these is out of proportion to their operands' bytes.
_SLOW = ("GatherND", "Gemm", "MatMul", "ScatterND")
_MAX_SLOW_ELEMENTS = 1 << 16


class Folder:
    def __init__(self) -> None:
        self._folded_bytes = 0
        self._missed: dict[Tensor, str] = {}
        """What follows from constants alone but has no value, and the node that is to blame."""

    def fold(self, node: Node, lone: LoneNode) -> None:
        """Gives values to those of the node's outputs that are constant."""
        if node.op == "Dropout":
            self._fold_dropout(node, lone)
        elif not any(output.size for output in node.outputs):
            for output in node.outputs:
                output.data = np.empty(output.shape, output.dtype)
        elif _has_constant_outputs(node):
            self._compute(node, lone, node.outputs)

    def note_missed(self, node: Node, label: str) -> None:
        if all(each.is_constant or each in self._missed for each in node.inputs if each):
            cause = self.missed_among(node.inputs) or label
            self._missed |= {each: cause for each in node.outputs if not each.is_constant}

    def missed_among(self, tensors: Sequence[Tensor | None]) -> str | None:
        """Names the node that keeps one of these from being a constant."""
        return next((self._missed[each] for each in tensors if each and each in self._missed), None)

    def _fold_dropout(self, node: Node, lone: LoneNode) -> None:
        training = node.input(2)
        if training and (training.data is None or training.data.any()):
            return
        for mask in node.outputs[1:]:
            mask.data = np.broadcast_to(np.ones((), mask.dtype), mask.shape)
        if lone.inputs["input 0"].is_constant:
            self._compute(node, lone, node.outputs[:1])

    def _compute(self, node: Node, lone: LoneNode, outputs: list[Tensor]) -> None:
        # A few bytes of model can ask for any amount of constants.
        self._folded_bytes += sum(output.nbytes for output in outputs)
        limits.require("model_bytes", self._folded_bytes, "folded constants take {} bytes or more")
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                values = [np.asarray(value) for value in evaluate(node, lone)]
        except Exception as error:  # The evaluator has no error class of its own.
            reason = error.__cause__ or error
            raise NodeError(f"it fails on its constant inputs: {reason}") from error
        found = [str(Tensor("", value.shape, value.dtype)) for value in values]
        if found != (expected := list(map(str, outputs))):
            raise NodeError(f"its constant inputs give {found}, where {expected} is expected")
        for output, value in zip(outputs, values, strict=True):
            output.data = value


def _has_constant_outputs(node: Node) -> bool:
    if node.op in ("Shape", "Size"):
        return True
    values = node.inputs[:1] if node.op == "CastLike" else node.inputs
    return all(each.is_constant for each in values if each) and _can_fold(node)


def _can_fold(node: Node) -> bool:
    """Given constant inputs."""
    if node.op in FOLDED_OPERATORS:
        return True
    if node.op in _SLOW and any(each.size > _MAX_SLOW_ELEMENTS for each in node.inputs if each):
        return False
    gives_integers = all(output.dtype.kind in "biu" for output in node.outputs)
    return gives_integers and node.op in _FOLDED_ON_INTEGERS
