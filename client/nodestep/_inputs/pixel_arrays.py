"""Pixels that are not in an image file: arrays of bytes, 0xRRGGBB words and RGB565 frames."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nodestep._inputs.content import Batch, Content, Reading, Shaped, Wanted
from nodestep._inputs.image_files import LUMA
from nodestep._inputs.images import fit_pixels, geometry, scale_pixels
from nodestep._model import Array


def are_pixels(content: Content, wanted: Wanted) -> bool:
    conversion, info = wanted.conversion, wanted.info
    if conversion.concerns_images:
        return True
    takes_words = info.dtype.kind in "iu" and info.dtype.itemsize >= 4
    return wanted.takes_image and not takes_words and content.holds_packed_pixels


def read_pixel_array(content: Content, wanted: Wanted) -> Batch:
    conversion = wanted.conversion
    if not wanted.takes_image:
        if conversion.resize or conversion.bgr or conversion.rgb565 or conversion.resolution:
            raise wanted.refuse("an image needs a height, a width, and 1, 3 or 4 channels")
        flat = _read_as(content, wanted, "uint8", wanted.info.shape)
        return Batch(flat.count, lambda at: scale_pixels(flat.read(at).values, wanted, [], None))

    layout, (height, width, channels) = geometry(wanted)
    if conversion.resolution:
        width, height = conversion.resolution
    unpack: Callable[[Array], Array]
    if conversion.rgb565:
        frames = _read_as(content, wanted, "uint16", (1, height, width))
        step = f"RGB565, {conversion.rgb565}-endian"
        unpack = _from_rgb565 if conversion.rgb565 == "little" else _from_swapped_rgb565
    elif content.holds_packed_pixels:
        frames = _read_as(content, wanted, "uint32", (1, height, width))
        step, unpack = "pixels packed as 0xRRGGBB", _from_packed
    elif isinstance(content, Shaped):
        shape, is_planar = _array_shape(content, wanted)
        frames = _read_as(content, wanted, "uint8", shape)
        step, unpack = "an array of pixels", _from_planes if is_planar else _from_rows
    else:
        if layout == "nchw" and channels > 1 and not conversion.resolution:
            raise wanted.refuse(
                "the file's pixels could be interleaved or in planes. Add --resolution "
                f"{width}x{height} if they are interleaved, or save them as .npy with their shape"
            )
        frames = _read_as(content, wanted, "uint8", (1, height, width, channels))
        step, unpack = "a byte for each channel", _from_rows
    is_packed = unpack not in (_from_rows, _from_planes)
    if is_packed and not conversion.resolution and frames.count(2) > 1:
        raise wanted.refuse(
            f"the file could be several frames of {width}x{height}, or a larger one. Give the "
            "size of a frame with --resolution WIDTHxHEIGHT"
        )

    def read(index: int) -> Reading:
        image, steps = unpack(frames.read(index).values), [step]
        if image.shape[2] == 3 and channels == 1:
            image = np.atleast_3d(np.rint(image @ LUMA).astype(np.uint8))
            steps.append("RGB to L")
        elif image.shape[2] == 1 and channels == 3:
            image = image.repeat(3, axis=2)
            steps.append("L to RGB")
        elif image.shape[2] != channels:
            raise wanted.refuse(f"the file's pixels have {image.shape[2]} channels")
        return fit_pixels(image, steps, wanted)

    return Batch(frames.count, read)


def _read_as(content: Content, wanted: Wanted, dtype: str, shape: tuple[int, ...]) -> Batch:
    """Every kind of file can hold pixels, so they are read as if an input had their type."""
    info = replace(wanted.info, known_dtype=np.dtype(dtype), known_shape=shape, quantization=None)
    conversion = replace(wanted.conversion, quantize=False, stored=True)
    return content.batch(replace(wanted, info=info, conversion=conversion, pixels_for=wanted.info))


def _array_shape(content: Shaped, wanted: Wanted) -> tuple[tuple[int, ...], bool]:
    """The shape of one image in the array, and whether its channels come first."""
    shape = content.outline().shape
    layout, (height, width, channels) = geometry(wanted)
    if layout == "nchw" and shape[-3:] == (channels, height, width):
        return shape[-3:], True
    if len(shape) == 2 or (len(shape) == 3 and channels == 1 and shape[1:] == (height, width)):
        return shape[-2:], False
    if len(shape) in (3, 4) and shape[-1] in (1, 3, 4) and min(shape) > 0:
        return shape[-3:], False
    if len(shape) == 3 and shape[0] not in (0, 3, 4):
        return shape[-2:], False
    raise wanted.refuse(
        f"the array of pixels is {list(shape)}: save it as height x width x channels, with any "
        "samples along an axis before those"
    )


def _from_rows(values: Array) -> Array:
    return np.atleast_3d(values[0] if values.ndim == 4 else values)


def _from_planes(values: Array) -> Array:
    return np.moveaxis(values, 0, 2)


def _from_packed(words: Array) -> Array:
    return np.dstack([words[0] >> shift & 0xFF for shift in (16, 8, 0)]).astype(np.uint8)


def _from_rgb565(words: Array) -> Array:
    """The high bits are repeated in the low ones, so that white stays 255."""
    red, green, blue = words[0] >> 11, words[0] >> 5 & 0x3F, words[0] & 0x1F
    planes = [red << 3 | red >> 2, green << 2 | green >> 4, blue << 3 | blue >> 2]
    return np.dstack(planes).astype(np.uint8)


def _from_swapped_rgb565(words: Array) -> Array:
    return _from_rgb565(words.byteswap())
