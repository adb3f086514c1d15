"""Bilinear resizing of the two kinds that models are trained with."""

from __future__ import annotations

import numpy as np

from nodestep._model import Array


def resize_with_antialiasing(pixels: Array, size: tuple[int, int], crop: bool) -> Array:
    """As Pillow and torchvision do: when it shrinks, every pixel of the source counts."""
    from PIL import Image, ImageOps

    def resized(values: Array) -> Array:
        image, method = Image.fromarray(values), Image.Resampling.BILINEAR
        return np.asarray(ImageOps.fit(image, size, method) if crop else image.resize(size, method))

    if pixels.dtype == np.uint8 and pixels.shape[2] > 1:
        return resized(pixels)
    planes = np.moveaxis(pixels if pixels.dtype == np.uint8 else pixels.astype(np.float32), 2, 0)
    return np.dstack([resized(plane) for plane in planes])


def resize_without_antialiasing(pixels: Array, size: tuple[int, int], crop: bool) -> Array:
    """As TensorFlow 2 and OpenCV do: from the four pixels nearest to each new pixel's centre."""
    targets = size[::-1]
    steps = [have / want for have, want in zip(pixels.shape[:2], targets, strict=True)]
    for axis, want in enumerate(targets):
        have, step = pixels.shape[axis], min(steps) if crop else steps[axis]
        margin = (have - want * step) / 2
        centres = np.clip(margin + (np.arange(want) + 0.5) * step - 0.5, 0, have - 1)
        before = centres.astype(int)
        low = pixels.take(before, axis).astype(np.float64)
        high = pixels.take(np.minimum(before + 1, have - 1), axis)
        pixels = low + (high - low) * (centres - before).reshape(-1, *[1] * (2 - axis))
    return pixels
