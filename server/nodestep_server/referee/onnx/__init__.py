"""ONNX's operators. Those without a formula here are computed by onnx's own evaluator."""

from nodestep_server.referee.onnx import (
    attention,
    elementwise,
    integers,
    recurrent,
    reductions,
    resize,
    selection,
    weighted,
)

__all__ = [
    "attention",
    "elementwise",
    "integers",
    "recurrent",
    "reductions",
    "resize",
    "selection",
    "weighted",
]
