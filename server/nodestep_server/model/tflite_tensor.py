"""What the TFLite importer knows of a tensor beyond its value in the file."""

from __future__ import annotations

from dataclasses import dataclass

from nodestep_server.model.graph import Array, Tensor


@dataclass(eq=False)
class TfliteTensor(Tensor):
    folded: Array | None = None
    """The value that its node will give, if that follows from shapes and constants alone."""
    block_scales: Array | None = None
    """For a weight with blockwise quantization: a scale for each block along its last axis."""


def value_at_load(tensor: Tensor) -> Array | None:
    if tensor.is_constant:
        return tensor.data
    return tensor.folded if isinstance(tensor, TfliteTensor) else None
