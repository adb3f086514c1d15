"""Whole networks against ONNX Runtime. benchmarks/onnx_agreement.py runs the largest ones."""

import runpy
from pathlib import Path

import onnx
import pytest
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError
from onnxruntime import quantization

from support.onnx_models import (
    LIGHT_NETWORKS,
    TOLERANCE,
    check_every_tensor,
    check_light_network,
    error_of,
    onnxruntime_tensors,
    random_inputs,
    sentence,
)
from support.onnx_networks import NETWORKS, mobile_blocks
from support.servers import ROOT

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("kernels", ["reference", "tuned"])
@pytest.mark.parametrize("network", NETWORKS)
def test_each_family_of_networks(open_model, network, kernels):
    data = network().build()
    check_every_tensor(open_model(data, kernels=kernels), data)


@pytest.mark.parametrize("name", ["squeezenet", "shufflenet", "inception_v1"])
def test_light_networks_give_their_recorded_output(open_model, name):
    session = open_model(LIGHT_NETWORKS / f"light_{name}.onnx")
    check_light_network(session, name)


def downloaded(repository, name):
    try:
        return Path(hf_hub_download(repository, name))
    except LocalEntryNotFoundError:
        pytest.skip(f"needs {repository} from Hugging Face")


def test_resnet50_with_its_real_weights(open_model):
    downloaded("microsoft/resnet-50", "model.safetensors")
    export = runpy.run_path(str(ROOT / "examples" / "export_resnet50.py"))
    data = export["resnet50"]().SerializeToString()
    count, _ = check_every_tensor(open_model(data), data)
    assert count == 175


def test_minilm_with_a_padded_sentence(open_model):
    path = downloaded("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    inputs = sentence()
    session = open_model(path, shapes={"input_ids": inputs["input_ids"].shape})
    count, _ = check_every_tensor(session, path.read_bytes(), inputs)
    assert count == len(session.nodes)


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, inputs):
        self._batches = iter([inputs])

    def get_next(self):
        return next(self._batches, None)


@pytest.mark.parametrize("activations", ["QInt8", "QUInt8"])
def test_a_graph_from_onnxruntimes_quantizer(open_model, tmp_path, activations):
    original, path = mobile_blocks().proto(), tmp_path / "qdq.onnx"
    original.graph.output[0].CopyFrom(
        onnx.helper.make_tensor_value_info(original.graph.output[0].name, 1, ["N", 10])
    )
    inputs = random_inputs(open_model(original.SerializeToString()))
    onnx.save(original, tmp_path / "float.onnx")
    quantization.quantize_static(
        tmp_path / "float.onnx",
        path,
        Calibration(inputs),
        per_channel=True,
        activation_type=quantization.QuantType[activations],
    )
    session, expected = open_model(path), onnxruntime_tensors(path.read_bytes(), inputs)
    for name, value in inputs.items():
        session.set_input(name, value)
    quantizers = [node for node in session.nodes if node.op == "QuantizeLinear"]
    assert len(quantizers) > 20
    for node in session.nodes:
        (info,) = node.outputs
        found, wanted = session.debug_get_output(node.index, 0), expected[info.name]
        assert error_of(found, wanted) <= TOLERANCE, node
        if node in quantizers:
            assert info.quantization
        elif node.kernel:
            # Otherwise a float's last bit could tip a later rounding.
            session.set_node_output(node.index, 0, wanted)
