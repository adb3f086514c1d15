"""Reference multipliers in the form that the DSP kernels apply."""

from __future__ import annotations

import numpy as np

from nodestep_server.c_runtime import lib
from nodestep_server.model.graph import Array


def channel_table(biases: Array, multipliers: Array, largest_sum: int) -> Array | None:
    """Rows of ns_dsp_channel, or None where only the reference kernel gives the right integers."""
    mantissas, shifts = np.broadcast_to(multipliers, (len(biases), 2)).T
    # A multiplier of zero has no such form, but 2^-32 takes every sum to zero as well.
    fractions = 2 * np.where(mantissas == 0, 2**30, mantissas.astype(np.int64)) - 2**32
    right_shifts = np.where(mantissas == 0, 31, -shifts)
    if largest_sum >= lib.NS_DSP_SUM_LIMIT or right_shifts.min() < 1:
        return None
    return np.stack([biases, fractions, right_shifts - 1], axis=1).astype(np.int32)
