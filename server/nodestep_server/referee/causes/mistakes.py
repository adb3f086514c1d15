"""The usual mistakes in a kernel. Each is one function, which yields the forms that it takes.

A form is a sentence, and how to compute the node in that way. The function is given one execution
and the output that was found, from which it may estimate a parameter.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from nodestep_proto.support.text import counted
from nodestep_server.model.graph import Array
from nodestep_server.referee.arithmetic import error_of
from nodestep_server.referee.bounds import bounds_of
from nodestep_server.referee.causes.changes import Experiment, Fills
from nodestep_server.referee.formulas import Result, dequantize, encoding, is_quantized
from nodestep_server.referee.windows import Axis

Compute = Callable[[Experiment], Experiment | Result]
Forms = Iterator[tuple[str, Compute]]
_Finder = Callable[[Experiment, Array], Forms]

_BLOCKS = 2, 4, 8, 16, 32, 64
"""The widths in which loops are unrolled or vectorized."""


class Mistake(NamedTuple):
    kind: str
    next_step: str
    forms: _Finder


MISTAKES: list[Mistake] = []


def mistake(next_step: str) -> Callable[[_Finder], _Finder]:
    """The function's name is the kind that users see."""

    def register(forms: _Finder) -> _Finder:
        MISTAKES.append(Mistake(forms.__name__, next_step, forms))
        return forms

    return register


@mistake("Skip the taps that lie outside the image, or give them the input's zero point.")
def padding_value(node: Experiment, found: Array) -> Forms:
    axes, zero = node.axes(), node.zero_point(0)
    fills: dict[str, Fills] = {
        "it pads with 0": (0, 0),
        "it pads with 0 after the last row and column": (zero, 0),
        "it pads with 0 before the first row and column": (0, zero),
        "it pads with copies of the image's edge": "edge",
    }
    if zero:
        fills["it counts the padding as part of each window"] = zero, zero
        fills["it pads with the negated zero point"] = (
            int(np.array(-zero).astype(found.dtype)),
        ) * 2
    for words, fill in fills.items():
        yield words, partial(Experiment.with_windows, axes=axes, fills=fill)


@mistake("Pad by pad_top and pad_left before the image. Any odd row or column goes after it.")
def padding_side(node: Experiment, found: Array) -> Forms:
    axes = node.axes()
    lengths = np.delete(node.call.raw(0).shape, [0, node.channel_axis])
    pairs = zip(axes, lengths, strict=True)
    for words, befores in {
        "it swaps the padding before the image with that after it": [
            max(axis.span - int(length) - axis.before, 0) for axis, length in pairs
        ],
        "it puts all the padding after the image": [0] * len(axes),
        "it pads by half the window, whatever the stride": [axis.extent // 2 for axis in axes],
        "it swaps the padding of rows and columns": [axis.before for axis in axes[::-1]],
    }.items():
        moved = [axis._replace(before=n) for axis, n in zip(axes, befores, strict=True)]
        yield words, partial(Experiment.with_moved_windows, axes=moved)


def _misread(axes: list[Axis], name: str) -> Forms:
    given = [getattr(axis, name) for axis in axes]
    for words, values in {
        f"it ignores the {name}": [1] * len(axes),
        f"it swaps the {name} of rows and columns": given[::-1],
        f"it uses the rows' {name} for the columns too": given[:1] * len(axes),
        f"it uses the columns' {name} for the rows too": given[-1:] * len(axes),
        f"it ignores the rows' {name}": [1, *given[1:]],
        f"it ignores the columns' {name}": [*given[:-1], 1],
    }.items():
        if values != given:
            changed = [axis._replace(**{name: n}) for axis, n in zip(axes, values, strict=True)]
            yield words, partial(Experiment.with_moved_windows, axes=changed)


@mistake("Move the window by each axis's own stride.")
def stride(node: Experiment, found: Array) -> Forms:
    return _misread(node.axes(), "stride")


@mistake("Space the taps by each axis's own dilation.")
def dilation(node: Experiment, found: Array) -> Forms:
    return _misread(node.axes(), "dilation")


def _tails(length: int) -> list[int]:
    return sorted({1, *(length % block for block in _BLOCKS)} - {0, length})


@mistake("Add the terms that are left over after the unrolled or vector loop.")
def dropped_terms(node: Experiment, found: Array) -> Forms:
    def without(length: int, count: int) -> Compute:
        kept = np.arange(length) < length - count
        return lambda each: each.with_filters(lambda w: w.reshape(-1, length) * kept)

    filters = node.filters()
    runs = {filters.shape[-1]: "run over the weights' last axis", filters[0].size: "sum"}
    for length, what in reversed(runs.items()):
        for count in _tails(length):
            words = f"it leaves out the last {count} of the {length:,} terms of each {what}"
            yield words, without(length, count)
    if node.call.node.op == "Conv":  # Its input channels are not its weights' last axis.
        depth, taps = filters.shape[1], filters[0, 0].size
        for count in _tails(depth):
            words = f"it leaves out the last {count} of the {depth:,} input channels of each sum"
            yield words, without(depth * taps, count * taps)


def _left_out(node: Experiment, places: Array, what: str) -> Forms:
    """`places` numbers the output's elements by channel or by pixel."""

    def filled(count: int, fill: float) -> Compute:
        return lambda each: each.with_values(lambda y: np.where(places < length - count, y, fill))

    length = int(places.max()) + 1
    stored_zero = float(dequantize(node.output, np.zeros(())))
    for count in _tails(length):
        for fill in {0.0, stored_zero}:
            yield f"it does not compute the last {counted(count, what)}", filled(count, fill)


@mistake("Compute the channels that are left over after the unrolled or vector loop.")
def dropped_channels(node: Experiment, found: Array) -> Forms:
    return _left_out(node, np.indices(found.shape, sparse=True)[node.channel_axis], "channel")


@mistake("Compute the pixels that are left over after the unrolled loop.")
def dropped_pixels(node: Experiment, found: Array) -> Forms:
    node.axes()
    shape = list(found.shape)
    shape[0] = shape[node.channel_axis] = 1
    return _left_out(node, np.arange(math.prod(shape)).reshape(shape), "pixel")


@mistake("Add each output channel's own bias to its sum, once, before scaling.")
def bias(node: Experiment, found: Array) -> Forms:
    changes: dict[str, Callable[[Array], Array]] = {
        "it leaves out the bias": np.zeros_like,
        "it adds the bias twice": lambda b: 2 * b,
        "it subtracts the bias": np.negative,
        "it gives every channel the first one's bias": lambda b: np.full_like(b, b.flat[0]),
        "it gives each channel the next one's bias": lambda b: np.roll(b, -1),
        "it gives each channel the bias of the one before": lambda b: np.roll(b, 1),
    }
    for words, change in changes.items():
        yield words, partial(Experiment.with_bias, change=change)
    per_step = node.output_encoding()[0] / node.sum_scales()
    yield "it adds the bias after scaling", lambda each: each.with_bias(lambda b: b * per_step)


def _estimate(node: Experiment, found: Array, per_unit: Array | float) -> int:
    """How many times `per_unit` the real results are off by, judging by the unclamped ones."""
    is_free = (found > found.min()) & (found < found.max())
    errors = (dequantize(node.output, found) - node.result().value)[is_free]
    units = np.broadcast_to(per_unit, found.shape)[is_free]
    return round(float(errors @ units / (units @ units)))


@mistake("Subtract the input's own zero point from each value that is read.")
def input_zero_point(node: Experiment, found: Array) -> Forms:
    def taken_as(index: int, zero: int) -> Callable[[Experiment], Experiment]:
        return lambda each: each.with_operand(index, zero_points=np.array([zero]))

    for index, tensor in enumerate(node.call.node.inputs):
        if tensor and is_quantized(tensor) and (zero := node.zero_point(index)):
            yield f"it ignores the zero point of input {index}", taken_as(index, 0)
            yield f"it adds the zero point of input {index}", taken_as(index, -zero)
    node.sum_scales()  # In any other node, this looks the same as an offset of the output.
    zero = node.zero_point(0)
    per_unit = taken_as(0, zero + 1)(node).result().value - node.result().value
    used = zero + _estimate(node, found, per_unit)
    yield f"it takes the input's zero point to be {used}, and it is {zero}", taken_as(0, used)


@mistake("Add the output's own zero point to each scaled result, and nothing else.")
def output_offset(node: Experiment, found: Array) -> Forms:
    def before_clamp(steps: int) -> Compute:
        return lambda each: each.with_values(lambda y: y + steps * scale)

    def after_clamp(steps: int) -> Compute:
        def compute(each: Experiment) -> Result:
            result = each.result()
            right = bounds_of(each.output, result).right.astype(np.int64)
            moved = dequantize(each.output, (right + steps).astype(found.dtype))
            return Result(moved, steps=0) if result.error is None else Result(moved, 0.0, 0.6)

        return compute

    scale, zero = node.output_encoding()
    yield "it ignores the output's zero point", before_clamp(-zero)
    yield "it subtracts the output's zero point", before_clamp(-2 * zero)
    right = bounds_of(node.output, node.result()).right
    steps = int(np.median((found.astype(np.int64) - right)[found != right]))
    words = f"it makes every result {abs(steps)} too {'high' if steps > 0 else 'low'}"
    yield words, before_clamp(steps)
    if node.result().error is None or abs(steps) > 2:
        yield words, after_clamp(steps)


@mistake("Use each output channel's own multiplier and shift.")
def one_scale(node: Experiment, found: Array) -> Forms:
    node.sum_scales()
    scales = encoding(node.call.tensor(1))[0].ravel()
    wrong = bounds_of(node.output, node.result()).exclude(found).reshape(-1, len(scales))
    start = int(wrong.any(axis=0).argmax())
    tail = np.where(np.arange(len(scales)) < start, scales, scales[0])
    for words, used in {
        "it scales every channel as the first": np.full_like(scales, scales[0]),
        "it scales every channel as the last": np.full_like(scales, scales[-1]),
        f"it scales the channels from {start} on as the first": tail,
    }.items():
        yield words, partial(_with_scales, used.astype(np.float32))


def _with_scales(scales: Array, node: Experiment) -> Experiment:
    return node.with_operand(1, scales=scales)


@mistake("Round to the nearest value when scaling, as ns_apply_multiplier does.")
def truncation(node: Experiment, found: Array) -> Forms:
    half = node.output_encoding()[0] / 2
    if node.result().error is not None:
        yield "it rounds down", lambda each: each.with_values(lambda y: y - half)
        yield (
            "it rounds towards zero",
            lambda each: each.with_values(lambda y: y - np.sign(y) * half),
        )


def _wrapped(values: Array, bits: int) -> Array:
    return np.asarray((values + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1))


@mistake("Keep the sum in a wider type: 32 bits for int8 inputs, and 64 for int16.")
def narrow_accumulator(node: Experiment, found: Array) -> Forms:
    def narrowed(cut: Callable[[Array], Array], holds_bias: bool) -> Compute:
        def compute(each: Experiment) -> Result:
            late = each.call.raw(2) if each.call.has(2) and not holds_bias else 0
            return each.with_values(lambda y: (cut(np.rint(y / scales) - late) + late) * scales)

        return compute

    scales = node.sum_scales()
    for bits in (16, 24, 32):
        clipped = partial(np.clip, a_min=-(2 ** (bits - 1)), a_max=2 ** (bits - 1) - 1)
        for holds_bias in (False, True):
            yield (
                f"its sum overflows {bits} bits",
                narrowed(partial(_wrapped, bits=bits), holds_bias),
            )
            yield f"its sum saturates at {bits} bits", narrowed(clipped, holds_bias)


@mistake("Clamp each result to the activation's range before it is narrowed and stored.")
def missing_clamp(node: Experiment, found: Array) -> Forms:
    def without(low: bool, high: bool, wraps: bool) -> Compute:
        def compute(each: Experiment) -> Result:
            result = each.result()
            clamp = -math.inf if low else result.clamp[0], math.inf if high else result.clamp[1]
            if not wraps:
                return replace(result, clamp=clamp)
            (scale, zero), limits = each.output_encoding(), np.iinfo(found.dtype)
            least = -math.inf if low else max(clamp[0] / scale, limits.min - zero)
            most = math.inf if high else min(clamp[1] / scale, limits.max - zero)
            steps = np.clip(result.value / scale, least, most) + zero
            # A result at a tie may be rounded to either end of the type.
            value, *ties = (
                (
                    steps
                    - (np.rint(steps + nudge) - limits.min) // 2**limits.bits * 2**limits.bits
                    - zero
                )
                * scale
                for nudge in (0, -0.3, 0.3)
            )
            return Result(value, result.error, result.steps, alternatives=ties)

        return compute

    for ends, low, high in (
        ("", True, True),
        (" from above", False, True),
        (" from below", True, False),
    ):
        yield f"it does not clamp{ends} to the fused activation", without(low, high, wraps=False)
        yield f"it does not clamp{ends}, so results wrap around", without(low, high, wraps=True)


@mistake("Index each tensor in the order of its shape. `nodestep info` lists the shapes.")
def transposed_layout(node: Experiment, found: Array) -> Forms:
    def read_as(index: int, source: int, to: int) -> Compute:
        def compute(each: Experiment) -> Experiment:
            given = each.call.raw(index)
            believed = given.reshape(np.moveaxis(given, source, to).shape)
            return each.with_operand(index, np.moveaxis(believed, to, source))

        return compute

    def written_as(source: int, to: int) -> Compute:
        def compute(each: Experiment) -> Result:
            result = each.result()
            value, error, steps = (
                np.moveaxis(np.broadcast_to(part, found.shape), source, to).reshape(found.shape)
                for part in (result.value, error_of(result), result.steps)
            )
            return Result(value, error, steps, result.clamp)

        return compute

    # Channels first for last and the reverse, rows for columns, and filters last or first.
    moves = {2: [(0, 1)], 3: [(1, 2)], 4: [(3, 1), (1, 3), (1, 2), (2, 3), (0, 3), (3, 0)]}
    for index, value in enumerate(node.call.stored[:2]):
        for source, to in moves.get(np.ndim(value), ()):  # type: ignore[arg-type]
            words = f"it reads input {index} as if its axis {source} were axis {to}"
            yield words, read_as(index, source, to)
    for source, to in moves.get(found.ndim, ()):
        yield f"it writes its output as if axis {source} were axis {to}", written_as(source, to)
