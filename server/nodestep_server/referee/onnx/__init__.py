"""ONNX's operators. Those without a formula here are computed by onnx's own evaluator."""

from nodestep_server.referee.onnx import elementwise, reductions, resize, weighted

__all__ = ["elementwise", "reductions", "resize", "weighted"]
