"""Tests kernels on generated nodes."""
