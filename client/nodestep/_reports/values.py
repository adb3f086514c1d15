"""Tensors' values, for people and for JSON."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from typing import Any

import numpy as np

from nodestep._model import Array, Model

_MAX_SHOWN = 128


def format_values(array: Array, indent: str = "  ") -> str:
    """Axes of size one are left out, and the middle of a large tensor."""
    width = shutil.get_terminal_size().columns
    text = np.array2string(np.squeeze(array), width, threshold=_MAX_SHOWN, prefix=indent)
    return indent + text


def real_outputs(model: Model, outputs: Sequence[Array]) -> list[Array]:
    return [
        info.quantization.dequantize(array) if info.quantization else array
        for info, array in zip(model.outputs, outputs, strict=True)
    ]


def values_as_json(array: Array) -> Any:
    """Nested lists. JSON has no NaN or infinity, so those are "nan", "inf" and "-inf"."""
    if array.dtype.kind != "f" or np.isfinite(array).all():
        return array.tolist()
    return np.where(np.isfinite(array), array.astype(object), array.astype(str)).tolist()
