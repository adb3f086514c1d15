"""The model that a dump describes, for reading the dump without the model's file."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from nodestep._model import Array, Model
from nodestep_proto.generated import types_pb2 as types
from nodestep_proto.tensors import dtype_to_wire

_FEW_DETAILS = "This dump of 0.1.0 has no memory plan, and lists any state among the weights."


def model_of(metadata: Mapping[str, Any], arrays: Mapping[str, Array]) -> Model:
    described = metadata["model"]
    info = types.ModelInfo(
        **{key: described.get(key) for key in ("name", "format", "digest", "notes", "engine")},
        arena_bytes=described.get("arena_bytes"),
        image_bytes=described.get("image_bytes"),
        inputs=metadata.get("inputs"),
        outputs=metadata.get("outputs"),
    )
    for tensor in metadata["tensors"]:
        info.tensors.add(
            name=tensor["name"],
            dtype=tensor["dtype"] and dtype_to_wire(np.dtype(tensor["dtype"])),
            shape=tensor["shape"],
            shape_unknown=tensor["shape"] is None,
            quantization=tensor["quantization"],
            kind=f"TENSOR_KIND_{tensor.get('kind', 'weight').upper()}",
            arena_offset_bytes=tensor.get("arena_offset"),
            first_node=-1,
            last_node=tensor.get("last_use", len(metadata["nodes"]) - 1),
        )
        if tensor["quantization"] is not None:
            _require_fitting_scales(info.tensors[-1])
    traits = types.Traits.DESCRIPTOR.fields_by_name
    for index, node in enumerate(metadata["nodes"]):
        info.nodes.add(
            **{key: node.get(key) for key in ("name", "op", "kernel", "outputs", "problem")},
            inputs=[-1 if each is None else each for each in node["inputs"]],
            attributes={key: json.dumps(each) for key, each in node.get("attributes", {}).items()},
            scratch_offset_bytes=node.get("scratch_offset"),
            scratch_bytes=node.get("scratch_bytes"),
            traits={key: each for key, each in node.get("traits", {}).items() if key in traits},
        )
        for output in node["outputs"]:
            info.tensors[output].first_node = index
    if "inputs" not in metadata:
        _find_roles(info, arrays)
    return Model(info)


def _require_fitting_scales(tensor: types.TensorInfo) -> None:
    given, count = tensor.quantization, len(tensor.quantization.scales)
    fits = count == 1 or tensor.shape_unknown or count == tensor.shape[given.axis]
    if not fits or len(given.zero_points) != count:
        raise ValueError(f"the scales and zero points of {tensor.name!r} do not fit it")


def _find_roles(info: types.ModelInfo, arrays: Mapping[str, Array]) -> None:
    """The dumps of 0.1.0 do not say which tensors are the graph's inputs and outputs."""
    info.notes.append(_FEW_DETAILS)
    held = {
        tensor: arrays[key]
        for index, node in enumerate(info.nodes)
        for output, tensor in enumerate(node.outputs)
        if (key := f"{index}:{output}") in arrays
    }
    read = {tensor for node in info.nodes for tensor in node.inputs}
    for tensor in held:
        if info.nodes[info.tensors[tensor].first_node].inputs:
            info.tensors[tensor].kind = types.TENSOR_KIND_ACTIVATION

    def only_match(key: str, candidates: list[int]) -> int:
        """Where several tensors fit, none is guessed: the array becomes a tensor of its own."""
        array = arrays[key]
        layout = dtype_to_wire(array.dtype), array.shape
        fitting = [
            each
            for each in candidates
            if (info.tensors[each].dtype, tuple(info.tensors[each].shape)) == layout
            and (each not in held or held[each].tobytes() == array.tobytes())
        ]
        if len(fitting) == 1:
            return fitting[0]
        kind = types.TENSOR_KIND_ACTIVATION
        info.tensors.add(name=key, dtype=layout[0], shape=layout[1], kind=kind, first_node=-1)
        return len(info.tensors) - 1

    sources = [k for k in read - {-1} if info.tensors[k].kind == types.TENSOR_KIND_WEIGHT]
    while (key := f"input:{len(info.inputs)}") in arrays:
        info.inputs.append(only_match(key, sources))
        info.tensors[info.inputs[-1]].kind = types.TENSOR_KIND_INPUT
    while (key := f"output:{len(info.outputs)}") in arrays:
        info.outputs.append(only_match(key, [each for each in held if each not in read]))
