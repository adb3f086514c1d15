"""Reads the outputs that a data set should give, and pairs a plain list with its samples."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nodestep._inputs.content import count_far_outside, real_range
from nodestep._inputs.data_set import DataSet
from nodestep._inputs.numpy_files import ArrayFile, open_arrays, read_rows
from nodestep._inputs.samples import numeric_order
from nodestep._inputs.source import Source
from nodestep._model import Array, Model, Quantization, TensorInfo
from nodestep._rpc.events import notice
from nodestep._rpc.transfer import cast_exactly
from nodestep_proto import CHUNK_BYTES
from nodestep_proto.errors import UsageError
from nodestep_proto.tensors import describe

_ROW_BYTES = 1024
"""What reading a row may take beyond its values."""


@dataclass(frozen=True)
class SampleNames:
    """Of the whole data set, however much of it is run."""

    names: Sequence[str]
    is_folder: bool = False
    order: str | None = None
    """How the user says that a list without names follows a folder: "numeric" or "text"."""

    @classmethod
    def of(cls, data: DataSet, order: str | None) -> SampleNames:
        origin = data.origin
        if order and not origin.is_folder:
            raise UsageError("--order is for a folder: the samples in one file have one order")
        return cls(list(map(origin.name, range(origin.count(None)))), origin.is_folder, order)

    def positions(self, path: Path, other_remedy: str = "") -> Sequence[int]:
        """Where each sample's answer stands in `path`, which has no names."""
        if not self.is_folder:
            return range(len(self.names))
        listed = sorted(self.names, key=numeric_order if self.order == "numeric" else str)
        if not self.order:
            # A file manager or `ls` may also ignore case.
            for rival in (sorted(listed, key=numeric_order), sorted(listed, key=str.casefold)):
                pairs = zip(listed, rival, strict=True)
                if pair := next((each for each in pairs if each[0] != each[1]), None):
                    raise UsageError(
                        f"{path} has no names, and the folder's files can be listed in two ways: "
                        f"{pair[0]!r} before {pair[1]!r}, or after it. Add --order text (1, 10, 2, "
                        f"as Python sorts) or --order numeric (1, 2, 10){other_remedy}"
                    )
        position = {name: index for index, name in enumerate(listed)}
        return [position[name] for name in self.names]


def read_expected(
    model: Model, path: Path, samples: SampleNames, used: int, clip: bool
) -> Callable[[Sequence[int]], list[list[Array]]]:
    """From samples' indices to their outputs. The first `used` are checked before any is run."""
    arrays, keys = open_arrays(Source.of(path)), model.output_names.keys
    outputs = []
    for index, tensor in enumerate(model.outputs):
        names = [
            name for name in (keys[index], f"output:{index}", f"arr_{index}") if name in arrays
        ]
        if not names and not len(arrays) == len(keys) == 1:
            raise UsageError(f"{path} has no array named {keys[index]!r} or 'output:{index}'")
        file = arrays[names[0]] if names else next(iter(arrays.values()))
        outputs.append(_ExpectedOutput(path, tensor, file, len(samples.names), clip))
    positions = samples.positions(path)

    def read(indices: Sequence[int]) -> list[list[Array]]:
        blocks = [output.read([positions[index] for index in indices]) for output in outputs]
        return [[block[k, ...] for block in blocks] for k in range(len(indices))]

    for output, tensor in zip(outputs, model.outputs, strict=True):
        step = CHUNK_BYTES // (tensor.nbytes + _ROW_BYTES) + 1
        for start in range(0, used, step):
            output.read(positions[start : min(start + step, used)])
    return read


class _ExpectedOutput:
    def __init__(
        self, path: Path, tensor: TensorInfo, file: ArrayFile, count: int, clip: bool
    ) -> None:
        self._path, self._tensor, self._file, self._clip = path, tensor, file, clip
        array, quantization = file.view(), tensor.quantization
        shapes = [(count, *tensor.shape)]
        shapes += [(count, *tensor.shape[1:])] if tensor.shape[:1] == (1,) else []
        shapes += [tensor.shape] if count == 1 else []
        if array.shape not in shapes:
            raise UsageError(
                f"{path} holds {describe(array.dtype, array.shape)}, but {count:,} samples of the "
                f"output {tensor.name!r} have the shape {list(shapes[0])}"
            )
        self._is_batch = count > 1
        self._rounds = array.dtype.kind == tensor.dtype.kind == "f"
        self._quantization: Quantization | None = None
        if self._rounds:
            if array.dtype.itemsize > tensor.dtype.itemsize:
                notice(f"{path}: rounded {array.dtype.name} to the output's {tensor.dtype.name}")
        elif array.dtype.kind == "f" and quantization and len(quantization.scales) == 1:
            self._quantization = quantization
            how = "quantized and clipped" if clip else "quantized"
            notice(f"{path}: took its floats as real values, and {how} them like {tensor.name!r}")

    def read(self, positions: Sequence[int]) -> Array:
        """With the samples along a further first axis."""
        path, tensor, whole = self._path, self._tensor, self._file.view()
        array = read_rows(whole, positions) if self._is_batch else np.array(whole)
        array = array.reshape(len(positions), *tensor.shape)
        if self._rounds:
            return array.astype(tensor.dtype)
        if self._quantization:
            return self._quantized(array, positions, self._quantization)
        cast = cast_exactly(array, tensor.dtype)
        if cast is None:
            raise UsageError(f"{path} has {array.dtype.name} values that {tensor} cannot hold")
        return cast

    def _quantized(
        self, real: Array, positions: Sequence[int], quantization: Quantization
    ) -> Array:
        path, tensor = self._path, self._tensor
        if not np.isfinite(real).all():
            raise UsageError(f"{path} holds NaN or infinity, which {tensor} cannot")
        steps = quantization.steps(real)
        if count_far_outside(steps, tensor) and not self._clip:
            k = next(k for k, each in enumerate(steps) if count_far_outside(each, tensor))
            position, low, high = positions[k], real[k].min(), real[k].max()
            raise UsageError(
                f"{path}[{position}] has values from {low:.4g} to {high:.4g}, but the "
                f"real range of {tensor.name!r} is {real_range(tensor)}. Clipped, they would agree "
                "with anything that saturates. Add --clip-expected if that is meant, or save them "
                f"as {tensor.dtype.name} if they are stored values"
            )
        return quantization.quantize(real, tensor.dtype)
