"""Operators that have no kernel, because the importer computes them on constant inputs."""

from __future__ import annotations

from nodestep_server.lowering.binding import Binding, Unsupported
from nodestep_server.lowering.onnx.registry import lowers_onnx
from nodestep_server.model.graph import Node

_ON_CONSTANTS = "on constants only: folded at import"


@lowers_onnx("Shape", "Size", note="folded at import")
@lowers_onnx("Constant", "ConstantOfShape", "Trilu", note=_ON_CONSTANTS)
@lowers_onnx("Range", types="float32 int32 int64", note=_ON_CONSTANTS)
def refuse_unfolded(node: Node) -> Binding:
    raise Unsupported("it is supported only on constants and shapes, not on values of a run")
