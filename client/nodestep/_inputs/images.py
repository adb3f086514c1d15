"""Images as inputs. A conversion is made only if it was asked for or is unambiguous."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nodestep._inputs.content import Batch, Content, Reading, Wanted
from nodestep._inputs.image_files import MODES, read_pixels
from nodestep._inputs.resizing import resize_with_antialiasing, resize_without_antialiasing
from nodestep._model import Array
from nodestep_proto.support.extras import require_module

_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Picture(Content):
    is_image = True

    data: bytes

    def batch(self, wanted: Wanted) -> Batch:
        return Batch.of(1, lambda _: self._read(wanted))

    def _read(self, wanted: Wanted) -> Reading:
        _, (_, _, channels) = geometry(wanted)
        return fit_pixels(*read_pixels(self.data, channels, wanted), wanted)


def fit_pixels(image: Array, steps: list[str], wanted: Wanted) -> Reading:
    """`image` is height x width x the input's channels. `steps` says how it was made."""
    layout, (height, width, _) = geometry(wanted)
    if image.shape[:2] != (height, width):
        image, how = _resized(image, (width, height), wanted)
        steps = [*steps, f"{wanted.conversion.resize} to {width}x{height}, bilinear {how}"]
    return scale_pixels(image, wanted, steps, layout)


def scale_pixels(image: Array, wanted: Wanted, steps: list[str], layout: str | None) -> Reading:
    """Without a layout, the pixels have the input's shape already."""
    conversion, channels = wanted.conversion, image.shape[2] if layout else 1
    pixels = conversion.pixels or ("0..255" if _takes_bytes(wanted) else None)
    if pixels is None:
        raise wanted.refuse(
            f"the model does not state its range of pixel values: add {wanted.pixels_option()}"
        )
    if channels != 3 and (conversion.bgr or pixels == "imagenet"):
        raise wanted.refuse("--bgr and --pixels imagenet need three channels")
    values = _scaled(image.astype(np.float64), pixels)
    values = values[..., ::-1] if conversion.bgr else values
    values = values.transpose(2, 0, 1) if layout == "nchw" else values
    if layout:
        steps = [*steps, f"{'BGR' if conversion.bgr else MODES[channels]} as {layout.upper()}"]
    wanted.say("; ".join([*steps, f"pixels {pixels}"]))

    values = values.reshape(wanted.info.shape)
    if wanted.info.quantization:
        return wanted.quantized(values)
    return wanted.stored(values, may_round=True)


def _takes_bytes(wanted: Wanted) -> bool:
    return wanted.info.dtype == np.uint8 and not wanted.info.quantization


def geometry(wanted: Wanted) -> tuple[str, tuple[int, ...]]:
    """The layout, with the height, width and channels."""
    shape = wanted.info.shape
    shape = shape[1:] if len(shape) == 4 and shape[0] == 1 else shape
    shape = (*shape, 1) if len(shape) == 2 else shape
    readings = {"nhwc": shape, "nchw": (*shape[1:], *shape[:1])} if len(shape) == 3 else {}
    possible = {
        layout: sizes
        for layout, sizes in readings.items()
        if sizes[2] in MODES and min(sizes) > 0 and wanted.conversion.layout in (None, layout)
    }
    if len(possible) == 2:
        raise wanted.refuse("its channels could be first or last: add --layout nhwc or nchw")
    if not possible:
        raise wanted.refuse("an image needs a height, a width, and 1, 3 or 4 channels")
    return possible.popitem()


def _resized(image: Array, size: tuple[int, int], wanted: Wanted) -> tuple[Array, str]:
    if not wanted.conversion.resize:
        height, width, _ = image.shape
        raise wanted.refuse(f"the image is {width}x{height}: add --resize stretch or crop")
    require_module("PIL", f"resizing {wanted.where}")
    crop = wanted.conversion.resize == "crop"
    if not wanted.conversion.no_antialias:
        how = "with antialiasing, as in Pillow (--no-antialias is as in TensorFlow and OpenCV)"
        return resize_with_antialiasing(image, size, crop), how
    resized = resize_without_antialiasing(image, size, crop)
    how = "without antialiasing, as in TensorFlow and OpenCV"
    if wanted.info.dtype.kind != "f" and not wanted.info.quantization:
        return np.floor(resized + 0.5), f"{how}, rounded"
    return resized, how


def _scaled(values: Array, pixels: str) -> Array:
    if pixels == "imagenet":
        return np.asarray((values / 255 - _IMAGENET_MEAN) / _IMAGENET_STD)
    low, high = map(float, pixels.split(".."))
    return values * (high - low) / 255 + low
