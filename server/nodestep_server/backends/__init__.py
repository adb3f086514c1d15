"""The runtimes that a session can debug, each behind the seam in base.py."""
