"""Reads a dump, ours or TVM's, as a recording of one pass of a model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from nodestep._dump_writer import METADATA_KEY
from nodestep._inputs.numpy_files import read_arrays
from nodestep._model import Array, Model, Quantization, TensorInfo
from nodestep._recordings.loading import dump_of
from nodestep._recordings.recording import RecordedPass, Recording
from nodestep._recordings.structure import description_of, mismatch, require_correspondence
from nodestep._recordings.tvm_dump import is_tvm_dump, read_tvm_dump
from nodestep_proto.errors import UsageError
from nodestep_proto.tensors import describe

_Encodings = Mapping[int, Quantization | None]
"""How the dump's tensors are quantized, by the index of the model's tensor."""


def read_dump(model: Model, path: Path) -> Recording:
    if is_tvm_dump(path):
        return _recording(model, str(path), read_tvm_dump(model, path), {})
    arrays = {str(key): array for key, array in read_arrays(path).items()}
    if METADATA_KEY not in arrays:
        if not any(key.startswith("input:") for key in arrays):
            raise UsageError(f"{path} is not a dump: `nodestep run --dump FILE.npz` writes one")
        return _recording(model, path.name, arrays, {})
    dump = dump_of(path, arrays)
    require_correspondence(model, description_of(dump.model), path.name)
    # A session is given the state before its pass; only what the pass computed is compared.
    computed = {k: a for k, a in arrays.items() if k != METADATA_KEY and not k.startswith("state:")}
    recording = replace(
        _recording(model, path.name, computed, _encodings(model, dump.model)),
        kernels=[node.kernel for node in dump.nodes],
        start=dump.start_for(model),
        is_of_an_engine=bool(dump.model.engine),
    )
    if dump.model.digest == model.digest:
        return recording
    source = dump.model.name
    note = f"{path.name} is of another file, {source}: a node whose weights differ is wrong."
    return replace(recording, notes=(note, *recording.notes), is_of_another_file=True)


def _recording(
    model: Model, name: str, arrays: Mapping[str, Array], encodings: _Encodings
) -> Recording:
    # Where a tensor has two keys, the later one counts.
    places = {f"output:{k}": tensor for k, tensor in enumerate(model.outputs)}
    for node in model.nodes:
        places |= {f"{node.index}:{k}": tensor for k, tensor in enumerate(node.outputs)}
    places |= {f"input:{k}": tensor for k, tensor in enumerate(model.inputs)}
    if unknown := arrays.keys() - places.keys():
        raise mismatch(model, name, f"nothing here matches its key {min(unknown)!r}")

    tensors, outputs, notes = {}, {}, []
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
        if key.startswith("output:"):
            outputs[tensor.index] = tensors[tensor.index]
    if any(tensor.index not in tensors for tensor in model.inputs):
        raise UsageError(f"{name} lacks an input, so what it was run on is unknown")
    inputs = [tensors[tensor.index] for tensor in model.inputs]
    return Recording(name, [RecordedPass(name, inputs, tensors, outputs=outputs)], notes)


def _requantized(array: Array, theirs: Quantization | None, tensor: TensorInfo) -> Array | None:
    ours = tensor.quantization
    if not theirs or not ours or len(ours.scales) > 1 or tensor.dtype.kind not in "iu":
        return None
    return ours.quantize(theirs.dequantize(array), tensor.dtype)


def _encodings(model: Model, theirs: Model) -> _Encodings:
    ours, others = (
        [tensor for node in each.nodes for tensor in (*node.inputs, *node.outputs) if tensor]
        for each in (model, theirs)
    )
    return {our.index: other.quantization for our, other in zip(ours, others, strict=True)}
