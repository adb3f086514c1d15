"""What runs in an engine's process: `main`, and one driver for each engine."""
