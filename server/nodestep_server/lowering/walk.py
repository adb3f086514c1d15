"""Strided views of a tensor, as the routes of runtime_c/kernels/params/walk.h."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from nodestep_server.c_runtime import lib
from nodestep_server.lowering.binding import Unsupported


@dataclass(frozen=True)
class View:
    """Like a numpy view. `start` and the strides count elements."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    start: int = 0

    @classmethod
    def of(cls, shape: Sequence[int]) -> View:
        return cls(tuple(shape), tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))))

    def with_axes(self, axes: Iterable[int]) -> View:
        """These axes in this order: a transpose, if none is left out."""
        order = list(axes)
        shape = tuple(self.shape[axis] for axis in order)
        return View(shape, tuple(self.strides[axis] for axis in order), self.start)

    def sliced(self, ranges: Sequence[range]) -> View:
        pairs = list(zip(ranges, self.strides, strict=True))
        return View(
            tuple(map(len, ranges)),
            tuple(taken.step * stride for taken, stride in pairs),
            self.start + sum(taken.start * stride for taken, stride in pairs if taken),
        )

    def broadcast_to(self, shape: Sequence[int]) -> View:
        added = len(shape) - len(self.shape)
        if added < 0 or any(
            m not in (1, n) for m, n in zip(self.shape, shape[added:], strict=True)
        ):
            raise Unsupported(f"the shape {list(self.shape)} does not broadcast to {list(shape)}")
        pairs = zip(self.shape, self.strides, strict=True)
        strides = (0,) * added + tuple(0 if size == 1 else stride for size, stride in pairs)
        return replace(self, shape=tuple(shape), strides=strides)

    def walk(self) -> dict[str, Any]:
        """The fields of an ns_walk, with as few loops as can do it. `start` is not among them."""
        loops: list[tuple[int, int]] = []
        for size, stride in zip(reversed(self.shape), reversed(self.strides), strict=True):
            if loops and stride == loops[-1][0] * loops[-1][1]:
                loops[-1] = (loops[-1][0] * size, loops[-1][1])
            elif size != 1:
                loops.append((size, stride))
        if not loops or 0 in self.shape:
            loops = [(math.prod(self.shape), 1)]
        if len(loops) > lib.NS_MAX_WALK_RANK:
            raise Unsupported(f"it needs {len(loops)} loops; the limit is {lib.NS_MAX_WALK_RANK}")
        return {"rank": len(loops), "axes": loops}


def along_axis(shape: Sequence[int], axis: int) -> dict[str, int]:
    """The fields of an ns_along_axis."""
    outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    return {"outer": outer, "size": shape[axis], "inner": inner}
