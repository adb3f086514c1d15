"""Widens weights with blockwise quantization to float32, which our kernels take."""

from __future__ import annotations

import numpy as np

from nodestep_server.model.graph import Graph, Tensor
from nodestep_server.model.tflite_tensor import TfliteTensor


def widen_blockwise_weights(graph: Graph) -> None:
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
