"""Decodes an image whole, or says what part of it would be lost."""

from __future__ import annotations

import io
import zlib
from typing import TYPE_CHECKING

import numpy as np

from nodestep._inputs.content import Wanted
from nodestep._model import Array
from nodestep_proto.errors import UsageError
from nodestep_proto.support.extras import require_module

if TYPE_CHECKING:
    from PIL.Image import Image

MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_ORIENTATION, _BITS_PER_SAMPLE = 0x0112, 0x0102
_PNG_DEPTH_OFFSET = 24
LUMA = (0.299, 0.587, 0.114)


def read_pixels(data: bytes, channels: int, wanted: Wanted) -> tuple[Array, list[str]]:
    """Returns height x width x channels from 0 to 255, and a list of the conversions made.

    A 16-bit image gives fractional values.
    """
    require_module("PIL", f"reading {wanted.where}")
    from PIL import Image, UnidentifiedImageError

    try:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
        # The further pictures in a camera's JPEG are previews and depth maps.
        if image.format != "MPO" and (pages := getattr(image, "n_frames", 1)) > 1:
            raise ValueError(f"it has {pages} pages or frames; save each as a file of a folder")
        if image.format == "PNG" and data[_PNG_DEPTH_OFFSET] == 16:
            return _read_16_bit_png(image, data, channels, wanted)
        if _has_over_8_bits(image):
            raise ValueError("it has more than 8 bits per channel; save it as PNG or .npy")
        return _read_8_bits(image, channels, wanted)
    except (OSError, ValueError, SyntaxError, TypeError, Image.DecompressionBombError) as error:
        reason = "" if isinstance(error, UnidentifiedImageError) else f": {error}"
        raise UsageError(f"{wanted.where} is not an image that can be read{reason}") from error


def _has_over_8_bits(image: Image) -> bool:
    """Pillow opens 16-bit colour as plain RGB, so the mode alone is not enough."""
    if image.format == "TIFF" and np.max(image.getexif().get(_BITS_PER_SAMPLE, 1)) > 8:
        return True
    if image.format == "PPM" and image.mode == "RGB":
        arguments = image.tile[0][3]  # type: ignore[attr-defined]
        return isinstance(arguments, tuple) and arguments[-1] > 255  # The largest value.
    return image.mode.startswith(("I", "F"))


def _read_8_bits(image: Image, channels: int, wanted: Wanted) -> tuple[Array, list[str]]:
    from PIL import Image, ImageOps

    if image.getexif().get(_ORIENTATION, 1) != 1:
        wanted.say("turned upright, as its EXIF orientation says")
    image, steps = ImageOps.exif_transpose(image) or image, []
    if image.mode != MODES[channels]:
        steps.append(f"{image.mode} to {MODES[channels]}")
    if image.has_transparency_data:
        image = image.convert("RGBA")
        if background := _background(np.asarray(image)[..., 3], channels, wanted):
            steps.append(f"on {background}")
            image = Image.alpha_composite(Image.new("RGBA", image.size, background), image)
    return np.atleast_3d(np.asarray(image.convert(MODES[channels]))), steps


def _read_16_bit_png(
    image: Image, data: bytes, channels: int, wanted: Wanted
) -> tuple[Array, list[str]]:
    """Pillow would keep only the high byte of each colour."""
    require_module("png", f"reading {wanted.where}")
    import png

    if image.getexif().get(_ORIENTATION, 1) != 1:
        raise ValueError("it has 16 bits per channel and an EXIF orientation; save it upright")
    try:
        width, height, rows, info = png.Reader(bytes=data).read()
        values = np.array(list(rows), np.uint16).reshape(height, width, info["planes"])
    except (png.Error, zlib.error) as error:
        raise ValueError(error) from error
    colour, alpha = values / 257, np.full((height, width, 1), 255.0)
    if info["alpha"]:
        colour, alpha = colour[..., :-1], colour[..., -1:]
    elif "transparent" in info:
        alpha[(values == info["transparent"]).all(axis=2)] = 0

    steps = [f"16 bits per channel as {MODES[channels]}"]
    if background := _background(alpha, channels, wanted):
        steps.append(f"on {background}")
        colour = colour * (alpha / 255) + (255 - alpha if background == "white" else 0)
        alpha = np.full_like(alpha, 255)
    if channels == 1:
        return colour if info["greyscale"] else np.atleast_3d(colour @ LUMA), steps
    return np.dstack([np.broadcast_to(colour, (height, width, 3)), alpha])[..., :channels], steps


def _background(alpha: Array, channels: int, wanted: Wanted) -> str | None:
    """The colour to put behind the image, if it needs one."""
    if alpha.min() == 255:
        return None
    if channels != 4 and not wanted.conversion.background:
        raise wanted.refuse("the image has transparent pixels: add --background white or black")
    return wanted.conversion.background
