"""A model as its file describes it, whatever runs it."""
