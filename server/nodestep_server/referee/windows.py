"""Convolutions and pools over any number of spatial axes, with the channels last."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nodestep_server.model.graph import Array


class Axis(NamedTuple):
    size: int
    """Of the window."""
    stride: int
    dilation: int
    before: int
    """The padding."""
    places: int
    """How many places the window takes."""

    @property
    def extent(self) -> int:
        return (self.size - 1) * self.dilation + 1

    @property
    def span(self) -> int:
        """From the start of the first window to the end of the last."""
        return (self.places - 1) * self.stride + self.extent

    def centred(self, length: int, odd_first: bool = False) -> Axis:
        """With the padding that an input of this length needs shared between its two ends."""
        return self._replace(before=(max(self.span - length, 0) + odd_first) // 2)


def windows(x: Array, axes: Sequence[Axis], fill: float = 0) -> Array:
    """A view with the axes batch, places..., channel, window...."""
    lengths = zip(axes, x.shape[1:-1], strict=True)
    margins = [(axis.before, max(axis.span - axis.before - length, 0)) for axis, length in lengths]
    if any(map(any, margins)):
        x = np.pad(x, [(0, 0), *margins, (0, 0)], constant_values=fill)
    view = sliding_window_view(x, [axis.extent for axis in axes], tuple(range(1, x.ndim - 1)))
    places = [slice(0, axis.places * axis.stride, axis.stride) for axis in axes]
    taps = [slice(None, None, axis.dilation) for axis in axes]
    return np.asarray(view[(slice(None), *places, slice(None), *taps)])


def window_axes(axes: Sequence[Axis]) -> tuple[int, ...]:
    """Where `windows` has the elements of each window."""
    return tuple(range(-len(axes), 0))


def convolve(axes: Sequence[Axis], x: Array, weights: Array) -> Array:
    """The weights' axes are output channel, window..., input channel within its group."""
    view, channels, depth = windows(x, axes), weights.shape[0], weights.shape[-1]
    groups = x.shape[-1] // depth
    sums = np.zeros((*view.shape[: x.ndim - 1], channels))
    for tap in np.ndindex(*weights.shape[1:-1]):
        read, filters = view[(..., *tap)], weights[(slice(None), *tap)]
        if depth == 1:
            spread = read if groups in (1, channels) else np.repeat(read, channels // groups, -1)
            sums += spread * filters[:, 0]
        else:
            grouped = read.reshape(-1, groups, depth).transpose(1, 0, 2)
            filters = filters.reshape(groups, -1, depth).transpose(0, 2, 1)
            sums += (grouped @ filters).transpose(1, 0, 2).reshape(sums.shape)
    return sums


def convolve_transposed(
    axes: Sequence[Axis], lengths: Sequence[int], x: Array, weights: Array
) -> Array:
    """`axes` describe the convolution that would take the output, of these lengths, to `x`."""
    pairs = list(zip(axes, lengths, strict=True))
    sizes = [max(axis.span, axis.before + length) for axis, length in pairs]
    sums = np.zeros((len(x), *sizes, len(weights)))
    groups = x.shape[-1] // weights.shape[-1]
    for tap in np.ndindex(*weights.shape[1:-1]):
        filters = weights[(slice(None), *tap)].reshape(groups, -1, weights.shape[-1])
        spread = np.einsum("...gi,goi->...go", x.reshape(*x.shape[:-1], groups, -1), filters)
        places = [
            slice(k * axis.dilation, k * axis.dilation + axis.span - axis.extent + 1, axis.stride)
            for k, axis in zip(tap, axes, strict=True)
        ]
        sums[(slice(None), *places)] += spread.reshape(*x.shape[:-1], -1)
    kept = [slice(axis.before, axis.before + length) for axis, length in pairs]
    return sums[(slice(None), *kept)]
