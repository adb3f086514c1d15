"""Binds TFLite operators to reference kernels, one module per family."""

LITERT_NOTE = "Not in TFLite Micro."
