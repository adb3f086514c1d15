"""Finds the files in which an ONNX model keeps its weights, without the onnx package."""

from __future__ import annotations

from pathlib import Path

from nodestep_proto.errors import ModelError

_LOCATION_KEY = b"location"


def is_onnx(name: str, data: bytes) -> bool:
    """The format has no magic number, but writers begin with `ir_version`, a small field 1."""
    return name.lower().endswith(".onnx") or data.startswith(b"\x08")


def find_external_data(path: Path, data: bytes) -> dict[str, Path]:
    """Files by the names that the model gives them. Nothing for a model of another format."""
    # Parsing copies the weights, so it is left out for a file that cannot name another.
    if not is_onnx(path.name, data) or _LOCATION_KEY not in data:
        return {}
    return {location: _find_beside(path, location) for location in sorted(_locations(data))}


def _find_beside(model: Path, location: str) -> Path:
    problem = f"{model.name} keeps weights in {location!r}"
    try:
        path = (model.parent / location).resolve()
        # A model hub's cache links the model and its data into one other folder.
        is_linked_alike = path.parent == model.resolve().parent
        if not (path.is_relative_to(model.parent.resolve()) or is_linked_alike):
            raise ModelError(f"{problem}, which is outside the model's folder and so is not read")
        if not path.is_file():
            raise ModelError(f"{problem}, but there is no such file in {model.parent.resolve()}")
        return path
    except (OSError, RuntimeError, ValueError) as error:
        raise ModelError(f"{problem}, which cannot be read: {error}") from error


def _locations(data: bytes) -> set[str]:
    from google.protobuf.message import DecodeError

    from nodestep_proto.generated.onnx_outline_pb2 import OnnxModel

    try:
        graph = OnnxModel.FromString(data).graph
        constants = [attribute.tensor for node in graph.nodes for attribute in node.attributes]
        return {
            entry.value.decode()
            for tensor in (*graph.initializers, *constants)
            for entry in tensor.external_data
            if entry.key == _LOCATION_KEY
        }
    except (DecodeError, UnicodeDecodeError):
        return set()  # The importer says what is wrong with the file.
