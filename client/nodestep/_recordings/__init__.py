"""Passes that were saved or printed: dumps and tap logs."""
