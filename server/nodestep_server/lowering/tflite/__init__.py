"""Binds TFLite operators to reference kernels, one module per family."""

LITERT_NOTE = "As in LiteRT. TFLite Micro lacks it."
