"""What TVM's driver tells the server. This module does not need TVM."""

from __future__ import annotations

import struct
from typing import NamedTuple

from nodestep_server.backends.engines.drivers.base import Array, Layout

PROGRESS = struct.Struct("<I?")
"""How many calls have finished, and whether the next has begun. It is kept in a file, so that it
outlives a crash."""


class Parameter(NamedTuple):
    name: str
    dtype: str
    sizes: list[int | str | None] | None
    """Sizes with the same text are equal, and None is any size. No list means any rank."""


class Call(NamedTuple):
    """Tensors are numbered as they appear in a pass, from the function's parameters on."""

    function: str
    inputs: list[int]
    input_shapes: list[tuple[int, ...]]
    """As the call sees them, which may be through a reshaped view."""
    outputs: list[int]
    output_layouts: list[Layout]


class Listing(NamedTuple):
    calls: list[Call]
    constants: dict[int, Array]
    outputs: list[int]
