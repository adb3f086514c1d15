"""Matches the nodes of ONNX Runtime's optimized graph with those of the model."""

from __future__ import annotations

import re
from collections import defaultdict

import onnx

from nodestep_server.backends.engines.drivers.base import Kernel

_MARK = re.compile(r"<node (\d+)>")
_NCHWC_SUFFIX = "_nchwc"
_NCHWC_SUM_INPUT = 3
_ABSORBED_BY_QUANTIZED = ("Relu", "Clip", "QuantizeLinear")


def mark_nodes(graph: onnx.GraphProto) -> None:
    """Gives each node a name that can be found again after the optimizer has added to it."""
    for position, node in enumerate(graph.node):
        node.name = f"<node {position}>"


def match_kernels(marked: onnx.GraphProto, optimized: onnx.GraphProto) -> list[Kernel]:
    """A kernel that cannot be matched is left out, so its nodes count with those that follow."""
    nodes = marked.node
    producers = {name: position for position, node in enumerate(nodes) for name in node.output}
    consumers = defaultdict(list)
    for position, node in enumerate(nodes):
        for name in node.input:
            consumers[name].append(position)

    def origin(kernel: onnx.NodeProto) -> int | None:
        if kernel.output[0] in producers:
            return producers[kernel.output[0]]
        # A kernel with another layout has new tensors. It is named after the one that it replaces.
        if kernel.name.removesuffix(_NCHWC_SUFFIX) in producers:
            return producers[kernel.name.removesuffix(_NCHWC_SUFFIX)]
        mark = _MARK.match(kernel.name)
        return int(mark[1]) if mark else None

    survivors = {int(mark[1]) for each in optimized.node if (mark := _MARK.match(each.name))}
    found: dict[int, Kernel] = {}
    for kernel in optimized.node:
        if (last := origin(kernel)) is None:
            continue
        absorbed = [] if kernel.output[0] in producers else _absorbed_operators(kernel)
        while len(following := consumers[nodes[last].output[0]]) == 1:
            if following[0] in survivors or nodes[following[0]].op_type not in absorbed:
                break
            last = following[0]
        name = f"{kernel.op_type} (NCHWc)" if _is_nchwc(kernel) else kernel.op_type
        # A change of layout that follows the kernel ends at the same node.
        found.setdefault(last, Kernel(name, [], list(filter(None, nodes[last].output))))
    return list(found.values())


def _is_nchwc(kernel: onnx.NodeProto) -> bool:
    return bool(kernel.domain == "com.microsoft.nchwc")


def _absorbed_operators(kernel: onnx.NodeProto) -> list[str]:
    """Those that the kernel may have taken in from after the node that it is named for."""
    if not _is_nchwc(kernel):
        return list(_ABSORBED_BY_QUANTIZED)
    activations = [each.s.decode() for each in kernel.attribute if each.name == "activation"]
    return [*activations, *(["Add", "Sum"] if len(kernel.input) > _NCHWC_SUM_INPUT else [])]
