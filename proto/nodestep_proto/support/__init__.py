"""Plumbing that both commands share."""
