"""A small float network, and what ONNX Runtime's quantizer makes of it."""

import numpy as np
import onnx
import onnxruntime
from onnxruntime.quantization import CalibrationDataReader, quantize_static

from support.onnx_models import OnnxBuilder


def images(count, seed):
    return np.random.default_rng(seed).uniform(0, 1, (count, 3, 8, 8)).astype(np.float32)


def write_network(path, seed=0, spread=1.0, outlier=1.0):
    """`spread` scales the last layer's rows apart, and `outlier` one channel of an activation."""
    net = OnnxBuilder(opset=21, seed=seed)
    kernels = [net.random(8, 3, 3, 3, scale=0.3)]
    kernels += [net.random(8, 8, 3, 3, scale=0.17) for _ in range(3)]
    biases = [net.random(8, scale=0.1) for _ in kernels]
    # The next layer undoes it, so the network computes the same.
    kernels[1][0] = np.abs(kernels[1][0]) * outlier / 4
    biases[1][0] *= outlier
    kernels[2][:, 0] /= outlier
    # A channel that a normalization has blown up, and that the ReLU then shuts.
    kernels[3][0] = -np.abs(kernels[3][0]) * spread
    x = net.input([1, 3, 8, 8], name="image")
    for index, (kernel, bias) in enumerate(zip(kernels, biases, strict=True)):
        x = net.node("Relu", net.node("Conv", x, kernel, bias, pads=[1, 1, 1, 1]))
        if index == 0:
            x = net.node("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    net.node("Gemm", net.node("Flatten", x), net.random(10, 128, scale=0.1), transB=1)
    model = net.proto()
    scores = onnx.helper.make_tensor_value_info(model.graph.output[0].name, 1, [1, 10])
    model.graph.output[0].CopyFrom(scores)
    onnx.save(model, path)
    return path


class _Calibration(CalibrationDataReader):
    def __init__(self):
        self._samples = iter(images(64, seed=1))

    def get_next(self):
        return next(({"image": each[None]} for each in self._samples), None)


def quantize(real, path, **options):
    quantize_static(real, path, _Calibration(), **options)
    return path


def onnxruntime_outputs(path, samples):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(str(path), options)
    return np.concatenate([session.run(None, {"image": each[None]})[0] for each in samples])


def sqnr_db(quantized, real, samples):
    found, true = (onnxruntime_outputs(path, samples) for path in (quantized, real))
    return 10 * np.log10(np.square(true).sum() / np.square(found - true).sum())
