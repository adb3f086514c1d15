"""Puts the runtime's statuses into words, with the names that only the host knows."""

from __future__ import annotations

from nodestep_proto.errors import Error, ModelError, TargetError, UsageError
from nodestep_server.backends.native.agent import Refused
from nodestep_server.c_runtime import lib
from nodestep_server.compiler import Program


def explain(refusal: Refused, program: Program) -> Error:
    graph, status = program.graph, refusal.status
    node = refusal.node if 0 <= refusal.node < len(graph.nodes) else None
    label = "the graph" if node is None else program.graph.label(node)

    if status == lib.NS_ERR_NODE_FAILED:
        reason = refusal.message or "its kernel gave no reason"
        return TargetError(f"{label} failed: {reason}", node, reason=reason)
    if status == lib.NS_ERR_CLOCK_STUCK:
        return TargetError(f"cannot time {label}: the target's clock does not advance", node)
    if status == lib.NS_ERR_SHARED:
        reader = "it is an output of the graph" if node is None else f"{label} reads it later"
        return UsageError(
            f"this output cannot be replaced: it is the same bytes as "
            f"{graph.tensors[refusal.tensor].name!r}, and {reader}. Replace that tensor instead",
            node,
        )
    if status == lib.NS_ERR_KERNEL_MISSING:
        return ModelError(
            f"the target has no kernel {refusal.message!r}: build its firmware again for this "
            "model or, on local, the runtime with make build"
        )
    if status == lib.NS_ERR_KERNEL_REFUSED and node is not None:
        if refusal.message:
            return ModelError(f"{label} cannot run: {refusal.message}", node)
        kernel = program.tables.kernel_of(node)
        return ModelError(f"{label} has shapes or options that its kernel {kernel} refuses", node)
    if status == lib.NS_ERR_IMAGE_CHECKSUM:
        return TargetError("the image on the target is damaged: its tables fail their checksum")
    if status == lib.NS_ERR_UNSUPPORTED:
        return TargetError("the target's runtime was built without the means to do this")
    return TargetError(f"the runtime refused a command concerning {label}: {refusal}", node)
