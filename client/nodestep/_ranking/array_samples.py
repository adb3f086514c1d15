"""The data sets that `validate` and `rank` take from Python: arrays, or any iterable."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from nodestep._compare.data_sets import given_samples
from nodestep._inputs.content import MAX_CLIPPED_SHARE, count_far_outside, real_range
from nodestep._inputs.data_set import SURVEYED, Sample
from nodestep._model import Array, TensorInfo
from nodestep._reports.tensor_names import find_index
from nodestep._session import Session
from nodestep_proto.errors import UsageError

Samples = Iterable[Any] | Mapping[Any, Any]


def array_samples(session: Session, samples: Samples) -> tuple[Iterator[Sample], int]:
    """They are read as they are used. With them comes their number, or 0 if that is unknown."""
    if not isinstance(session, Session):
        raise UsageError(f"expected a session from nodestep.open, not a {type(session).__name__}")
    if isinstance(samples, str | bytes | os.PathLike) or not _can_iterate(samples):
        raise UsageError(
            f"samples are an array or an iterable, not a {type(samples).__name__}: load a file "
            "first, as with numpy.load"
        )
    rows: Iterable[Any] = samples
    count = operator.length_hint(samples)
    if isinstance(samples, Mapping):
        columns = dict(samples)
        lengths = set(map(operator.length_hint, columns.values()))
        if len(lengths) != 1:
            raise UsageError("a dict of samples needs an array of the same length for each input")
        count = lengths.pop()
        rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    return _samples(session, rows), count


def _samples(session: Session, rows: Iterable[Any]) -> Iterator[Sample]:
    fitters = list(map(_Fitter, session.inputs))
    for sample in given_samples(session, _fitted(session, fitters, rows)):
        given = enumerate(fitter.unrounded for fitter in fitters)
        unrounded = {k: values for k, values in given if values is not None}
        yield replace(sample, unrounded=unrounded.copy)


def _can_iterate(samples: object) -> bool:
    return isinstance(samples, Iterable) or hasattr(samples, "__getitem__")


def _fitted(session: Session, fitters: list[_Fitter], rows: Iterable[Any]) -> Iterator[Any]:
    for number, row in enumerate(rows, 1):
        if isinstance(row, Mapping):
            names = session.model.input_names
            yield {key: fitters[find_index(names, key)].fit(value) for key, value in row.items()}
        elif not isinstance(row, list | tuple):
            yield [fitters[0].fit(row)] if len(fitters) == 1 else row
        elif len(row) == len(fitters):
            yield [fitter.fit(value) for fitter, value in zip(fitters, row, strict=True)]
        else:
            raise UsageError(
                f"sample {number - 1} has {len(row)} parts, but the model has {len(fitters)} "
                "input(s): give an array for each input, and any labels separately"
            )
        if number % SURVEYED == 0:
            for fitter in fitters:
                fitter.require_little_clipping()
    for fitter in fitters:
        fitter.require_little_clipping()


class _Fitter:
    """Adds a missing batch axis of one, and quantizes real values."""

    def __init__(self, tensor: TensorInfo) -> None:
        self._tensor = tensor
        self._values = self._far_outside = 0
        self.unrounded: Array | None = None
        """A copy of the last value, if that was quantized."""

    def fit(self, value: Any) -> Any:
        self.unrounded = None
        if not hasattr(value, "__array__"):
            return value
        tensor, array = self._tensor, np.asanyarray(value)
        if (1, *array.shape) == tensor.shape:
            array = array[np.newaxis]
        if array.dtype.kind != "f" or array.shape != tensor.shape or np.ma.is_masked(array):
            return array
        if tensor.dtype.kind == "f" or not tensor.quantization:
            return array
        if not np.isfinite(array).all():
            raise UsageError(f"a sample holds NaN or infinity, which input {tensor.name!r} cannot")
        self.unrounded = np.array(array)
        self._values += array.size
        self._far_outside += count_far_outside(tensor.quantization.steps(array), tensor)
        return tensor.quantization.quantize(array, tensor.dtype)

    def require_little_clipping(self) -> None:
        if self._far_outside > MAX_CLIPPED_SHARE * self._values:
            raise UsageError(
                f"{self._far_outside:,} of {self._values:,} values lie outside the real range of "
                f"input {self._tensor.name!r}, {real_range(self._tensor)}. Scale them as in "
                f"training, or give {self._tensor.dtype.name} arrays if they are stored values"
            )
