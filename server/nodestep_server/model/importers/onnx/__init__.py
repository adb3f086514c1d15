"""Reads .onnx files. Importing this package needs the `onnx` extra."""

from nodestep_server.model.importers.onnx.model import import_onnx

__all__ = ["import_onnx"]
