"""What a benchmark keeps of a model's outputs, to notice a kernel that is fast but wrong."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from nodestep._model import Array, TensorInfo
from nodestep_proto.support.rounding import Rules, differing, distance

_MAX_VALUES = 4096
_BLOCKS = 1024
_QUANTIZED_STEPS = 1


@dataclass(frozen=True)
class Output:
    digest: str
    values: tuple[float, ...]
    """All of them or, of a large output, each block's minimum, then mean, then maximum."""


def digest_of(arrays: Iterable[Array]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(array.tobytes())
    return digest.hexdigest()


def record(array: Array) -> Output:
    values = array.astype(np.float64).ravel()
    if values.size > _MAX_VALUES:
        blocks = np.array_split(values, _BLOCKS)
        with np.errstate(all="ignore"):
            values = np.array([how(each) for how in (np.min, np.mean, np.max) for each in blocks])
    return Output(digest_of([array]), tuple(values.tolist()))


def difference(tensor: TensorInfo, before: Output, after: Output) -> str | None:
    """How the output differs, if by more than sound kernels may round apart."""
    if before.digest == after.digest:
        return None
    expected, found = np.array(before.values), np.array(after.values)
    if expected.shape != found.shape:
        return "has another size than in the baseline"
    if tensor.dtype.kind == "f":
        allowed = Rules().float_limit(tensor, expected)
    elif tensor.quantization:
        allowed = _QUANTIZED_STEPS
    else:
        return "differs from the baseline's"
    worst = distance(found, expected)[differing(found, expected)].max(initial=0)
    if worst <= allowed:
        return None
    if not np.isfinite(worst):
        return "differs from the baseline's in a NaN or an infinity"
    return f"differs from the baseline's by {worst:.3g}, where rounding explains {allowed:.3g}"
