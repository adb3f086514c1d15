"""Reads .tflite files."""

from nodestep_server.model.importers.tflite.model import import_tflite

__all__ = ["import_tflite"]
