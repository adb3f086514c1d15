"""Reads a model, or one of its signatures, as a Graph."""

from __future__ import annotations

import struct
from collections.abc import Mapping

import tflite

from nodestep_proto.errors import ModelError
from nodestep_server.model.graph import Graph
from nodestep_server.model.importers.tflite import schema
from nodestep_server.model.importers.tflite.inference import Callees, settle_entry
from nodestep_server.model.importers.tflite.linking import link
from nodestep_server.model.importers.tflite.signatures import read_entry
from nodestep_server.model.importers.tflite.subgraph import read_subgraph
from nodestep_server.model.relabelling import note_relabelling

_IDENTIFIER = b"TFL3"
_SCHEMA_VERSION = 3
_COMPRESSION_METADATA = b"COMPRESSION_METADATA"


def import_tflite(
    data: bytes, signature: str = "", shapes: Mapping[str, tuple[int, ...]] | None = None
) -> Graph:
    """Constants are read-only views of `data`. A custom node's attrs hold `custom_options`."""
    if len(data) < 8:
        raise ModelError(f"the file is truncated or not a TFLite model: it has {len(data)} bytes")
    if data[4:8] != _IDENTIFIER:
        raise ModelError(
            f"not a TFLite model: expected {_IDENTIFIER!r} at byte 4, found {data[4:8]!r}"
        )
    try:
        return _read_model(data, signature, shapes or {})
    except (struct.error, IndexError, OverflowError, TypeError, ValueError) as error:
        # flatbuffers has no verifier for Python: these are how it meets a bad offset.
        raise schema.damaged(f"it refers to data outside its {len(data):,} bytes") from error


def _read_model(file: bytes, signature: str, shapes: Mapping[str, tuple[int, ...]]) -> Graph:
    model = tflite.Model.GetRootAs(file)
    if model.Version() != _SCHEMA_VERSION:
        raise ModelError(
            f"the TFLite file has schema version {model.Version()}; expected {_SCHEMA_VERSION}"
        )
    if not model.SubgraphsLength():
        raise schema.damaged("it has no subgraph")
    metadata = map(model.Metadata, range(model.MetadataLength()))
    if any(each.Name() == _COMPRESSION_METADATA for each in metadata):
        raise ModelError(
            "TFLite Micro's compression tool has packed this model's weights; "
            "give the one from before"
        )

    callees = Callees(lambda index: read_subgraph(model, index, file))
    graph, dynamic_shapes = read_entry(model, signature, file)
    settle_entry(graph, dynamic_shapes, shapes, callees)
    link(graph, callees.read)
    note_relabelling(graph)
    return graph
