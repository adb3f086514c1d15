"""Generates nodes with which to test kernels."""
