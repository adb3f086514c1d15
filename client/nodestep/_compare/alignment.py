"""Refuses a log whose lines are numbered otherwise than the model's nodes."""

from __future__ import annotations

import numpy as np

from nodestep._compare.sides import Side
from nodestep._model import Array, Node
from nodestep._recordings.recording import Digest, Recording, digest
from nodestep_proto.errors import UsageError

_MUCH_NEARER = 0.01


def require_alignment(recording: Recording, other: Side) -> None:
    """A tap that misses some nodes counts too few, so its log ends early, with later outputs."""
    nodes, first = other.model.nodes, recording.passes[0]
    last = next((node for node in reversed(nodes) if node.outputs), None)
    if last is None or any(last.outputs[0].index in each.tensors for each in recording.passes):
        return
    other.begin(first.inputs)
    traced = [outputs[0] if outputs else None for outputs in other.trace()]
    for node, own in zip(nodes, traced, strict=True):
        held = first.tensors.get(node.outputs[0].index) if node.outputs else None
        if held is None or own is None or _is_output(held, own, own):
            continue
        for later, value in zip(nodes[node.index + 1 :], traced[node.index + 1 :], strict=True):
            if value is not None and _is_output(held, value, own):
                raise _misnumbered(recording, other, node, later)


def _is_output(held: Array | Digest, value: Array, own: Array) -> bool:
    """Whether the log holds `value`, or something much nearer to it than to the node's own."""
    if value is not own and (value.nbytes != own.nbytes or len(np.unique(value)) < 2):
        return False
    if isinstance(held, Digest) or held.dtype != value.dtype:
        return digest(value) == (held.crc32 if isinstance(held, Digest) else digest(held))
    with np.errstate(all="ignore"):
        to_value, to_own = (
            np.abs(held.ravel() - each.ravel().astype(np.float64)).sum() for each in (value, own)
        )
    return bool(to_value <= _MUCH_NEARER * to_own)


def _misnumbered(recording: Recording, other: Side, node: Node, later: Node) -> UsageError:
    skipped = other.model.nodes[node.index : later.index]
    operators = ", ".join(dict.fromkeys(each.op for each in skipped))
    return UsageError(
        f"{recording.name} does not line up with {other.model.name}: what it calls node "
        f"{node.index} is the output of node {later.index} ({later.op}), and it ends early. "
        f"Most likely {operators} is not tapped, so that the firmware counts too few nodes. Tap "
        "every operator of the model"
    )
