"""The nodes that an engine runs as one, by its own account."""

from __future__ import annotations

from nodestep_server.backends.engines.drivers.base import Key
from nodestep_server.backends.engines.instances import Host, Instance
from nodestep_server.model.graph import Tensor


def fused_groups(host: Host, shipped: Instance) -> list[tuple[str, list[int]]]:
    """Each kernel that stands for several nodes, with those nodes."""
    tensors: dict[Key, Tensor] = {each.name: each for each in host.graph.tensors}
    tensors |= enumerate(host.graph.tensors)
    kernels = shipped.kernels()
    ends = {tensors[key] for kernel in kernels for key in kernel.outputs if key in tensors}
    groups = []
    for kernel in kernels:
        inputs, outputs = (
            [tensors[key] for key in keys if key in tensors]
            for keys in (kernel.inputs, kernel.outputs)
        )
        nodes = host.cutter.leading_to(outputs, ends.difference(outputs).union(inputs))
        if len(nodes) > 1:
            groups.append((kernel.name, nodes))
    return sorted(groups, key=lambda group: group[1])
