"""Tuners for Cortex-M cores with Helium. Layouts: runtime_c/kernels/params/dsp.h."""

from __future__ import annotations

import numpy as np

from nodestep_server.lowering.tuned.micro import arithmetic, floats, weighted
from nodestep_server.lowering.tuned.micro.weighted import Layout
from nodestep_server.model.graph import Array


def _in_lanes(channels: Array) -> Array:
    """A vector of biases, one of mantissas and one of left shifts for each four channels."""
    biases, fractions, shifts = channels.astype(np.int64).T
    table = np.stack([biases, (fractions + 2**32) // 2, -1 - shifts])
    return np.ascontiguousarray(table.reshape(3, -1, 4).transpose(1, 0, 2), np.int32)


def _even_then_odd(channels: Array) -> Array:
    """Widening products come in this order, for each eight channels."""
    return _in_lanes(channels.reshape(-1, 4, 2, 3).transpose(0, 2, 1, 3).reshape(-1, 3))


_PRODUCT = Layout(4, 16, arrange_channels=_in_lanes)
_DEPTHWISE = Layout(8, 1, arrange_channels=_even_then_odd)

weighted.register("helium", conv=_PRODUCT, patches=1, depthwise=_DEPTHWISE, dense=_PRODUCT)
arithmetic.register("helium", multiplies=False)
floats.register("helium")
