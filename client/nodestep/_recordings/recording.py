"""What a dump or a log holds, whatever its format."""

from __future__ import annotations

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from nodestep._causes import WrongInput
from nodestep._model import Array
from nodestep._recordings.pass_start import PassStart
from nodestep_proto.tensors import wire_bytes


def digest(array: Array) -> int:
    return zlib.crc32(wire_bytes(array))


@dataclass(frozen=True)
class Digest:
    """All that is known of a tensor that was not recorded whole."""

    crc32: int
    is_incomplete: bool = False
    """Whether the tensor was printed, and some of it was lost."""


@dataclass(frozen=True)
class RecordedPass:
    name: str
    inputs: Sequence[Array]
    tensors: Mapping[int, Array | Digest]
    """The nodes' outputs, by the index of the model's tensor. Any of them may be absent."""
    carries: bool = False
    """Whether it began with the state that the pass before it left."""
    outputs: Mapping[int, Array] = field(default_factory=dict)
    """The graph's outputs as the pass left them, by the index of the model's tensor."""


@dataclass(frozen=True)
class Recording:
    name: str
    passes: Sequence[RecordedPass]
    notes: Sequence[str] = ()
    gaps: Sequence[str] = ()
    """Passes that were cut short or left out, so that the recording cannot clear its source."""
    kernels: Sequence[str] = ()
    """What ran each node, if that is known."""
    is_of_another_file: bool = False
    wrong_inputs: Sequence[WrongInput] = ()
    start: PassStart | None = None
    """What it began with, if it says so."""
    is_of_an_engine: bool = False
