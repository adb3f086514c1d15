"""A clock's ticks as a Timing message."""

from __future__ import annotations

from collections.abc import Sequence

from nodestep_proto.generated import types_pb2 as types


def timing_of(clock: types.Counter, ticks: Sequence[int], number: int) -> types.Timing:
    """Each of `ticks` is one repeat, of `number` calls."""
    seconds = [each / clock.frequency_hz / number for each in ticks]
    return types.Timing(results_seconds=seconds, number=number, clock=clock, ticks=ticks)
