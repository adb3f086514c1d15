"""Makes a TFLite file that holds a part of a model.

A copy of the file is patched in place, so whatever our schema does not know stays as it was. An
offset in a flatbuffer points forwards, which lets new lists be appended.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any

import tflite

from nodestep_server.backends.engines.parts import Part, whole
from nodestep_server.model.graph import Graph

_MODEL_SUBGRAPHS, _MODEL_SIGNATURES = 2, 7
_SUBGRAPH_INPUTS, _SUBGRAPH_OUTPUTS, _SUBGRAPH_OPERATORS = 1, 2, 3
_METADATA_NAME = 0
_ABOUT_THE_WHOLE = (b"model_control_dependencies", b"OfflineMemoryAllocation")
"""Metadata that is wrong once nodes are left out."""


def cut_tflite(file: bytes, graph: Graph, part: Part, signature: str) -> bytes:
    """The signature's subgraph becomes the first, which is the one that engines run."""
    model = tflite.Model.GetRootAs(file)
    definitions = map(model.SignatureDefs, range(model.SignatureDefsLength()))
    chosen = (each for each in definitions if each.SignatureKey() == signature.encode())
    entry = next(chosen).SubgraphIndex() if signature else 0
    if not entry and part == whole(graph):
        return file

    data, subgraph = bytearray(file), model.Subgraphs(entry)
    _keep(data, model, _MODEL_SUBGRAPHS, [entry, *range(1, model.SubgraphsLength())])
    _keep(data, model, _MODEL_SIGNATURES, [])
    _keep(data, subgraph, _SUBGRAPH_OPERATORS, part.nodes)
    ids = {tensor: index for index, tensor in enumerate(graph.tensors)}
    for slot, tensors in ((_SUBGRAPH_INPUTS, part.inputs), (_SUBGRAPH_OUTPUTS, part.outputs)):
        if field := _field(subgraph, slot):
            data += bytes(-len(data) % 4)
            struct.pack_into("<I", data, field, len(data) - field)
            data += struct.pack(f"<I{len(tensors)}i", len(tensors), *map(ids.get, tensors))
    if len(part.nodes) < len(graph.nodes):
        for metadata in map(model.Metadata, range(model.MetadataLength())):
            if metadata.Name() in _ABOUT_THE_WHOLE:
                data[_follow(data, _field(metadata, _METADATA_NAME)) + 4] = ord("_")
    return bytes(data)


def _keep(data: bytearray, table: Any, slot: int, positions: Sequence[int]) -> None:
    """Leaves a list of tables with only these, in this order."""
    if field := _field(table, slot):
        length = _follow(data, field)
        kept = [_follow(data, length + 4 + 4 * position) for position in positions]
        offsets = [each - (length + 4 + 4 * position) for position, each in enumerate(kept)]
        struct.pack_into(f"<{len(kept) + 1}I", data, length, len(kept), *offsets)


def _field(table: Any, slot: int) -> int:
    """Where the field lies in the file, or 0 if it is absent."""
    offset = table._tab.Offset(4 + 2 * slot)
    return int(table._tab.Pos + offset) if offset else 0


def _follow(data: bytearray, position: int) -> int:
    return position + int.from_bytes(data[position : position + 4], "little")
