"""Binds ONNX's operators to kernels.

The importer has checked each node against its schema and inferred its outputs, so a lowering
checks only what the schema leaves open and what its kernel cannot do.
"""
