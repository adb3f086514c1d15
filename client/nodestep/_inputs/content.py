"""What a file holds, and how it becomes values for one input."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nodestep._inputs.conversion import PIXEL_RANGES, Conversion
from nodestep._inputs.numpy_files import Rows, read_rows
from nodestep._model import Array, TensorInfo
from nodestep._rpc.transfer import cast_exactly
from nodestep_proto.errors import UsageError
from nodestep_proto.tensors import describe

MAX_CLIPPED_SHARE = 0.01
"""Calibration leaves out a few outliers. If more are clipped, the scale is probably wrong."""


def count_far_outside(steps: Array, info: TensorInfo) -> int:
    """Counts values over one step out of range. A range of 0 to 1 often ends at 255/256."""
    limits = np.iinfo(info.dtype)
    return int(np.count_nonzero((steps < limits.min - 1) | (steps > limits.max + 1)))


def are_bytes(values: Array) -> bool:
    return cast_exactly(values, np.dtype(np.uint8)) is not None


def real_range(info: TensorInfo) -> str:
    assert info.quantization is not None
    limits = np.iinfo(info.dtype)
    low, high = (
        info.quantization.dequantize(np.full(info.shape, end)) for end in (limits.min, limits.max)
    )
    return f"{low.min():.4g} to {high.max():.4g}"


@dataclass(frozen=True)
class Reading:
    """One sample of one input, in the input's type, with signs that it may have been misread."""

    wanted: Wanted
    values: Array
    clipped: int = 0
    far_outside: int = 0
    could_be_real: bool = False
    """It was taken as stored values, but would make sense as real ones too."""
    could_be_pixels: bool = False
    unrounded: Array | None = None
    """The real values that were quantized, if any were."""


@dataclass(frozen=True)
class Batch:
    """The samples that a file holds for one input."""

    count: Callable[[int | None], int]
    """Counts the samples. It may stop once it reaches its argument."""
    read: Callable[[int], Reading]

    @classmethod
    def of(cls, count: int, read: Callable[[int], Reading]) -> Batch:
        return cls(lambda _: count, read)


@dataclass(frozen=True)
class Wanted:
    """An input, and the file that is meant for it."""

    index: int
    info: TensorInfo
    where: str
    conversion: Conversion
    pixels_for: TensorInfo | None = None
    """The model's input, while `info` describes the pixels that are read for it."""
    is_quiet: bool = False
    allows_pixels: bool = True
    """Whether --pixels would apply to this file. It may be for another input's."""

    @property
    def takes_image(self) -> bool:
        """Whether it has a height and a width, and channels first, last or not at all."""
        shape = self.info.shape
        sides = [size for size in shape if size != 1]
        if len(shape) > 4 or len(sides) not in (2, 3) or not self.size:
            return False
        return len(sides) == 2 or sides[0] in (3, 4) or sides[2] in (3, 4)

    @property
    def size(self) -> int:
        return math.prod(self.info.shape)

    @property
    def quantizes(self) -> bool:
        return self.conversion.quantize and self.info.quantization is not None

    def say(self, what: str) -> None:
        if not self.is_quiet:
            self.conversion.say(self.where, what)

    def refuse(self, why: str) -> UsageError:
        label = f"input {self.index} ({self.info.name!r})"
        kind = str(self.info)
        if self.pixels_for:
            kind = f"{self.pixels_for}, read from pixels of {self.info}"
        return UsageError(f"{self.where}: {label} is {kind}, but {why}")

    def pixels_option(self) -> str:
        """The ranges of --pixels that the input can hold, as advice."""
        has_colours = self.takes_image and 3 in self.info.shape
        ranges = [name for name in PIXEL_RANGES if has_colours or name != "imagenet"]
        if self.info.dtype.kind != "f" and not self.info.quantization:
            ranges = ["0..255"]
        elif quantization := self.info.quantization:
            limits = np.iinfo(self.info.dtype)
            ends = {"0..255": (0, 255), "0..1": (0, 1), "-1..1": (-1, 1), "imagenet": (-2, 2.5)}
            fitting = []
            for name in ranges:
                low, high = (quantization.steps(np.full(self.info.shape, e)) for e in ends[name])
                # A range that uses few of the steps is not the one that the input was made for.
                uses_most = np.max(high - low) > (int(limits.max) - int(limits.min)) / 2
                if uses_most and not count_far_outside(np.stack([low, high]), self.info):
                    fitting.append(name)
            ranges = fitting or ranges
        return "--pixels " + " or ".join(ranges)

    def stored(self, values: Array, *, may_round: bool = False, integers: bool = False) -> Reading:
        """Converts values to the input's type, and refuses to change any.

        `may_round` allows rounding to a float type, which decimal text needs. `integers` says
        that the text had no decimal points.
        """
        dtype = self.info.dtype
        if self.quantizes:
            return self.quantized(values)
        if values.dtype == dtype or values.dtype.name == dtype.name:  # Names are slow.
            return Reading(self, values)
        if may_round and dtype.kind == "f":
            with np.errstate(over="ignore"):
                rounded = values.astype(dtype)
            if np.any(np.isinf(rounded) & np.isfinite(values)):
                raise self.refuse("the file has a value that is too large for it")
            return Reading(self, rounded)
        cast = cast_exactly(values, dtype)
        if cast is None:
            kind = "" if may_round else f"{values.dtype.name} "
            raise self.refuse(f"the file's {kind}values do not all fit it: {self._advice(values)}")
        is_picture = values.dtype == np.uint8 and self.takes_image and self.info.quantization
        if is_picture and not self.conversion.stored:
            remedy = f"Add {self.pixels_option()}" if self.allows_pixels else "Save them as PNG"
            raise self.refuse(
                f"the file's uint8 values could be pixels or stored values. {remedy} if "
                "they are pixels, or --stored if they are not"
            )
        doubtful = self._could_be_real(cast, integers or values.dtype.kind != "f")
        if not may_round and not doubtful:
            self.say(f"converted {values.dtype.name} to {dtype.name}; no value changed")
        return Reading(self, cast, could_be_real=doubtful)

    def _advice(self, values: Array) -> str:
        """Names only the options that would make these values fit."""
        if self.pixels_for:
            return "pixels are whole numbers from 0 to 255. Leave out --pixels for other values"
        quantization = self.info.quantization
        if not quantization or values.dtype.kind not in "biuf" or not np.isfinite(values).all():
            return f"save them as {self.info.dtype.name}, since a cast would change them"
        outside = count_far_outside(quantization.steps(values), self.info)
        remedies = []
        if outside <= MAX_CLIPPED_SHARE * values.size:
            remedies.append("if these are real values, add --quantize")
        elif outside < values.size / 2:
            remedies.append(
                f"if these are real values, add --quantize --clip, which clips {outside:,} of them"
            )
        if self.allows_pixels and are_bytes(values) and (self.takes_image or not remedies):
            remedies.append(f"if they are pixels, add {self.pixels_option()}")
        if are_bytes(values) and self.info.dtype == np.int8 and values.dtype != np.uint8:
            remedies.append("if they are int8 values printed without a sign, print them with %d")
        return "; ".join(remedies) or (
            f"they lie from {values.min():.4g} to {values.max():.4g}, and its real range is "
            f"{real_range(self.info)}. Scale them as in training, and then add --quantize"
        )

    def _could_be_real(self, whole: Array, integers: bool) -> bool:
        if not self.info.quantization or self.conversion.stored:
            return False
        steps = self.info.quantization.steps(whole)
        if np.array_equal(steps, whole):
            return False
        if whole.min() >= 0 and whole.max() <= 1:
            return True
        # Integers are real values only as counts or pixels, which leave half of int8 unused.
        if integers and (whole.dtype.kind == "u" or whole.min() < 0):
            return False
        return count_far_outside(steps, self.info) <= MAX_CLIPPED_SHARE * whole.size

    def quantized(self, real: Array) -> Reading:
        quantization = self.info.quantization
        assert quantization is not None
        if real.dtype.kind not in "biuf" or not np.isfinite(real).all():
            raise self.refuse("the file has values that are not finite numbers, to be quantized")
        steps = quantization.steps(real)
        self.say(f"quantized real values to {self.info.dtype.name} for input {self.index}")
        stored = quantization.quantize(real, self.info.dtype)
        clipped = int(np.count_nonzero(stored != steps))
        outside = count_far_outside(steps, self.info)
        could_be_pixels = bool(outside) and self.allows_pixels and are_bytes(real)
        return Reading(
            self, stored, clipped, outside, could_be_pixels=could_be_pixels, unrounded=real
        )

    def split(self, flat: Array, unit: str = "values") -> Array:
        """Values without a shape, as a batch in row-major order."""
        if flat.size == 0 or self.size == 0 or flat.size % self.size:
            raise self.refuse(f"the file has {flat.size:,} {unit} where it takes {self.size:,}")
        return flat.reshape(-1, *self.info.shape)


class Content(ABC):
    is_image = False

    @property
    def holds_packed_pixels(self) -> bool:
        return False

    def part(self, name: str) -> Content | None:
        """The array of that name, if it holds several and chooses among them by itself."""
        return None

    @abstractmethod
    def batch(self, wanted: Wanted) -> Batch:
        """Refuses what cannot be one or more samples of that input."""


@dataclass(frozen=True)
class Shaped(Content):
    """An array that knows its shape and type."""

    view: Callable[[], Array]
    stream: Callable[[], Rows | None] = lambda: None
    """Reads a large batch without loading or unpacking all of it."""

    def outline(self) -> Array:
        """An array of its shape and type, whose values are not to be used."""
        rows = self.stream()
        return rows.outline if rows else self.view()

    def batch(self, wanted: Wanted) -> Batch:
        array, shape = self.outline(), wanted.info.shape
        has_batch_axis = shape[:1] == (1,)
        if has_batch_axis and array.shape == shape[1:]:
            wanted.say(f"added the batch axis of input {wanted.index}")
        elif array.shape != shape:
            is_batch = array.shape[1:] == shape or (has_batch_axis and array.shape[1:] == shape[1:])
            if not is_batch or array.size == 0:
                raise wanted.refuse(f"the file holds {describe(array.dtype, array.shape)}")
        if wanted.quantizes and array.dtype.name == wanted.info.dtype.name:
            raise wanted.refuse("the file is of that type already: leave out --quantize")
        count = array.size // wanted.size if wanted.size else 1

        def read(index: int) -> Reading:
            if count == 1:
                sample = np.array(self.view())
            elif rows := self.stream():
                sample = rows.read(index)
            else:
                sample = read_rows(self.view(), [index])
            return wanted.stored(sample.reshape(shape))

        return Batch.of(count, read)
