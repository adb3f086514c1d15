"""TFLite Micro as it was built, stepped through a GDB stub."""
