"""A classifier, a detector, a segmenter and a transformer, as TensorFlow's converter writes them.

Run: python benchmarks/keras_models.py [FOLDER]   (it needs tensorflow)

Each is written in float32 and in int8, unless its file is there. The default folder is the one that
host_kernels.py reads. The weights are seeded noise, which takes the same time as trained ones.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops
from rows import CONVERTED_MODELS

Tensor = Any


def conv(x: Tensor, channels: int, size: int, activation: str | None, **options: Any) -> Tensor:
    options.setdefault("padding", "same")
    x = layers.Conv2D(channels, size, use_bias=False, **options)(x)
    return layers.Activation(activation)(layers.BatchNormalization()(x))


def mobilenet_v2() -> keras.Model:
    return keras.applications.MobileNetV2((224, 224, 3), weights=None)


def yolo_v8n() -> keras.Model:
    """At 640 pixels with 80 classes, with the boxes decoded, as its exports have them."""

    def halve(x: Tensor, channels: int) -> Tensor:
        # PyTorch pads both sides, which "same" does not at this stride.
        return conv(layers.ZeroPadding2D(1)(x), channels, 3, "silu", strides=2, padding="valid")

    def stage(x: Tensor, channels: int, blocks: int = 1, shortcut: bool = False) -> Tensor:
        x, half = conv(x, channels, 1, "silu"), channels // 2
        parts = [x[..., :half], x[..., half:]]
        for _ in range(blocks):
            y = conv(conv(parts[-1], half, 3, "silu"), half, 3, "silu")
            parts.append(parts[-1] + y if shortcut else y)
        return conv(layers.Concatenate()(parts), channels, 1, "silu")

    def head(x: Tensor, channels: int, outputs: int) -> Tensor:
        x = conv(conv(x, channels, 3, "silu"), channels, 3, "silu")
        return layers.Reshape((-1, outputs))(layers.Conv2D(outputs, 1)(x))

    image = keras.Input((640, 640, 3))
    x = stage(halve(halve(image, 16), 32), 32, 1, True)
    fine = stage(halve(x, 64), 64, 2, True)
    middle = stage(halve(fine, 128), 128, 2, True)
    pooled = [conv(stage(halve(middle, 256), 256, 1, True), 128, 1, "silu")]
    for _ in range(3):
        pooled.append(layers.MaxPooling2D(5, 1, "same")(pooled[-1]))
    coarse = conv(layers.Concatenate()(pooled), 256, 1, "silu")

    middle = stage(layers.Concatenate()([layers.UpSampling2D()(coarse), middle]), 128)
    fine = stage(layers.Concatenate()([layers.UpSampling2D()(middle), fine]), 64)
    middle = stage(layers.Concatenate()([halve(fine, 64), middle]), 128)
    coarse = stage(layers.Concatenate()([halve(middle, 128), coarse]), 256)

    levels = (fine, middle, coarse)
    scores = ops.sigmoid(ops.concatenate([head(level, 80, 80) for level in levels], 1))
    # Each side of a box is a distribution over 16 distances from the middle of its cell.
    bins = layers.Reshape((-1, 4, 16))(ops.concatenate([head(each, 64, 64) for each in levels], 1))
    expectation = keras.initializers.Constant(np.arange(16.0)[:, None])
    sides = layers.Conv2D(1, 1, use_bias=False, kernel_initializer=expectation)(ops.softmax(bins))
    sides = layers.Reshape((-1, 4))(sides)
    cells = np.float32(
        [(x + 0.5, y + 0.5, 1 / side) for side in (80, 40, 20) for y, x in np.ndindex(side, side)]
    )[None]
    low, high = ops.subtract(cells[..., :2], sides[..., :2]), sides[..., 2:] + cells[..., :2]
    boxes = ops.concatenate([(low + high) / 2, high - low], -1) * cells[..., 2:]
    return keras.Model(image, ops.transpose(ops.concatenate([boxes, scores], -1), (0, 2, 1)))


def unet() -> keras.Model:
    """At 256 pixels with 21 classes. Its scores are resized to the image, as DeepLab's are."""

    def twice(x: Tensor, channels: int) -> Tensor:
        return conv(conv(x, channels, 3, "relu"), channels, 3, "relu")

    image = keras.Input((256, 256, 3))
    x, skips = conv(image, 16, 3, "relu", strides=2), []
    for channels in (16, 32, 64):
        skips.append(twice(x, channels))
        x = layers.MaxPooling2D()(skips[-1])
    x = conv(twice(x, 128), 128, 3, "relu", dilation_rate=2)
    for skip in reversed(skips):
        x = layers.Conv2DTranspose(skip.shape[-1], 2, 2)(x)
        x = twice(layers.Concatenate()([x, skip]), skip.shape[-1])
    scores = layers.UpSampling2D(interpolation="bilinear")(layers.Conv2D(21, 1)(x))
    return keras.Model(image, layers.Softmax()(scores))


def vision_transformer() -> keras.Model:
    """The sizes of ViT-Tiny at 224 pixels, with four of its twelve blocks."""
    image = keras.Input((224, 224, 3))
    x = layers.Reshape((196, 192))(layers.Conv2D(192, 16, 16)(image))
    x = x + np.random.default_rng(0).normal(size=(1, 196, 192)).astype(np.float32)
    for _ in range(4):
        y = layers.LayerNormalization()(x)
        x = x + layers.MultiHeadAttention(3, 64)(y, y)
        y = layers.Dense(768, "gelu")(layers.LayerNormalization()(x))
        x = x + layers.Dense(192)(y)
    x = layers.GlobalAveragePooling1D()(layers.LayerNormalization()(x))
    return keras.Model(image, layers.Dense(1000)(x))


def seeded(describe: Callable[[], keras.Model]) -> tuple[keras.Model, np.ndarray]:
    """A model for one image at a time, whose activations neither fade nor grow, and two images."""
    keras.utils.set_random_seed(0)
    model, rng = describe(), np.random.default_rng(0)
    images = rng.random((2, *model.input_shape[1:]), np.float32)
    for layer in model.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0  # One pass then sets its statistics.
            layer.beta.assign(rng.uniform(0, 1, layer.beta.shape))
        elif getattr(layer, "bias", None) is not None:  # The converter would drop zeros.
            layer.bias.assign(rng.normal(0, 0.1, layer.bias.shape))
    model(images, training=True)
    image = keras.Input(batch_shape=images[:1].shape)
    return keras.Model(image, model(image)), images


def convert(model: keras.Model, images: np.ndarray, dtype: str) -> bytes:
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    if dtype == "int8":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([image[None]] for image in images)
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = converter.inference_output_type = tf.int8
    return bytes(converter.convert())


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else CONVERTED_MODELS
    folder.mkdir(parents=True, exist_ok=True)
    for describe in (mobilenet_v2, yolo_v8n, unet, vision_transformer):
        for dtype in ("float32", "int8"):
            path = folder / f"{describe.__name__}_{dtype}.tflite"
            if not path.exists():
                path.write_bytes(convert(*seeded(describe), dtype))
                print(f"wrote {path}", flush=True)
