"""TFLite models inside other files: firmware's ELF file, or a C array."""
