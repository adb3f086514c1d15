"""The places in a model file to which TFLite Micro's structures point, as offsets in the file."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import tflite

_INPUTS_SLOT, _OUTPUTS_SLOT = 1, 2
_SHAPE_SLOT = _DATA_SLOT = 0
_SUBGRAPHS_SLOT = 2
_LENGTH_BYTES = 4


class Operator(NamedTuple):
    inputs: int | None
    outputs: int | None


@dataclass(frozen=True)
class Flatbuffer:
    """Of the first subgraph. A vector's offset is that of its length, or None if it is absent."""

    content: bytes
    root: int
    subgraphs: int | None
    operators: list[Operator]
    shapes: list[int | None]
    buffers: list[range]
    """Of the constants of every subgraph."""

    @classmethod
    def read(cls, content: bytes) -> Flatbuffer:
        """The importer has accepted `content`."""
        model = tflite.Model.GetRootAs(content)
        graph = model.Subgraphs(0)
        operators = map(graph.Operators, range(graph.OperatorsLength()))
        buffers = []
        for buffer in map(model.Buffers, range(model.BuffersLength())):
            if (offset := _vector(buffer, _DATA_SLOT)) is not None:
                start = offset + _LENGTH_BYTES
                buffers.append(range(start, start + buffer.DataLength()))
        return cls(
            content,
            model._tab.Pos,
            _vector(model, _SUBGRAPHS_SLOT),
            [Operator(_vector(op, _INPUTS_SLOT), _vector(op, _OUTPUTS_SLOT)) for op in operators],
            [_vector(graph.Tensors(index), _SHAPE_SLOT) for index in range(graph.TensorsLength())],
            buffers,
        )


def _vector(table: Any, slot: int) -> int | None:
    field = table._tab.Offset(4 + 2 * slot)
    return int(table._tab.Vector(field)) - _LENGTH_BYTES if field else None
