"""Experiments that tell why a node is wrong, and inputs that bring a fault out."""
