"""Int8 convolutions and dense layers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from nodestep_server.lowering.binding import Binding, Params, Prepared, origin_of
from nodestep_server.lowering.tuned.micro.scaling import channel_table
from nodestep_server.lowering.tuning import Machine, tunes
from nodestep_server.model.graph import Array, Node, Tensor

_POINTER_BYTES = 8
"""Enough for a host too, where the kernels are tested under sanitizers."""


@dataclass(frozen=True)
class Layout:
    """A kernel's weights are [channels / group][depth / run][group][run]."""

    group: int
    run: int
    unrolled: int = 1
    """The depth is padded to a multiple of this many runs."""
    dtype: str = "int8"
    arrange_channels: Callable[[Array], Array] = np.asarray
    """Takes the rows of ns_dsp_channel to the table that the kernel reads."""

    def padded(self, rows: Array) -> Array:
        step = self.run * self.unrolled
        return np.pad(rows, ((0, -len(rows) % self.group), (0, -rows.shape[1] % step)))

    def packed(self, rows: Array) -> Array:
        tiles = rows.reshape(len(rows) // self.group, self.group, -1, self.run)
        return np.ascontiguousarray(tiles.transpose(0, 2, 1, 3), self.dtype)


def register(isa: str, *, conv: Layout, patches: int, depthwise: Layout, dense: Layout) -> None:
    """`patches` is a convolution's scratch, in padded patches of bytes."""
    tunes(isa, "reference/conv_s8")(partial(_tune_conv, isa, conv, patches))
    tunes(isa, "reference/depthwise_s8")(partial(_tune_depthwise, isa, depthwise))
    tunes(isa, "reference/dense_s8")(partial(_tune_dense, isa, dense))


def _tune_conv(
    isa: str, layout: Layout, patches: int, node: Node, binding: Binding, machine: Machine
) -> Binding | None:
    x, weights = known_operands(binding)
    if weights is None or weights.shape[3] != x.shape[3]:
        return None
    rows = layout.padded(weights.reshape(len(weights), -1))
    return _bind(f"{isa}/conv_s8", layout, binding, rows, patches * rows.shape[1])


def _tune_depthwise(
    isa: str, layout: Layout, node: Node, binding: Binding, machine: Machine
) -> Binding | None:
    x, weights = known_operands(binding)
    channels = x.shape[3]
    if weights is None or weights.shape[3] != channels or channels % layout.group:
        return None
    rows = layout.padded(weights.reshape(-1, channels).T)
    scratch_bytes = _POINTER_BYTES * rows.shape[1] + channels
    return _bind(f"{isa}/depthwise_s8", layout, binding, rows, scratch_bytes)


def _tune_dense(
    isa: str, layout: Layout, node: Node, binding: Binding, machine: Machine
) -> Binding | None:
    _, weights = known_operands(binding)
    if weights is None or not has_rows_of_units(node, weights):
        return None
    return _bind(f"{isa}/dense_s8", layout, binding, layout.padded(weights), 0)


def has_rows_of_units(node: Node, weights: Array) -> bool:
    return node.outputs[0].shape[-1:] == weights.shape[:1] and node.outputs[0].size > 0


def known_operands(binding: Binding) -> tuple[Tensor, Array | None]:
    """The input, and the weights if both they and the bias are known ahead."""
    x, weights, bias = binding.inputs[:3]
    assert isinstance(x, Tensor) and weights is not None
    known = all(each.is_constant for each in (weights, bias) if isinstance(each, Tensor))
    return x, weights.data if known else None


def _bind(
    kernel: str, layout: Layout, binding: Binding, rows: Array, scratch_bytes: int
) -> Binding | None:
    """`rows` has the weights of each output channel."""
    x, weights, bias, multipliers = binding.inputs
    assert isinstance(binding.params, Params) and isinstance(multipliers, Prepared)
    wide = rows.astype(np.int64)
    biases = -binding.params.fields["input_zero_point"] * wide.sum(axis=1)
    if bias is not None and bias.data is not None:
        biases[: bias.data.size] += bias.data.ravel()
    largest_sum = int((np.abs(biases) + 128 * np.abs(wide).sum(axis=1)).max())
    scales = multipliers.data
    if len(scales) > 1:
        scales = np.pad(scales, ((0, len(rows) - len(scales)), (0, 0)))
    channels = channel_table(biases, scales, largest_sum)
    if channels is None:
        return None
    packed, channels = layout.packed(rows), layout.arrange_channels(channels)
    inputs = [x, Prepared(packed, origin_of(weights)), Prepared(channels, origin_of(bias))]
    return Binding(kernel, inputs, binding.params, scratch_bytes)
