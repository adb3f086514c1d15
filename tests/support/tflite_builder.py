"""Writes small .tflite files.

    model = ModelBuilder()
    x = model.input("x", (1, 4), np.int8, scale=0.5, zero_point=-3)
    b = model.constant("b", np.int8([1, 2, 3, 4]), scale=0.25)
    y = model.tensor("y", (1, 4), np.int8, scale=1.0)
    model.node("ADD", [x, b], [y], fused_activation_function="RELU")
    data = model.build([y])

Tensors are plain indices and nothing is validated, so that tests can write wrong models too.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import flatbuffers
import numpy as np
import tflite

from nodestep_server.sweep.tflite_file import add_fields, aligned_bytes, table, tables, vector

# The options tables that are not named after their operator.
_OPTIONS_TABLES = {
    "AVERAGE_POOL_2D": "Pool2DOptions",
    "MAX_POOL_2D": "Pool2DOptions",
    "L2_POOL_2D": "Pool2DOptions",
    "L2_NORMALIZATION": "L2NormOptions",
    "MEAN": "ReducerOptions",
    "SUM": "ReducerOptions",
    "REDUCE_MAX": "ReducerOptions",
    "REDUCE_MIN": "ReducerOptions",
    "REDUCE_ALL": "ReducerOptions",
    "REDUCE_ANY": "ReducerOptions",
    "REDUCE_PROD": "ReducerOptions",
}
_OPTION_ENUMS = {
    "padding": tflite.Padding,
    "fused_activation_function": tflite.ActivationFunctionType,
    "weights_format": tflite.FullyConnectedOptionsWeightsFormat,
    "quantized_bias_type": tflite.TensorType,
    "output_type": tflite.TensorType,
    "out_type": tflite.TensorType,
    "mode": tflite.MirrorPadMode,
}
_EXTERNAL_BUFFER_SLOT = 10
_NEWER_TYPES = {"INT2": 19, "UINT4": 20}


@dataclass
class TensorSpec:
    name: str
    shape: Sequence[int]
    dtype: Any = np.float32
    """A numpy type, or the name of a TensorType such as "INT4"."""
    scale: Any = None
    """One scale, or one per index of `axis`."""
    zero_point: Any = 0
    axis: int = 0
    data: bytes | None = None
    is_variable: bool = False
    shape_signature: Sequence[int] | None = None
    sparse: bool = False
    quantization_details: int = 0
    """A QuantizationDetails code: 1 is custom and 2 is blockwise."""
    external_buffer: int = 0


@dataclass
class NodeSpec:
    op: str
    inputs: Sequence[int | None]
    outputs: Sequence[int]
    options: dict[str, Any]
    options_table: str | None
    custom_options: bytes | None
    intermediates: Sequence[int] = ()


class ModelBuilder:
    def __init__(self) -> None:
        self.tensors: list[TensorSpec] = []
        self.nodes: list[NodeSpec] = []
        self.inputs: list[int] = []
        self.subgraphs: list[tuple[ModelBuilder, Sequence[int]]] = []
        self.signatures: list[tuple[str, int, dict[str, int], dict[str, int]]] = []
        """Each has a key, a subgraph, and the names of its inputs and outputs."""

    def subgraph(self, builder: ModelBuilder, outputs: Sequence[int]) -> int:
        self.subgraphs.append((builder, outputs))
        return len(self.subgraphs)

    def tensor(self, name: str, shape: Sequence[int], dtype: Any = np.float32, **more: Any) -> int:
        """`more` takes the other fields of TensorSpec, here and in `input` and `constant`."""
        self.tensors.append(TensorSpec(name, shape, dtype, **more))
        return len(self.tensors) - 1

    def input(self, name: str, shape: Sequence[int], dtype: Any = np.float32, **more: Any) -> int:
        self.inputs.append(self.tensor(name, shape, dtype, **more))
        return self.inputs[-1]

    def constant(self, name: str, value: Any, **more: Any) -> int:
        array = np.asarray(value)
        return self.tensor(name, array.shape, array.dtype, data=array.tobytes(), **more)

    def node(
        self,
        op: str,
        inputs: Sequence[int | None],
        outputs: Sequence[int],
        *,
        options_table: str | None = None,
        custom_options: bytes | None = None,
        **options: Any,
    ) -> int:
        """Options go by their schema names. An `op` that is not a builtin is a custom code."""
        self.nodes.append(NodeSpec(op, inputs, outputs, options, options_table, custom_options))
        return len(self.nodes) - 1

    def build(self, outputs: Sequence[int]) -> bytes:
        out = flatbuffers.Builder(1024)
        buffers = [table(out, "Buffer")]
        parts = [(self, outputs), *self.subgraphs]
        ops = list(dict.fromkeys(node.op for builder, _ in parts for node in builder.nodes))
        subgraphs = [_subgraph(out, builder, results, buffers, ops) for builder, results in parts]
        signatures = [_signature(out, *signature) for signature in self.signatures]
        model = table(
            out,
            "Model",
            version=3,
            operator_codes=tables(out, [_operator_code(out, op) for op in ops]),
            subgraphs=tables(out, subgraphs),
            signature_defs=tables(out, signatures) if signatures else None,
            buffers=tables(out, buffers),
        )
        out.Finish(model, file_identifier=b"TFL3")
        return bytes(out.Output())


def _subgraph(
    out: flatbuffers.Builder,
    builder: ModelBuilder,
    outputs: Sequence[int],
    buffers: list[int],
    ops: list[str],
) -> int:
    tensors = []
    for spec in builder.tensors:
        if spec.data:
            buffers.append(table(out, "Buffer", data=aligned_bytes(out, spec.data)))
        tensors.append(_tensor(out, spec, len(buffers) - 1 if spec.data else 0))
    operators = [_operator(out, node, ops.index(node.op)) for node in builder.nodes]
    return table(
        out,
        "SubGraph",
        tensors=tables(out, tensors),
        operators=tables(out, operators),
        inputs=vector(out, builder.inputs),
        outputs=vector(out, outputs),
    )


def _signature(
    out: flatbuffers.Builder,
    key: str,
    subgraph: int,
    inputs: dict[str, int],
    outputs: dict[str, int],
) -> int:
    def named(tensors: dict[str, int]) -> int:
        entries = [
            table(out, "TensorMap", name=out.CreateString(name), tensor_index=index)
            for name, index in tensors.items()
        ]
        return tables(out, entries)

    return table(
        out,
        "SignatureDef",
        signature_key=out.CreateString(key),
        subgraph_index=subgraph,
        inputs=named(inputs),
        outputs=named(outputs),
    )


def _quantization(out: flatbuffers.Builder, spec: TensorSpec) -> int | None:
    if spec.quantization_details:
        details = table(out, "CustomQuantization")
        return table(
            out, "QuantizationParameters", details_type=spec.quantization_details, details=details
        )
    if spec.scale is None:
        return None
    zero_points = spec.zero_point
    if np.ndim(zero_points) == 0:
        zero_points = np.full(np.size(spec.scale), zero_points)
    return table(
        out,
        "QuantizationParameters",
        scale=vector(out, spec.scale, np.float32),
        zero_point=vector(out, zero_points, np.int64),
        quantized_dimension=spec.axis,
    )


def _tensor(out: flatbuffers.Builder, spec: TensorSpec, buffer: int) -> int:
    type_name = spec.dtype if isinstance(spec.dtype, str) else np.dtype(spec.dtype).name
    signature = spec.shape_signature
    fields = {
        "name": out.CreateString(spec.name),
        "shape": vector(out, spec.shape),
        "shape_signature": None if signature is None else vector(out, signature),
        "type": _NEWER_TYPES.get(type_name) or getattr(tflite.TensorType, type_name.upper()),
        "buffer": buffer,
        "quantization": _quantization(out, spec),
        "is_variable": spec.is_variable,
        "sparsity": table(out, "SparsityParameters") if spec.sparse else None,
    }
    # The `tflite` package's schema ends just before the external buffer field.
    out.StartObject(_EXTERNAL_BUFFER_SLOT + 1)
    add_fields(out, "Tensor", fields)
    out.PrependUint32Slot(_EXTERNAL_BUFFER_SLOT, spec.external_buffer, 0)
    return out.EndObject()


def _operator_code(out: flatbuffers.Builder, op: str) -> int:
    custom = tflite.BuiltinOperator.CUSTOM
    code = getattr(tflite.BuiltinOperator, op, custom)
    return table(
        out,
        "OperatorCode",
        builtin_code=code,
        deprecated_builtin_code=min(code, 127),
        custom_code=out.CreateString(op) if code == custom else None,
    )


def _options_table(op: str) -> str:
    if op in _OPTIONS_TABLES:
        return _OPTIONS_TABLES[op]
    wanted = f"{op.replace('_', '')}options".lower()
    return next(name for name in vars(tflite.BuiltinOptions) if name.lower() == wanted)


def _option_value(out: flatbuffers.Builder, name: str, value: Any) -> Any:
    if isinstance(value, str):
        enum = _OPTION_ENUMS.get(name)
        return getattr(enum, value) if enum else out.CreateString(value)
    return vector(out, value) if isinstance(value, list | tuple) else value


def _operator(out: flatbuffers.Builder, node: NodeSpec, opcode_index: int) -> int:
    fields = {}
    if node.options or node.options_table:
        kind = node.options_table or _options_table(node.op)
        values = {name: _option_value(out, name, value) for name, value in node.options.items()}
        fields["builtin_options"] = table(out, kind, **values)
        fields["builtin_options_type"] = getattr(tflite.BuiltinOptions, kind)
    if node.custom_options is not None:
        fields["custom_options"] = out.CreateByteVector(node.custom_options)
    if node.intermediates:
        fields["intermediates"] = vector(out, node.intermediates)
    return table(
        out,
        "Operator",
        opcode_index=opcode_index,
        inputs=vector(out, [-1 if index is None else index for index in node.inputs]),
        outputs=vector(out, node.outputs),
        **fields,
    )
