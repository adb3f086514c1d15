"""Profiles and benchmarks."""
