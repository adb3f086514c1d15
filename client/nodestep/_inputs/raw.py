"""Bytes as they lie in the target's memory, with nothing to say what type they are."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from nodestep._inputs.content import Batch, Content, Reading, Wanted
from nodestep._inputs.source import Source
from nodestep._model import Array

_INSPECTED_BYTES = 1 << 20
_RGB565_ADVICE = "If it is an RGB565 frame, add --rgb565 little or big, for the order of its bytes"


@dataclass(frozen=True)
class Raw(Content):
    source: Source

    def batch(self, wanted: Wanted) -> Batch:
        dtype = np.dtype("<f4") if wanted.quantizes else wanted.info.dtype
        size, sample_bytes = self.source.size, wanted.size * dtype.itemsize
        is_frame = _could_be_rgb565(size, wanted)
        if not sample_bytes or size % sample_bytes:
            advice = ""
            if is_frame:
                advice = f". {_RGB565_ADVICE}"
            elif size % 2 == 0 and wanted.takes_image and len(wanted.info.shape) == 4:
                advice = ". For a camera's frame, see --resolution and --rgb565"
            raise wanted.refuse(
                f"the file has {size:,} bytes where it takes {sample_bytes:,}{advice}"
            )
        if not wanted.conversion.stored:
            if is_frame and size > sample_bytes:
                raise wanted.refuse(
                    f"the file could be 2 samples or one frame. {_RGB565_ADVICE}; if it is "
                    f"{dtype.name}, add --stored"
                )
            self._refuse_wider_floats(wanted, dtype)
        wanted.say(f"read as raw little-endian {dtype.name}")

        def read(index: int) -> Reading:
            data = self.source.read(index * sample_bytes, sample_bytes)
            return wanted.stored(wanted.split(np.frombuffer(data, dtype))[0, ...])

        return Batch.of(size // sample_bytes, read)

    def _refuse_wider_floats(self, wanted: Wanted, dtype: np.dtype[Any]) -> None:
        """The size alone is ambiguous: one float32 sample is as long as four int8 samples."""
        values = self.source.size // wanted.size
        for wider in (np.dtype("<f4"), np.dtype("<f8")):
            if wider.itemsize <= dtype.itemsize or values % wider.itemsize:
                continue
            start = self.source.read(0, _INSPECTED_BYTES)
            if not _are_plausible(np.frombuffer(start, wider)):
                continue
            if dtype.kind == "f" and not _look_like_halves(np.frombuffer(start, dtype)):
                continue
            remedy = f"If it is {wider.name}, save it as .npy"
            if wider.itemsize == 4 and wanted.info.quantization:
                remedy = "If it is float32, add --quantize"
            if not wanted.quantizes:
                remedy += f"; if it is {dtype.name}, add --stored"
            raise wanted.refuse(
                f"the file could be {values // dtype.itemsize:,} samples of {dtype.name} or "
                f"{values // wider.itemsize:,} of {wider.name}. {remedy}"
            )


def _could_be_rgb565(size: int, wanted: Wanted) -> bool:
    shape = wanted.info.shape
    if len(shape) != 4 or not wanted.takes_image or wanted.conversion.rgb565:
        return False
    return any(size * channels == 2 * wanted.size for channels in {shape[1], shape[3]} & {1, 3})


def _are_plausible(floats: Array) -> bool:
    """Other bytes, when read as floats, are mostly astronomically large or small."""
    with np.errstate(invalid="ignore"):
        sizes = np.abs(floats[floats != 0].astype(np.float64))
        return bool(np.count_nonzero((sizes > 1e-12) & (sizes < 1e12)) >= 0.9 * sizes.size)


def _look_like_halves(floats: Array) -> bool:
    """Whether they look like the halves of wider floats, whose low half is noise or zero."""
    with np.errstate(invalid="ignore"):
        return not _are_plausible(floats) or bool(floats[1::2].any() and not floats[::2].any())
