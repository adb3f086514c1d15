"""As `tvm.nd`. An array lives in this process, whichever device it names."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from nodestep._model import Array
from nodestep._rpc.events import notice
from nodestep._rpc.transfer import cast_exactly
from nodestep.compat.tvm._device import Device, cpu
from nodestep.compat.tvm._errors import ShapeError
from nodestep_proto.tensors import describe

__all__ = ["NDArray", "array", "empty"]


class NDArray:
    """Made by `array` and `empty`."""

    def __init__(self, value: Array, device: Device | None = None) -> None:
        self._value = value
        self.device = device or cpu()

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._value.shape)

    @property
    def dtype(self) -> str:
        return str(self._value.dtype.name)

    def numpy(self) -> Array:
        return self._value.copy()

    asnumpy = numpy

    def copyfrom(self, source_array: Any) -> NDArray:
        self._value[...] = fitted("the array", source_array, self._value.dtype, self.shape)
        return self

    def copyto(self, target: NDArray | Device) -> NDArray:
        return array(self, target) if isinstance(target, Device) else target.copyfrom(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._value, dtype)

    def __repr__(self) -> str:
        return f"<tvm.nd.NDArray shape={self.shape}, {self.device}>\n{self._value!r}"

    def __str__(self) -> str:
        return str(self._value)


def array(arr: Any, device: Device | None = None) -> NDArray:
    return NDArray(as_numpy(arr).copy(), device)


def empty(shape: Sequence[int], dtype: Any = "float32", device: Device | None = None) -> NDArray:
    return NDArray(np.zeros(tuple(shape), bool if dtype == "uint1" else dtype), device)


def as_numpy(value: Any) -> Array:
    return np.asarray(value.numpy() if hasattr(value, "numpy") else value)


def fitted(label: str, value: Any, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Array:
    """A copy of `value` in this type. TVM casts too, but does not say when values change."""
    given = as_numpy(value)
    if given.shape != shape or given.dtype.kind not in "biuf":
        raise ShapeError(
            f"{label} is {describe(dtype, shape)}, but the value given is "
            f"{describe(given.dtype, given.shape)}"
        )
    exact = given.copy() if given.dtype == dtype else cast_exactly(given, dtype)
    if exact is not None:
        return exact
    notice(f"{label} is {dtype.name}: casting the {given.dtype.name} given changed its values")
    with np.errstate(all="ignore"):
        return given.astype(dtype)
