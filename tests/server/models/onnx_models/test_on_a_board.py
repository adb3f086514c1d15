"""ONNX's kernels as firmware, on an emulated Cortex-M4."""

import onnx
import pytest

import nodestep
from support.onnx_models import check_every_tensor
from support.onnx_networks import bert, one_node_per_kernel
from support.tools import M4


@pytest.mark.needs(M4)
def test_every_kernel_and_an_encoder_match_onnxruntime():
    whole = bert().proto()
    whole.opset_import[0].version = 23  # That of the other nodes.
    for index, model in enumerate(one_node_per_kernel()):
        whole.graph.MergeFrom(onnx.compose.add_prefix_graph(model.proto().graph, f"{index}/"))
    data = whole.SerializeToString()
    with nodestep.open(data, "qemu:mps2-an386") as session:
        check_every_tensor(session, data)
