"""Trains the digit classifier in numpy, quantizes it to int8, and writes the files beside this one.

Needs scikit-learn, for its copy of the data. README.md credits the data.
"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from sklearn.datasets import load_digits

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1] / "tests"))

from support.tflite_builder import ModelBuilder  # noqa: E402

Array = NDArray[Any]
Arrays = dict[str, Array]

SEED = 0
HELD_OUT = 360
CHANNELS = 16
EPOCHS = 60
BATCH = 32
LEARNING_RATE = 0.01
INPUT_SCALE, INPUT_ZERO_POINT = 1 / 255, -128
SINGLE_SAMPLES = {"zero": 0, "three": 3, "seven": 7}


def patches(x: Array) -> Array:
    """The zero-padded 3x3 neighbourhood of each pixel, as [batch, y, x, channel, 3, 3]."""
    padded = np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    return sliding_window_view(padded, (3, 3), axis=(1, 2))


def depthwise(x: Array, weights: Array) -> Array:
    return np.einsum("nyxcij,ijc->nyxc", patches(x), weights[0])


def blocks(x: Array) -> Array:
    """Puts each 2x2 block of pixels on axes 2 and 4."""
    batch, height, width, channels = x.shape
    return x.reshape(batch, height // 2, 2, width // 2, 2, channels)


def upsample(x: Array) -> Array:
    return x.repeat(2, axis=1).repeat(2, axis=2)


def initial_parameters(rng: np.random.Generator) -> Arrays:
    """Weights are in TFLite's layouts."""
    parameters = {}
    for layer, shape, channels in (
        ("conv", (CHANNELS, 3, 3, 1), CHANNELS),
        ("depthwise", (1, 3, 3, CHANNELS), CHANNELS),
        ("pointwise", (CHANNELS, 1, 1, CHANNELS), CHANNELS),
        ("logits", (10, 4 * CHANNELS), 10),
    ):
        fan_in = np.prod(shape) / channels
        parameters[f"{layer}/weights"] = rng.normal(0, np.sqrt(2 / fan_in), shape)
        parameters[f"{layer}/bias"] = np.zeros(channels)
    return parameters


def forward(p: Arrays, image: Array) -> Arrays:
    """Every activation, by its name in the model."""
    a = {"image": image}
    conv = np.einsum("nyxcij,oijc->nyxo", patches(image), p["conv/weights"], optimize=True)
    a["conv"] = np.maximum(conv + p["conv/bias"], 0)
    a["max_pool"] = blocks(a["conv"]).max(axis=(2, 4))
    filtered = depthwise(a["max_pool"], p["depthwise/weights"])
    a["depthwise"] = np.maximum(filtered + p["depthwise/bias"], 0)
    a["pointwise"] = a["depthwise"] @ p["pointwise/weights"][:, 0, 0].T + p["pointwise/bias"]
    a["residual"] = np.maximum(a["max_pool"] + a["pointwise"], 0)
    a["average_pool"] = blocks(a["residual"]).mean(axis=(2, 4))
    a["flatten"] = a["average_pool"].reshape(len(image), -1)
    a["logits"] = a["flatten"] @ p["logits/weights"].T + p["logits/bias"]
    exponentials = np.exp(a["logits"] - a["logits"].max(axis=1, keepdims=True))
    a["probabilities"] = exponentials / exponentials.sum(axis=1, keepdims=True)
    return a


def gradients(p: Arrays, image: Array, labels: Array) -> Arrays:
    """Of the mean cross-entropy. Each `d_` is the gradient before that layer's ReLU."""
    a = forward(p, image)
    d_logits = (a["probabilities"] - np.eye(10)[labels]) / len(labels)
    d_average = (d_logits @ p["logits/weights"]).reshape(a["average_pool"].shape)
    d_residual = upsample(d_average) / 4 * (a["residual"] > 0)
    d_depthwise = d_residual @ p["pointwise/weights"][:, 0, 0] * (a["depthwise"] > 0)
    d_max = d_residual + depthwise(d_depthwise, p["depthwise/weights"][:, ::-1, ::-1])
    d_conv = upsample(d_max) * (a["conv"] == upsample(a["max_pool"])) * (a["conv"] > 0)
    pixels = (0, 1, 2)
    found = {
        "conv/weights": np.einsum("nyxcij,nyxo->oijc", patches(image), d_conv, optimize=True),
        "conv/bias": d_conv.sum(pixels),
        "depthwise/weights": np.einsum("nyxcij,nyxc->ijc", patches(a["max_pool"]), d_depthwise),
        "depthwise/bias": d_depthwise.sum(pixels),
        "pointwise/weights": np.einsum("nyxc,nyxo->oc", a["depthwise"], d_residual),
        "pointwise/bias": d_residual.sum(pixels),
        "logits/weights": d_logits.T @ a["flatten"],
        "logits/bias": d_logits.sum(0),
    }
    return {name: value.reshape(p[name].shape) for name, value in found.items()}


def train(images: Array, labels: Array, rng: np.random.Generator) -> Arrays:
    """Adam, with a learning rate that falls along a cosine."""
    parameters = initial_parameters(rng)
    mean = {name: np.zeros_like(value) for name, value in parameters.items()}
    square = {name: np.zeros_like(value) for name, value in parameters.items()}
    step = 0
    for epoch in range(EPOCHS):
        rate = LEARNING_RATE * (1 + np.cos(np.pi * epoch / EPOCHS)) / 2
        for batch in np.array_split(rng.permutation(len(images)), len(images) // BATCH):
            step += 1
            for name, gradient in gradients(parameters, images[batch], labels[batch]).items():
                mean[name] += 0.1 * (gradient - mean[name])
                square[name] += 0.001 * (gradient**2 - square[name])
                spread = np.sqrt(square[name] / (1 - 0.999**step)) + 1e-8
                parameters[name] -= rate * mean[name] / (1 - 0.9**step) / spread
    return parameters


class FloatWriter:
    """Writes layers. Their activations on `images` give their shapes."""

    def __init__(self, parameters: Arrays, images: Array) -> None:
        self.model = ModelBuilder()
        self._parameters = parameters
        self._activations = forward(parameters, images)

    def input(self, name: str) -> int:
        return self.model.input(name, (1, 8, 8, 1))

    def output(self, name: str) -> int:
        return self.activation(name)

    def activation(self, name: str, quantized_like: int | None = None) -> int:
        return self.model.tensor(name, (1, *self._activations[name].shape[1:]))

    def constants(self, op: str, name: str, x: int) -> list[int]:
        names = f"{name}/weights", f"{name}/bias"
        return [self.model.constant(each, np.float32(self._parameters[each])) for each in names]

    def weighted(self, op: str, name: str, x: int, **options: Any) -> int:
        constants, y = self.constants(op, name, x), self.activation(name)
        self.model.node(op, [x, *constants], [y], **options)
        return y

    def pool(self, op: str, name: str, x: int) -> int:
        y = self.activation(name, quantized_like=x)
        self.model.node(
            op, [x], [y], padding="VALID", filter_height=2, filter_width=2, stride_h=2, stride_w=2
        )
        return y

    def add_and_relu(self, name: str, a: int, b: int) -> int:
        """The ReLU is a node of its own, for the guide's kernel to replace."""
        total, y = self.model.tensor("sum", self.model.tensors[a].shape), self.activation(name)
        self.model.node("ADD", [a, b], [total])
        self.model.node("RELU", [total], [y])
        return y


class Int8Writer(FloatWriter):
    """Takes each activation's range from `images`."""

    def input(self, name: str) -> int:
        return self.model.input(
            name, (1, 8, 8, 1), np.int8, scale=INPUT_SCALE, zero_point=INPUT_ZERO_POINT
        )

    def output(self, name: str) -> int:
        return self.model.tensor(name, (1, 10), np.int8, scale=1 / 256, zero_point=-128)

    def activation(self, name: str, quantized_like: int | None = None) -> int:
        values = self._activations[name]
        if quantized_like is None:
            low, high = min(values.min(), 0), max(values.max(), 0)
            scale = (high - low) / 255
            zero_point = round(-128 - low / scale)
        else:
            source = self.model.tensors[quantized_like]
            scale, zero_point = source.scale, source.zero_point
        shape = (1, *values.shape[1:])
        return self.model.tensor(name, shape, np.int8, scale=scale, zero_point=zero_point)

    def constants(self, op: str, name: str, x: int) -> list[int]:
        axis = 3 if op == "DEPTHWISE_CONV_2D" else 0
        weights = self._parameters[f"{name}/weights"]
        others = tuple(other for other in range(weights.ndim) if other != axis)
        scales = np.abs(weights).max(axis=others, keepdims=True) / 127
        bias_scales = scales.ravel() * self.model.tensors[x].scale
        stored_weights = np.round(weights / scales).astype(np.int8)
        stored_bias = np.round(self._parameters[f"{name}/bias"] / bias_scales).astype(np.int32)
        w = self.model.constant(f"{name}/weights", stored_weights, scale=scales, axis=axis)
        b = self.model.constant(f"{name}/bias", stored_bias, scale=bias_scales)
        return [w, b]

    def add_and_relu(self, name: str, a: int, b: int) -> int:
        y = self.activation(name)
        self.model.node("ADD", [a, b], [y], fused_activation_function="RELU")
        return y


class MiscalibratedWriter(Int8Writer):
    """As if calibration had met an outlier in one layer."""

    def __init__(self, parameters: Arrays, images: Array) -> None:
        super().__init__(parameters, images)
        self._activations["depthwise"] *= 100


def to_tflite(writer: FloatWriter) -> bytes:
    model = writer.model
    same: dict[str, Any] = {"padding": "SAME", "stride_h": 1, "stride_w": 1}
    relu: dict[str, Any] = {"fused_activation_function": "RELU"}

    x = writer.input("image")
    x = writer.weighted("CONV_2D", "conv", x, **same, **relu)
    skip = writer.pool("MAX_POOL_2D", "max_pool", x)
    x = writer.weighted("DEPTHWISE_CONV_2D", "depthwise", skip, depth_multiplier=1, **same, **relu)
    x = writer.weighted("CONV_2D", "pointwise", x, **same)
    residual = writer.add_and_relu("residual", skip, x)
    x = writer.pool("AVERAGE_POOL_2D", "average_pool", residual)
    flat = writer.activation("flatten", quantized_like=x)
    model.node("RESHAPE", [x], [flat], new_shape=[1, 4 * CHANNELS])
    x = writer.weighted("FULLY_CONNECTED", "logits", flat, fused_activation_function="NONE")
    output = writer.output("probabilities")
    model.node("SOFTMAX", [x], [output], beta=1.0)
    return model.build([output])


def main() -> None:
    digits = load_digits()
    rng = np.random.default_rng(SEED)
    images, labels = digits.images[..., np.newaxis] / 16, digits.target
    held_out, training = np.split(rng.permutation(len(images)), [HELD_OUT])

    parameters = train(images[training], labels[training], rng)
    guesses = forward(parameters, images[held_out])["logits"].argmax(axis=1)
    print(f"before quantization: {np.sum(guesses == labels[held_out])} of {HELD_OUT} held out")

    for name, writer in {
        "digits": Int8Writer(parameters, images[training]),
        "float": FloatWriter(parameters, images[training]),
        "miscalibrated": MiscalibratedWriter(parameters, images[training]),
    }.items():
        (HERE / f"{name}.tflite").write_bytes(to_tflite(writer))
    samples = (np.round(images[held_out] / INPUT_SCALE) + INPUT_ZERO_POINT).astype(np.int8)
    np.savez_compressed(HERE / "samples.npz", image=samples)
    np.save(HERE / "labels.npy", labels[held_out].astype(np.uint8))
    for name, digit in SINGLE_SAMPLES.items():
        np.save(HERE / f"{name}.npy", samples[labels[held_out] == digit][:1])


if __name__ == "__main__":
    main()
