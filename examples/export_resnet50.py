"""Writes microsoft/resnet-50, with its ImageNet weights, as an ONNX model. It needs no PyTorch.

    pip install onnx huggingface_hub safetensors
    python examples/export_resnet50.py resnet50.onnx
    nodestep run resnet50.onnx

The input `pixel_values` is RGB, [batch, 3, 224, 224]: each channel is scaled to 0..1, has the mean
(0.485, 0.456, 0.406) taken off and is divided by (0.229, 0.224, 0.225).
"""

import argparse
import json
from pathlib import Path

import onnx
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper
from safetensors.numpy import load_file

REPOSITORY = "microsoft/resnet-50"


class Builder:
    """Names nodes, tensors and weights after the modules of the checkpoint."""

    def __init__(self, checkpoint):
        self.checkpoint = checkpoint
        self.nodes = []
        self.weights = []

    def node(self, op, name, inputs, parameters=(), **attributes):
        names = [f"{name}.{parameter}" for parameter in parameters]
        self.weights += [numpy_helper.from_array(self.checkpoint[each], each) for each in names]
        self.nodes.append(helper.make_node(op, [*inputs, *names], [name], name, **attributes))
        return name

    def convolution(self, name, x, stride=1, relu=True):
        size = self.checkpoint[f"{name}.convolution.weight"].shape[-1]
        window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [size // 2] * 4}
        x = self.node("Conv", f"{name}.convolution", [x], ["weight"], **window)
        statistics = ["weight", "bias", "running_mean", "running_var"]
        x = self.node("BatchNormalization", f"{name}.normalization", [x], statistics)
        return self.node("Relu", f"{name}.activation", [x]) if relu else x

    def bottleneck(self, name, x, stride):
        y = self.convolution(f"{name}.layer.0", x)
        y = self.convolution(f"{name}.layer.1", y, stride)
        y = self.convolution(f"{name}.layer.2", y, relu=False)
        if f"{name}.shortcut.convolution.weight" in self.checkpoint:
            x = self.convolution(f"{name}.shortcut", x, stride, relu=False)
        return self.node("Relu", f"{name}.activation", [self.node("Add", f"{name}.sum", [y, x])])


def resnet50():
    config = json.loads(Path(hf_hub_download(REPOSITORY, "config.json")).read_text("utf-8"))
    build = Builder(load_file(hf_hub_download(REPOSITORY, "model.safetensors")))
    x = build.convolution("resnet.embedder.embedder", "pixel_values", stride=2)
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
    x = build.node("MaxPool", "resnet.embedder.pooler", [x], **window)
    for stage, depth in enumerate(config["depths"]):
        for layer in range(depth):
            stride = 2 if stage > 0 and layer == 0 else 1
            x = build.bottleneck(f"resnet.encoder.stages.{stage}.layers.{layer}", x, stride)
    x = build.node("GlobalAveragePool", "resnet.pooler", [x])
    x = build.node("Flatten", "classifier.0", [x])
    build.node("Gemm", "classifier.1", [x], ["weight", "bias"], transB=1)
    build.nodes[-1].output[0] = "logits"

    def floats(name, *shape):
        return [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", *shape])]

    inputs, outputs = floats("pixel_values", 3, 224, 224), floats("logits", len(config["id2label"]))
    graph = helper.make_graph(build.nodes, "resnet50", inputs, outputs, build.weights)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("output", type=Path, help="the .onnx file to write")
    path = parser.parse_args().output
    model = resnet50()
    onnx.checker.check_model(model)
    onnx.save(model, path)
    print(f"wrote {path}: {len(model.graph.node)} nodes, {path.stat().st_size:,} bytes")
