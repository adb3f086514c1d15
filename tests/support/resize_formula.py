"""The formulas of ONNX's specification for Resize, as it writes them, in exact fractions."""

import math
from fractions import Fraction

HALF = Fraction(1, 2)
ROUNDINGS = {
    "round_prefer_floor": lambda position: math.ceil(position - HALF),
    "round_prefer_ceil": lambda position: math.floor(position + HALF),
    "floor": math.floor,
    "ceil": math.ceil,
}


def position(transformation, x, size, new_size, scale, start=0, end=1):
    """Where pixel `x` of the output lies in the input. `x` and `scale` are fractions."""
    if transformation == "asymmetric":
        return x / scale
    if transformation == "align_corners":
        return x * (size - 1) / (new_size - 1) if new_size > 1 else 0
    if transformation == "half_pixel":
        return (x + HALF) / scale - HALF
    if transformation == "pytorch_half_pixel":
        return (x + HALF) / scale - HALF if new_size > 1 else 0
    if transformation == "half_pixel_symmetric":
        adjustment = new_size / (size * scale)
        return Fraction(size, 2) * (1 - adjustment) + (x + HALF) / scale - HALF
    if transformation == "tf_half_pixel_for_nn":
        return (x + HALF) / scale
    assert transformation == "tf_crop_and_resize"
    if new_size == 1:
        return HALF * (start + end) * (size - 1)
    return start * (size - 1) + x * (end - start) * (size - 1) / (new_size - 1)


def nearest_pixels(transformation, rounding, size, new_size, scale, start=0, end=1):
    positions = (
        position(transformation, Fraction(x), size, new_size, scale, start, end)
        for x in range(new_size)
    )
    return [min(max(ROUNDINGS[rounding](each), 0), size - 1) for each in positions]
