"""Writes nodes that do not depend on each other as one TFLite file."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
import tflite

from nodestep_server.model.graph import Node, Tensor
from nodestep_server.model.importers.tflite.options import ENUM_FIELDS, table_of


def write_nodes(nodes: Sequence[Node]) -> bytes:
    """A node has one output, and is named after it."""
    out = flatbuffers.Builder(1024)
    names = {
        tensor: node.name if tensor in node.outputs else f"{index}/{tensor.name}"
        for index, node in enumerate(nodes)
        for tensor in (*node.inputs, *node.outputs)
        if tensor
    }
    ids: dict[Tensor | None, int] = {None: -1} | {each: at for at, each in enumerate(names)}
    ops = list(dict.fromkeys(node.op for node in nodes))
    outputs = [node.outputs[0] for node in nodes]
    inputs = [each for node in nodes for each in node.inputs if each and each.data is None]
    subgraph = table(
        out,
        "SubGraph",
        tensors=tables(out, [_tensor(out, each, names[each], ids[each] + 1) for each in names]),
        operators=tables(out, [_operator(out, each, ops.index(each.op), ids) for each in nodes]),
        inputs=vector(out, [ids[each] for each in inputs]),
        outputs=vector(out, [ids[each] for each in outputs]),
    )
    codes = [getattr(tflite.BuiltinOperator, op) for op in ops]
    operator_codes = [
        table(out, "OperatorCode", builtin_code=code, deprecated_builtin_code=min(code, 127))
        for code in codes
    ]
    contents = [None, *(each.data for each in names)]
    buffers = [
        table(out, "Buffer", data=None if data is None else aligned_bytes(out, data.tobytes()))
        for data in contents
    ]
    model = table(
        out,
        "Model",
        version=3,
        operator_codes=tables(out, operator_codes),
        subgraphs=tables(out, [subgraph]),
        buffers=tables(out, buffers),
    )
    out.Finish(model, file_identifier=b"TFL3")
    return bytes(out.Output())


def _tensor(out: flatbuffers.Builder, tensor: Tensor, name: str, buffer: int) -> int:
    quantization = tensor.quantization and table(
        out,
        "QuantizationParameters",
        scale=vector(out, tensor.quantization.scales, np.float32),
        zero_point=vector(out, tensor.quantization.zero_points, np.int64),
        quantized_dimension=tensor.quantization.axis,
    )
    return table(
        out,
        "Tensor",
        name=out.CreateString(name),
        shape=vector(out, tensor.shape),
        type=getattr(tflite.TensorType, tensor.dtype.name.upper()),
        buffer=buffer,
        quantization=quantization,
    )


def _operator(
    out: flatbuffers.Builder, node: Node, code: int, ids: dict[Tensor | None, int]
) -> int:
    fields = {}
    if name := table_of(node.op):
        options = {
            key: getattr(ENUM_FIELDS[key], value) if key in ENUM_FIELDS else value
            for key, value in node.attrs.items()
        }
        fields["builtin_options"] = table(out, name, **options)
        fields["builtin_options_type"] = getattr(tflite.BuiltinOptions, name)
    return table(
        out,
        "Operator",
        opcode_index=code,
        inputs=vector(out, [ids[each] for each in node.inputs]),
        outputs=vector(out, [ids[each] for each in node.outputs]),
        **fields,
    )


def table(out: flatbuffers.Builder, kind: str, /, **fields: Any) -> int:
    getattr(tflite, f"{kind}Start")(out)
    add_fields(out, kind, fields)
    return int(out.EndObject())


def add_fields(out: flatbuffers.Builder, kind: str, fields: dict[str, Any]) -> None:
    for name, value in fields.items():
        if value is not None:
            getattr(tflite, f"{kind}Add{name.title().replace('_', '')}")(out, value)


def vector(out: flatbuffers.Builder, values: Any, dtype: Any = np.int32) -> int:
    return int(out.CreateNumpyVector(np.asarray(values, dtype).reshape(-1)))


def tables(out: flatbuffers.Builder, offsets: Sequence[int]) -> int:
    out.StartVector(4, len(offsets), 4)
    for offset in reversed(offsets):
        out.PrependUOffsetTRelative(offset)
    return int(out.EndVector())


def aligned_bytes(out: flatbuffers.Builder, data: bytes) -> int:
    out.Prep(16, len(data))
    return int(out.CreateByteVector(data))
