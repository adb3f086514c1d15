"""Our C runtime as a backend: in a worker, on a board or in an emulator."""
