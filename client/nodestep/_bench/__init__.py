"""Repeatable timings on several targets, and the regression gate. See docs/reference/bench.md."""
