"""Samples that are read as they are used, and the mistakes that only several samples show."""

from __future__ import annotations

import gc
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import overload

from nodestep._inputs.content import MAX_CLIPPED_SHARE, Reading, real_range
from nodestep._inputs.numpy_files import ArrayFile
from nodestep._model import Array

SURVEYED = 32
"""Samples read before the first check, so that one blank or extreme sample causes no refusal."""
_COLLECT_EVERY = 64
"""Each `numpy.load` leaves a reference cycle behind, and our commands seldom collect garbage."""


@dataclass(frozen=True)
class Sample:
    name: str
    read: Callable[[], list[Array]]
    unrounded: Callable[[], Mapping[int, Array]] = dict
    """By input, the real values that were quantized for it. A float model takes these."""

    @property
    def inputs(self) -> list[Array]:
        """Files are read each time, so that a data set need not fit in memory."""
        return self.read()


@dataclass(frozen=True)
class Origin:
    """Where a data set's samples come from."""

    name: Callable[[int], str]
    read: Callable[[int], list[Reading]]
    count: Callable[[int | None], int]
    """Counts the samples. It may stop once it reaches its argument."""
    is_folder: bool = False
    labels: Sequence[str] | ArrayFile | None = None
    """Those that the data set carries: a class's name or number for each sample, or an array."""


class DataSet(Sequence[Sample]):
    """The first `limit` samples of an origin."""

    def __init__(self, origin: Origin, limit: int | None) -> None:
        self.origin = origin
        count = origin.count(limit)
        self._length = min(count, limit or count)
        self._last: tuple[int, list[Reading]] = 0, origin.read(0)
        self._tallies = [_Tally(reading) for reading in self._last[1]]
        self._tallied = 0
        for index in range(min(self._length, SURVEYED)):
            self._read(index)

    def __len__(self) -> int:
        return self._length

    @overload
    def __getitem__(self, index: int) -> Sample: ...
    @overload
    def __getitem__(self, index: slice) -> list[Sample]: ...
    def __getitem__(self, index: int | slice) -> Sample | list[Sample]:
        chosen = range(self._length)[index]
        if isinstance(chosen, range):
            return [self[each] for each in chosen]
        name = self.origin.name(chosen)
        return Sample(name, partial(self._read, chosen), partial(self._unrounded, chosen))

    def _unrounded(self, index: int) -> dict[int, Array]:
        if self._last[0] != index:
            self._read(index)
        given = enumerate(reading.unrounded for reading in self._last[1])
        return {k: values for k, values in given if values is not None}

    def _read(self, index: int) -> list[Array]:
        if self._last[0] != index:
            self._last = index, self.origin.read(index)
            if index % _COLLECT_EVERY == _COLLECT_EVERY - 1:
                gc.collect(0)
        readings = self._last[1]
        if index == self._tallied:
            self._tallied += 1
            for tally, reading in zip(self._tallies, readings, strict=True):
                tally.add(reading)
                if self._tallied >= min(self._length, SURVEYED):
                    tally.check()
                if self._tallied in (SURVEYED, self._length):
                    tally.report()
        return [reading.values for reading in readings]


class _Tally:
    """Counts one input's clipped and ambiguous values over the samples read so far."""

    def __init__(self, first: Reading) -> None:
        self._wanted = first.wanted
        self._values = self._clipped = self._far_outside = self._reported = 0
        self._could_be_real, self._could_be_pixels = True, False

    def add(self, reading: Reading) -> None:
        self._values += reading.values.size
        self._clipped += reading.clipped
        self._far_outside += reading.far_outside
        self._could_be_real &= reading.could_be_real
        if reading.far_outside:
            self._wanted, self._could_be_pixels = reading.wanted, reading.could_be_pixels

    def check(self) -> None:
        wanted = self._wanted
        if self._could_be_real:
            raise wanted.refuse(
                "the file's whole numbers could be real values or stored ones. Add --quantize if "
                f"they are real, or --stored if they are {wanted.info.dtype.name} values already"
            )
        if self._far_outside > MAX_CLIPPED_SHARE * self._values and not wanted.conversion.clip:
            cause = "Scale them as in training"
            if wanted.conversion.audio:
                cause = "Check --audio"
            elif (wanted.conversion.pixels and wanted.allows_pixels) or self._could_be_pixels:
                cause = f"For pixels, give {wanted.pixels_option()}"
            raise wanted.refuse(
                f"{self._clipped:,} of {self._values:,} values lie outside its real range, "
                f"{real_range(wanted.info)}. {cause}, or add --clip if they are meant to saturate"
            )

    def report(self) -> None:
        if self._clipped > self._reported:
            self._reported = self._clipped
            self._wanted.say(
                f"{self._clipped:,} of {self._values:,} values lay outside the range of input "
                f"{self._wanted.index}, and were clipped"
            )
