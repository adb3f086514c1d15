"""What the client and the server both need. Private: the public contract is the .proto files."""

VERSION = "0.2.0"

API_REVISION = 2
"""Raised whenever the .proto files gain something."""

CHUNK_BYTES = 1 << 20
"""The most tensor or file bytes in one message, well under gRPC's default limit of 4 MiB."""

ENGINES = ("litert", "tflite-micro", "onnxruntime", "tvm")
"""The values of ModelOptions.engine."""
