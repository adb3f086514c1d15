"""Profiles: the time and the counters of each node."""
