"""Widens the compressed weights of a float TFLite model to float32, which our kernels take."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from nodestep_server.model.graph import Array, Graph, Node, Tensor, TfliteTensor

# The inputs that may be int8 weights although the operator computes in floats.
_HYBRID_INPUTS = {
    "BATCH_MATMUL": (0, 1),
    "CONV_2D": (1,),
    "DEPTHWISE_CONV_2D": (1,),
    "EMBEDDING_LOOKUP": (1,),
    "FULLY_CONNECTED": (1,),
    "SVDF": (1, 2),
    "TRANSPOSE_CONV": (1,),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": (*range(1, 12), 16),
}


def widen_weights(graph: Graph) -> None:
    nodes = [node for node in graph.all_nodes if _gives_floats(node)]
    if folded := sum(_fold_dequantize(node) for node in nodes if node.op == "DEQUANTIZE"):
        graph.notes.append(
            f"{folded} weight tensor(s) are widened to float32 at load, so their DEQUANTIZE nodes "
            "do nothing"
        )
    uses = {
        (node, index): tensor
        for node in nodes
        for index in _HYBRID_INPUTS.get(node.op, ())
        if (tensor := node.input(index)) and tensor.dtype == np.int8 and _is_widenable(tensor)
    }
    if uses:
        _widen_hybrid(graph, uses)
    _widen_blockwise(graph)


def _gives_floats(node: Node) -> bool:
    if node.problem or node.unknown_operand:
        return False
    return [output.dtype for output in node.outputs] == [np.float32]


def _is_widenable(tensor: Tensor) -> bool:
    return tensor.is_constant and (tensor.dtype == np.float16 or tensor.quantization is not None)


@np.errstate(all="ignore")
def _real_values(tensor: Tensor) -> Array:
    values, quantization = np.asarray(tensor.data, np.float32), tensor.quantization
    if quantization is None or tensor.dtype.kind == "f":
        return values
    shape = [-1 if axis == quantization.axis else 1 for axis in range(values.ndim)]
    zero_points = quantization.zero_points.astype(np.float32).reshape(shape)
    return np.asarray((values - zero_points) * quantization.scales.reshape(shape))


def _fold_dequantize(node: Node) -> bool:
    """Folds what the kernel cannot do: float16, and a scale for each channel."""
    source, (output,) = node.input(0), node.outputs
    if source is None or not _is_widenable(source) or source.shape != output.shape:
        return False
    if source.dtype != np.float16 and not (source.quantization and source.quantization.per_channel):
        return False
    output.data = _real_values(source)
    return True


def _widen_hybrid(graph: Graph, uses: dict[tuple[Node, int], Tensor]) -> None:
    needed_as_stored = set(graph.outputs) | {
        tensor
        for node in graph.all_nodes
        for index, tensor in enumerate(node.inputs)
        if (node, index) not in uses
    }
    widened = {}
    for tensor in dict.fromkeys(uses.values()):
        values = _real_values(tensor)
        wide = widened[tensor] = replace(tensor) if tensor in needed_as_stored else tensor
        wide.known_dtype, wide.data, wide.quantization = values.dtype, values, None
        if wide is not tensor:
            graph.tensors.append(wide)
    for (node, index), tensor in uses.items():
        node.inputs[index], node.was_hybrid = widened[tensor], True
    graph.notes.append(
        f"{len(widened)} int8 weight tensor(s) of float operators are widened to float32 at load; "
        "LiteRT quantizes the activations instead, so its results differ"
    )


def _widen_blockwise(graph: Graph) -> None:
    widened = set(filter(_widen_blocks, graph.tensors))
    if widened:
        graph.notes.append(
            f"{len(widened)} blockwise weight tensor(s) are widened to float32 at load; "
            "LiteRT may quantize the activations instead, so its results can differ"
        )
    for node in graph.all_nodes:
        if node.op == "DEQUANTIZE" and (source := node.input(0)) and source in widened:
            for output in node.outputs:
                if str(source) == str(output):
                    output.data = source.data


@np.errstate(all="ignore")
def _widen_blocks(tensor: Tensor) -> bool:
    if not isinstance(tensor, TfliteTensor) or (scales := tensor.block_scales) is None:
        return False
    blocks = np.asarray(tensor.data, np.float32).reshape(*scales.shape, -1)
    tensor.data = (blocks * scales[..., None].astype(np.float32)).reshape(tensor.shape)
    tensor.known_dtype, tensor.block_scales = np.dtype(np.float32), None
    return True
