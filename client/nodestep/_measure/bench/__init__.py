"""Repeatable timings on several targets, and the regression gate. See docs/guide/too-slow.md."""
