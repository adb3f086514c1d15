"""What TFLite Micro's 8-bit activations give for each input, worked out once on the host."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nodestep_server.c_runtime import lib
from nodestep_server.lowering.binding import Binding, Prepared
from nodestep_server.lowering.fixed_point import multiplier, rescale, round_half_away, shift_right
from nodestep_server.lowering.operands import scale_and_zero_point
from nodestep_server.model.graph import Array, Tensor

Integers = NDArray[np.int64]


def centred_inputs(x: Tensor) -> Integers:
    """Every value of an 8-bit tensor less its zero point, in the order of their bytes."""
    stored = np.arange(256, dtype=np.uint8).view(x.dtype)
    return stored.astype(np.int64) - scale_and_zero_point(x)[1]


def bind_table(x: Tensor, output: Tensor, steps: Array) -> Binding:
    """`steps` has the result for each of centred_inputs, before the output's zero point."""
    limits = np.iinfo(output.dtype)
    stored = np.clip(steps + scale_and_zero_point(output)[1], limits.min, limits.max)
    return Binding("reference/lookup_8", [x, Prepared(stored.astype(output.dtype))])


def sigmoid_steps(x: Tensor, function: Callable[[int], int], output_bits: int) -> Integers:
    """`function` takes Q4.27 to Q0.31, of which the output keeps `output_bits` fractional bits."""
    to_q4 = multiplier(scale_and_zero_point(x)[0] * 2**27, max_shift=62)
    radius = (15 << 27) >> max(to_q4["shift"], 0)
    inputs = centred_inputs(x)
    inside = np.abs(inputs) < radius
    results = [function(value) for value in rescale(inputs * inside, to_q4).tolist()]
    beyond = np.where(inputs <= -radius, -256, 256)
    return np.where(inside, shift_right(np.array(results, np.int64), 31 - output_bits), beyond)


def exp_f32(values: ArrayLike) -> NDArray[np.float32]:
    """Correctly rounded, as numpy's own float32 exp is not on every CPU."""
    return np.asarray(np.exp(np.asarray(values, np.float64)), np.float32)


@np.errstate(all="ignore")
def function_steps(x: Tensor, output: Tensor, function: Callable[[Array], Array]) -> Array:
    """For an operator that dequantizes, applies a float32 function and quantizes."""
    real = np.float32(scale_and_zero_point(x)[0]) * centred_inputs(x).astype(np.float32)
    steps = function(real) * (np.float32(1) / np.float32(scale_and_zero_point(output)[0]))
    return round_half_away(np.nan_to_num(steps))


def root_steps(x: Tensor, output: Tensor) -> Array:
    """A negative input, on which LiteRT fails, gives 0."""
    real = np.float32(scale_and_zero_point(x)[0]) * centred_inputs(x).clip(0).astype(np.float32)
    return np.asarray(np.floor(np.sqrt(real) / np.float32(scale_and_zero_point(output)[0])))


def elu_steps(x: Tensor, output: Tensor) -> Array:
    def elu(real: Array) -> Array:
        return np.where(real < 0, exp_f32(np.minimum(real, 0)) - np.float32(1), real)

    return function_steps(x, output, elu)


@np.errstate(all="ignore")
def hard_swish_steps(x: Tensor, output: Tensor) -> Integers:
    """x times a gate that rises from 0 to 1 between -3 and 3, all in 16-bit fixed point."""
    fine_scale = np.float32(scale_and_zero_point(x)[0] / 128)
    to_output = multiplier(float(fine_scale / np.float32(scale_and_zero_point(output)[0])), 0)
    to_gate = multiplier(float(fine_scale / np.float32(3 / 32768)))

    def saturated(values: Integers) -> Integers:
        return np.clip(values, -(2**15), 2**15 - 1)

    def times_mantissa(values: Integers, by: dict[str, int]) -> Integers:
        mantissa = min((by["mantissa"] + 2**15) >> 16, 2**15 - 1)
        return (values * mantissa + 2**14) >> 15

    fine, shift = centred_inputs(x) * 128, to_gate["shift"]
    if shift > 0:
        gate = saturated(2 * times_mantissa(saturated(fine << (shift - 1)), to_gate))
    else:
        gate = shift_right(times_mantissa(fine, to_gate), -shift)
    product = ((gate + 2**15) >> 1) * times_mantissa(fine, to_output)
    return shift_right(np.sign(product) * (np.abs(product) >> 15), -to_output["shift"])


@np.errstate(all="ignore")
def curve(
    function: Callable[[Array], Array],
    source: tuple[float, int],
    target: tuple[float, int] = (2 / 65535, 0),
) -> Prepared:
    """The points between which an int16 kernel interpolates `function`.

    `source` and `target` are scales with their zero points. Each point is moved by half the error
    at the middle of its segment. Every step is in float32, since that decides some of TFLite
    Micro's roundings.
    """
    ends = np.array([-32768, 32767])
    (low, high), (least, most) = (
        np.float32(scale) * (ends - zero_point).astype(np.float32)
        for scale, zero_point in (source, target)
    )
    steps_per_unit = np.float32(65536) / (most - least)
    step = (high - low) / np.float32(lib.NS_CURVE_POINTS - 1)
    positions = low + np.arange(lib.NS_CURVE_POINTS, dtype=np.float32) * step

    exact = function(positions) * steps_per_unit
    points = round_half_away(exact[:-1])
    middles = round_half_away(function(positions[:-1] + step / np.float32(2)) * steps_per_unit)
    interpolated = round_half_away((exact[1:] + points.astype(np.float32)) / 2)
    points -= round_half_away((interpolated - middles) / 2)
    last = round_half_away(function(np.array([high])) * steps_per_unit)
    # Only a function that overflows leaves a NaN.
    points = np.nan_to_num(np.append(points, last), nan=np.inf)
    return Prepared(np.clip(points, *ends).astype(np.int16))
