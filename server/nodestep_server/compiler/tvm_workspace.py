"""How much working memory an operator gets. docs/reference/tvm.md states these rules."""

from __future__ import annotations

from nodestep_proto.model_files.tvm.export import Export
from nodestep_server.model.graph import Node

_ESTIMATE_FLOOR = 1 << 20
_ESTIMATE_CEILING = 1 << 30
# Padding, im2col and Winograd buffers grow with the activations; a repacked weight is one copy.
_PER_ACTIVATION_BYTE = 16
_PER_WEIGHT_BYTE = 4


def takes_workspace(export: Export) -> bool:
    service = "TVMBackendAllocWorkspace"
    return any(service.encode() in source for source in export.sources) or any(
        not binary.symbols.isdisjoint((service, f"__{service}")) for binary in export.binaries
    )


def stated_workspace(export: Export, node: Node, alignment: int) -> int | None:
    stated = export.workspaces.get(node.op)
    if stated and export.binaries:
        # TVM adds up buffers aligned to 16 bytes. Those under 1,024 bytes are on the C stack.
        return stated + stated // 1024 * alignment
    return stated


def estimated_workspace(node: Node, threads: int) -> int:
    operands = [*filter(None, node.inputs), *node.outputs]
    estimate = _ESTIMATE_FLOOR + sum(
        each.nbytes * (_PER_WEIGHT_BYTE if each.is_constant else _PER_ACTIVATION_BYTE)
        for each in operands
    )
    return min(estimate, _ESTIMATE_CEILING // threads)
