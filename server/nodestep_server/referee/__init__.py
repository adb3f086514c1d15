"""Recomputes a node in float64, to tell which of two sides is wrong. It needs none of our kernels.

formulas.py says what a formula is, and tflite/ and onnx/ have one for each operator. `recompute`
turns a formula's result into the values that a sound kernel may store, and `Referee` holds both
sides against those. docs/reference/verdicts.md states the allowances.
"""
