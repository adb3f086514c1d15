"""Judging the log of firmware that runs another runtime. See docs/guide/other-runtimes.md."""
