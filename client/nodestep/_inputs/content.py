"""What a file holds, and how it becomes values for one input."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nodestep._inputs.conversion import Conversion
from nodestep._inputs.numpy_files import read_row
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

    @property
    def size(self) -> int:
        return math.prod(self.info.shape)

    @property
    def quantizes(self) -> bool:
        return self.conversion.quantize and self.info.quantization is not None

    def say(self, what: str) -> None:
        self.conversion.say(self.where, what)

    def refuse(self, why: str) -> UsageError:
        label = f"input {self.index} ({self.info.name!r})"
        return UsageError(f"{self.where}: {label} is {self.info}, but {why}")

    def stored(self, values: Array, *, may_round: bool = False, integers: bool = False) -> Reading:
        """Converts values to the input's type, and refuses to change any.

        `may_round` allows rounding to a float type, which decimal text needs. `integers` says
        that the text had no decimal points.
        """
        dtype = self.info.dtype
        if self.quantizes:
            return self.quantized(values)
        if values.dtype.name == dtype.name:
            return Reading(self, values)
        if may_round and dtype.kind == "f":
            with np.errstate(over="ignore"):
                rounded = values.astype(dtype)
            if np.any(np.isinf(rounded) & np.isfinite(values)):
                raise self.refuse("the file has a value that is too large for it")
            return Reading(self, rounded)
        cast = cast_exactly(values, dtype)
        if cast is None:
            hint = f"save them as {dtype.name}, since a cast would change them"
            if self.info.quantization:
                hint = "if these are real values, add --quantize"
            raise self.refuse(f"the file's {values.dtype.name} values do not all fit it: {hint}")
        doubtful = self._could_be_real(cast, integers or values.dtype.kind != "f")
        if not may_round and not doubtful:
            self.say(f"converted {values.dtype.name} to {dtype.name}; no value changed")
        return Reading(self, cast, could_be_real=doubtful)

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
        return Reading(self, stored, clipped, count_far_outside(steps, self.info))

    def split(self, flat: Array, unit: str = "values") -> Array:
        """Values without a shape, as a batch in row-major order."""
        if flat.size == 0 or self.size == 0 or flat.size % self.size:
            raise self.refuse(f"the file has {flat.size:,} {unit} where it takes {self.size:,}")
        return flat.reshape(-1, *self.info.shape)


class Content(ABC):
    is_image = False

    @abstractmethod
    def batch(self, wanted: Wanted) -> Batch:
        """Refuses what cannot be one or more samples of that input."""


@dataclass(frozen=True)
class Shaped(Content):
    """An array that knows its shape and type."""

    view: Callable[[], Array]

    def batch(self, wanted: Wanted) -> Batch:
        array, shape = self.view(), wanted.info.shape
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
            sample = read_row(self.view(), index) if count > 1 else np.array(self.view())
            return wanted.stored(sample.reshape(shape))

        return Batch.of(count, read)
