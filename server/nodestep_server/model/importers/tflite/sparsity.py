"""Expands a sparse weight, as the converter stores a pruned one."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import tflite

from nodestep_server import limits
from nodestep_server.model.graph import Array
from nodestep_server.model.importers.tflite import schema


def positions_of_values(sparsity: Any, shape: tuple[int, ...], label: str) -> Array:
    """Where each stored value belongs in the flattened dense tensor.

    The values are the leaves of a tree that has a level for each axis, then one for each axis
    that is cut into blocks. A level lists every child of its parents, or only those that exist.
    """
    limits.require("model_bytes", 8 * math.prod(shape), "expanding a sparse weight takes {} bytes")
    order = schema.vector(sparsity.TraversalOrderAsNumpy()).tolist()
    blocked = schema.vector(sparsity.BlockMapAsNumpy()).tolist()
    levels = [sparsity.DimMetadata(index) for index in range(sparsity.DimMetadataLength())]
    misfit = schema.damaged(
        f"{label} is sparse, but its index does not fit the shape {list(shape)}"
    )
    if sorted(order) != list(range(len(shape) + len(blocked))) or len(levels) != len(order):
        raise misfit

    sizes = list(shape)
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    for axis in blocked:
        block = levels[order.index(len(sizes))].DenseSize()
        if not 0 <= axis < len(shape) or block < 1 or sizes[axis] % block:
            raise misfit
        sizes.append(block)
        strides.append(strides[axis])
        sizes[axis] //= block
        strides[axis] *= block

    positions = np.zeros(1, np.int64)
    for axis, level in zip(order, levels, strict=True):
        if level.Format() == tflite.DimensionType.DENSE:
            positions = np.add.outer(positions, np.arange(sizes[axis]) * strides[axis]).ravel()
            continue
        counts = np.diff(_index_vector(level.ArraySegmentsType(), level.ArraySegments()))
        indices = _index_vector(level.ArrayIndicesType(), level.ArrayIndices())
        if (
            len(counts) != len(positions)
            or (counts < 0).any()
            or not counts.sum() == len(indices) <= len(positions) * sizes[axis]
            or ((indices < 0) | (indices >= sizes[axis])).any()
        ):
            raise misfit
        positions = positions.repeat(counts) + indices * strides[axis]
    return positions


def _index_vector(kind: int, stored: Any) -> Array:
    name = schema.enum_names(tflite.SparseIndexVector).get(kind)
    if not kind or name is None or stored is None:
        return np.empty(0, np.int64)
    table = getattr(tflite, name)()
    table.Init(stored.Bytes, stored.Pos)
    return schema.vector(table.ValuesAsNumpy()).astype(np.int64)
