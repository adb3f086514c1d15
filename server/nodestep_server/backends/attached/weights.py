"""Holds the model in the target, and in the ELF file, against the model that the user gave."""

from __future__ import annotations

import numpy as np

from nodestep_proto.errors import UsageError
from nodestep_proto.generated import comparison_pb2
from nodestep_proto.tensors import wire_bytes
from nodestep_server.backends.attached.driver import MicroDriver
from nodestep_server.model.graph import Graph, Tensor


def damaged_weights(driver: MicroDriver, graph: Graph) -> list[comparison_pb2.DamagedWeight]:
    file = driver.file
    with driver.using_link():
        if driver.connection.stub.is_process:  # gdbserver reads much faster than it digests.
            content: bytes | None = driver.memory.read(driver.model, len(file.content))
        else:
            content = driver.memory.differing(driver.model, file.content)
    if content is None:
        return []
    differs = np.frombuffer(content, np.uint8) != np.frombuffer(file.content, np.uint8)
    damaged = []
    for tensor in graph.tensors:
        place = _place_in_file(tensor, file.content)
        if differs[place.start : place.stop].any():
            description = f"the weight {tensor.name!r}"
            damaged.append(
                comparison_pb2.DamagedWeight(description=description, nodes=_readers(graph, tensor))
            )
    for place in file.buffers:
        differs[place.start : place.stop] = False
    if differs.any():
        raise UsageError(
            f"the model at {driver.model:#x} on the target has this one's nodes, but differs in "
            f"{int(differs.sum()):,} bytes outside its weights, such as scales or names, from byte "
            f"{int(differs.argmax()):,}. Give the model that the program runs"
        )
    return damaged


def how_models_differ(given: Graph, held: Graph) -> str:
    """Words that can follow "the one in the ELF file"."""
    if len(given.nodes) != len(held.nodes):
        return f"has {len(held.nodes):,} nodes, not {len(given.nodes):,}"
    for index, (ours, theirs) in enumerate(zip(given.nodes, held.nodes, strict=True)):
        if ours.op != theirs.op:
            return f"has {theirs.op} as node {index}, not {ours.op}"
    pairs = list(zip(given.tensors, held.tensors, strict=False))
    for our, their in pairs:
        if str(our) != str(their):
            return f"has {their.name!r} as {their}, not {our}"
    for what, value in (("values in", _values), ("scales or zero points for", _quantization)):
        if names := [repr(our.name) for our, their in pairs if value(our) != value(their)]:
            more = f" and {len(names) - 1:,} more tensors" if len(names) > 1 else ""
            return f"has the same nodes, but other {what} {names[0]}{more}"
    return "has the same nodes and weights, but other options, names or metadata"


def _values(tensor: Tensor) -> bytes | None:
    return None if tensor.data is None else bytes(wire_bytes(tensor.data))


def _quantization(tensor: Tensor) -> object:
    found = tensor.quantization
    return found and (found.scales.tobytes(), found.zero_points.tobytes())


def _place_in_file(tensor: Tensor, content: bytes) -> range:
    """The importer makes each constant a view of the file."""
    if tensor.data is None or not tensor.is_constant:
        return range(0)
    start = tensor.data.ctypes.data - np.frombuffer(content, np.uint8).ctypes.data
    return range(start, start + tensor.data.nbytes) if 0 <= start < len(content) else range(0)


def _readers(graph: Graph, tensor: Tensor) -> list[int]:
    nodes = graph.all_nodes

    def reads(index: int) -> bool:
        nested = (each for run in nodes[index].runs for each in run)
        return tensor in nodes[index].inputs or any(map(reads, nested))

    return [index for index in range(len(graph.nodes)) if reads(index)]
