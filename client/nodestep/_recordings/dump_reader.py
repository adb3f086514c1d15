"""Reads a dump, ours or TVM's, as a recording of one pass of a model."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nodestep._dump_writer import FORMAT_VERSION, METADATA_KEY
from nodestep._inputs.numpy_files import read_arrays
from nodestep._model import Array, Model, Quantization, TensorInfo
from nodestep._recordings.recording import RecordedPass, Recording
from nodestep._recordings.structure import mismatch, require_correspondence
from nodestep._recordings.tvm_dump import is_tvm_dump, read_tvm_dump
from nodestep_proto.errors import UsageError
from nodestep_proto.tensors import describe

_Encodings = Mapping[int, Quantization | None]
"""How the dump's tensors are quantized, by the index of the model's tensor."""


def read_dump(model: Model, path: Path) -> Recording:
    if is_tvm_dump(path):
        return _recording(model, str(path), read_tvm_dump(model, path), {})
    arrays = dict(read_arrays(path))
    described = arrays.pop(METADATA_KEY, None)
    if described is None:
        if not any(key and key.startswith("input:") for key in arrays):
            raise UsageError(f"{path} is not a dump: `nodestep run --dump FILE.npz` writes one")
        return _recording(model, path.name, arrays, {})
    try:
        metadata = json.loads(described.item())
        if metadata["format_version"] > FORMAT_VERSION:
            raise UsageError(f"{path} is a dump in a later format: upgrade nodestep")
        require_correspondence(model, metadata, path.name)
        encodings = _encodings(model, metadata)
        source, digest = metadata["model"]["name"], metadata["model"]["digest"]
        kernels = [str(node.get("kernel", "")) for node in metadata["nodes"]]
    except (ValueError, TypeError, LookupError, RecursionError) as error:
        raise UsageError(f"the description in the dump {path} is damaged: {error!r}") from error
    # A session is given the state before its pass; only what the pass computed is compared.
    arrays = {key: each for key, each in arrays.items() if not str(key).startswith("state:")}
    recording = replace(_recording(model, path.name, arrays, encodings), kernels=kernels)
    if digest == model.digest:
        return recording
    note = f"{path.name} is of another file, {source}: a node whose weights differ is wrong."
    return replace(recording, notes=(note, *recording.notes), is_of_another_file=True)


def _recording(
    model: Model, name: str, arrays: Mapping[str | None, Array], encodings: _Encodings
) -> Recording:
    # Where a tensor has two keys, the later one counts.
    places = {f"output:{k}": tensor for k, tensor in enumerate(model.outputs)}
    for node in model.nodes:
        places |= {f"{node.index}:{k}": tensor for k, tensor in enumerate(node.outputs)}
    places |= {f"input:{k}": tensor for k, tensor in enumerate(model.inputs)}
    if unknown := arrays.keys() - places.keys():
        raise mismatch(model, name, f"nothing here matches its key {min(map(str, unknown))!r}")

    tensors, notes = {}, []
    for key, tensor in places.items():
        if key not in arrays:
            continue
        array = arrays[key]
        if (held := describe(array.dtype, array.shape)) != str(tensor):
            raise mismatch(model, name, f"its {key!r} is {held}, not {tensor}")
        theirs = encodings.get(tensor.index, tensor.quantization)
        if theirs != tensor.quantization:
            if (converted := _requantized(array, theirs, tensor)) is None:
                raise mismatch(model, name, f"its {key!r} is quantized in another way")
            array = converted
            notes = [f"{name} has other scales, so its tensors were converted to this model's."]
        tensors[tensor.index] = np.asarray(array, tensor.dtype)
    if any(tensor.index not in tensors for tensor in model.inputs):
        raise UsageError(f"{name} lacks an input, so what it was run on is unknown")
    inputs = [tensors[tensor.index] for tensor in model.inputs]
    return Recording(name, [RecordedPass(name, inputs, tensors)], notes)


def _requantized(array: Array, theirs: Quantization | None, tensor: TensorInfo) -> Array | None:
    ours = tensor.quantization
    if not theirs or not ours or len(ours.scales) > 1 or tensor.dtype.kind not in "iu":
        return None
    return ours.quantize(theirs.dequantize(array), tensor.dtype)


def _encodings(model: Model, metadata: Any) -> _Encodings:
    encodings: dict[int, Quantization | None] = {}
    for node, theirs in zip(model.nodes, metadata["nodes"], strict=True):
        ours = [each for each in (*node.inputs, *node.outputs) if each]
        indices = [each for each in (*theirs["inputs"], *theirs["outputs"]) if each is not None]
        for tensor, index in zip(ours, indices, strict=True):
            given = metadata["tensors"][index]["quantization"]
            encodings[tensor.index] = given and Quantization(
                tuple(map(float, given["scales"])),
                tuple(map(int, given["zero_points"])),
                int(given["axis"]),
            )
    return encodings
