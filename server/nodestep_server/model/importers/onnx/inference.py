"""The types and shapes of a node's outputs, by onnx's inference, which also checks the node."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper, shape_inference

from nodestep_server.model.graph import Node, Tensor
from nodestep_server.model.importers.onnx.tensors import NodeError, constant, dtype_of, type_of

# Inference reads the values of shapes, axes and sizes, which are short, and never of weights.
_MAX_SHAPING_VALUES = 4096
_PLAIN_ATTRIBUTES = [
    onnx.AttributeProto.AttributeType.Value(name)
    for name in ("FLOAT", "FLOATS", "INT", "INTS", "STRING", "STRINGS")
]


class OpenShapeError(NodeError):
    """The shape of an output depends on the values of an input that is not a constant."""


@dataclass(frozen=True)
class LoneNode:
    """A node out of its graph, as onnx's inference and its evaluator need it."""

    proto: onnx.NodeProto
    inputs: dict[str, Tensor]
    opset: int


def isolate(node: Node, proto: onnx.NodeProto, output_count: int, opset: int) -> LoneNode:
    """Where onnx mishandles a version of an operator, restates it as an equivalent later one."""
    inputs, declared = list(node.inputs), onnx.defs.get_schema(node.op, opset).attributes
    # onnx lets some undeclared attributes through, and would open a file that a tensor there names.
    attributes = [a for a in proto.attribute if a.name in declared or a.type in _PLAIN_ATTRIBUTES]
    if node.op in ("AveragePool", "MaxPool") and opset < 22:
        opset = 22  # Earlier inference counts a last window that lies wholly in the padding.
    elif node.op == "DequantizeLinear" and opset < 19:
        opset = 19  # The evaluator has no earlier version.
    elif node.op in ("GreaterOrEqual", "LessOrEqual") and opset < 16:
        opset = 16  # Earlier inference gives the output no shape.
    elif node.op == "Squeeze" and opset < 11:
        opset = 11  # Earlier inference skips axes that are not in ascending order.
    elif node.op == "GatherND" and opset < 13:
        opset = 13  # Earlier inference gives a scalar no shape.
    elif node.op == "Slice" and opset < 10:
        opset, attributes = 13, []  # Earlier inference gives up on negative or unsorted values.
        names = [name for name in ("starts", "ends", "axes") if name in node.attrs]
        inputs += [constant(name, np.array(node.attrs[name], np.int64)) for name in names]
    elif node.op in ("GRU", "LSTM", "RNN"):
        if "hidden_size" not in node.attrs and (weights := node.input(2)) and weights.shape:
            attributes.append(helper.make_attribute("hidden_size", weights.shape[-1]))
    elif node.op == "Pad" and (axes := node.input(3)) and axes.data is not None:
        inputs[3] = constant(axes.name, axes.data.astype(np.int64))  # It reads no int32.
    lone = onnx.NodeProto(op_type=node.op, attribute=attributes)
    lone.input.extend(f"input {k}" if each else "" for k, each in enumerate(inputs))
    lone.output.extend(f"output {k}" for k in range(output_count))
    named = {name: each for name, each in zip(lone.input, inputs, strict=True) if each}
    return LoneNode(lone, named, opset)


def infer_outputs(lone: LoneNode, names: list[str]) -> list[Tensor]:
    values = {
        name: numpy_helper.from_array(each.data)
        for name, each in lone.inputs.items()
        if each.data is not None and len(each.shape) <= 1 and each.size <= _MAX_SHAPING_VALUES
    }
    try:
        inferred = shape_inference.infer_node_outputs(
            onnx.defs.get_schema(lone.proto.op_type, lone.opset),
            lone.proto,
            {name: type_of(each) for name, each in lone.inputs.items()},
            values,
            opset_imports=[helper.make_opsetid("", lone.opset)],
        )
    except (
        shape_inference.InferenceError,
        onnx.checker.ValidationError,
        IndexError,
        RuntimeError,
        ValueError,
    ) as error:
        found = ", ".join(map(str, lone.inputs.values()))
        reason = " ".join(str(error).split())
        raise NodeError(f"it is not valid for inputs of {found}: {reason}") from error
    if lone.proto.op_type == "Dropout" and lone.opset < 10:
        inferred["output 1"] = inferred["output 0"]  # Those schemas say nothing of the mask.
    if lone.proto.op_type == "Attention":
        return _attention_outputs(lone, names)
    if lone.proto.op_type == "NonMaxSuppression":
        return [Tensor(names[0], (_most_boxes(lone), 3), np.dtype(np.int64))]
    return [
        _tensor_of(name, inferred.get(key, onnx.TypeProto()).tensor_type, lone)
        for name, key in zip(names, lone.proto.output, strict=True)
    ]


def _most_boxes(lone: LoneNode) -> int:
    scores, bound = lone.inputs["input 1"], lone.inputs.get("input 2")
    if bound and bound.data is None:
        raise OpenShapeError("its max_output_boxes_per_class sizes its output, so must be constant")
    if len(scores.shape) != 3 or (bound and bound.size != 1):
        raise NodeError("expected scores with 3 dimensions, and one bound")
    batches, classes, boxes = scores.shape
    most = int(bound.data.item()) if bound and bound.data is not None else 0
    return batches * classes * min(max(most, 0), boxes)


def _attention_outputs(lone: LoneNode, names: list[str]) -> list[Tensor]:
    """Inference gives the keys and values a shape only if there are past ones."""
    q, k, v = (lone.inputs[f"input {index}"] for index in range(3))
    given = {each.name: each.i for each in lone.proto.attribute}
    heads, key_heads = given.get("q_num_heads", 0), given.get("kv_num_heads", 0)
    past, ranks = lone.inputs.get("input 4"), {len(each.shape) for each in (q, k, v)}
    is_split = ranks == {4}
    if not (is_split or (ranks == {3} and min(heads, key_heads) > 0)):
        raise NodeError(
            f"expected 4 dimensions, or 3 and the numbers of heads, found {q}, {k}, {v}"
        )
    if past and len(past.shape) != 4:
        raise NodeError(f"expected past keys with 4 dimensions, found {past}")
    if is_split:
        heads, key_heads = q.shape[1], k.shape[1]
    depth, value_depth = (each.shape[-1] // (1 if is_split else key_heads) for each in (k, v))
    batches, keys = q.shape[0], k.shape[-2] + (past.shape[2] if past else 0)
    shapes = [
        (*q.shape[:-1], value_depth if is_split else heads * value_depth),
        (batches, key_heads, keys, depth),
        (batches, key_heads, keys, value_depth),
        (batches, heads, q.shape[-2], keys),
    ]
    return list(map(Tensor, names, shapes, (q.dtype, q.dtype, v.dtype, q.dtype)))


def _tensor_of(name: str, inferred: onnx.TypeProto.Tensor, lone: LoneNode) -> Tensor:
    dims = inferred.shape.dim
    if not inferred.HasField("shape") or not all(dim.HasField("dim_value") for dim in dims):
        raise OpenShapeError(
            "the shape of its output depends on values that are known only in a run"
        )
    shape = tuple(dim.dim_value for dim in dims)
    if lone.proto.op_type == "ConvTranspose":
        shape = _conv_transpose_shape(lone, shape)
    elif lone.proto.op_type in ("Resize", "Upsample"):
        shape = _scaled_shape(lone, shape)
    if not all(0 <= size < 2**31 for size in shape):
        raise NodeError(f"its inputs give an output the impossible shape {list(shape)}")
    return Tensor(name, shape, dtype_of(inferred.elem_type, name))


def _conv_transpose_shape(lone: LoneNode, inferred: tuple[int, ...]) -> tuple[int, ...]:
    """SAME means the input's size times the stride. Inference wrongly adds output_padding."""
    given = {each.name: each for each in lone.proto.attribute}
    is_same = "auto_pad" in given and given["auto_pad"].s.startswith(b"SAME")
    if not is_same or "output_shape" in given:
        return inferred
    sizes = lone.inputs["input 0"].shape[2:]
    strides = given["strides"].ints if "strides" in given else [1] * len(sizes)
    # The lowering refuses a wrong number of strides.
    return (*inferred[:2], *(size * stride for size, stride in zip(sizes, strides, strict=False)))


def _scaled_shape(lone: LoneNode, inferred: tuple[int, ...]) -> tuple[int, ...]:
    """ONNX Runtime multiplies in float32, so that 0.7 of 10 is 7. Inference makes it 6."""
    given = {each.name: each for each in lone.proto.attribute}
    has_roi = lone.proto.op_type == "Resize" and lone.opset >= 11
    tensor = lone.inputs.get("input 2" if has_roi else "input 1")
    scales = list(given["scales"].floats) if lone.opset < 9 and "scales" in given else []
    if tensor and tensor.data is not None:
        scales = tensor.data.ravel().tolist()
    sizes, shape = lone.inputs["input 0"].shape, list(inferred)
    axes = given["axes"].ints if "axes" in given else range(len(sizes))
    # The lowering refuses scales that are too few or not finite.
    for axis, scale in zip(axes, scales, strict=False):
        if 0 < scale * sizes[axis] < 2**31 and scale != 1:
            shape[axis] = int(np.float32(sizes[axis]) * np.float32(scale))
    return tuple(shape)
