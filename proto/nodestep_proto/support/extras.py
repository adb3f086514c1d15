"""The optional packages, and what to say when one is missing."""

import importlib.util

from nodestep_proto.errors import Error, UsageError

# nodestep itself is on no package index, so advice names the package that provides the module.
_PACKAGES = {
    "PIL": "pillow",
    "ai_edge_litert": "ai-edge-litert",
    "distributed": "distributed",
    "onnx": "onnx",
    "onnxruntime": "onnxruntime",
    "png": "pypng",
    "soundfile": "soundfile",
    "tflite_micro": "tflite-micro",
    "tvm": "apache-tvm",
}


def require_module(module: str, purpose: str, error: type[Error] = UsageError) -> None:
    """`purpose` begins the message, as in "reading cat.png"."""
    if importlib.util.find_spec(module) is None:
        package = _PACKAGES[module]
        raise error(f"{purpose} needs {package}, which is not installed: pip install {package}")
