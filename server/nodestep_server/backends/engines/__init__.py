"""Inference engines that are not ours, each in a child process on the server's machine."""
