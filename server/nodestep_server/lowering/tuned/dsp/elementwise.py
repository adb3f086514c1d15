"""Sums, differences, products and pooling."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nodestep_server.c_runtime import lib
from nodestep_server.lowering.binding import Binding, Params, Prepared
from nodestep_server.lowering.tuned.dsp.scaling import channel_table
from nodestep_server.lowering.tuning import Machine, tunes
from nodestep_server.model.graph import Array, Node, Tensor

_WORTH_TABLES = 256
"""Elements. For fewer, 2 KiB of flash would buy next to nothing."""


@tunes("dsp", "reference/add_s8", "reference/arithmetic_quantized")
def tune_arithmetic(node: Node, binding: Binding, machine: Machine) -> Binding | None:
    assert isinstance(binding.params, Params)
    operation = binding.params.fields.get("operation", lib.NS_BINARY_ADD)
    scaling, output = binding.params.fields.get("scaling", binding.params.fields), node.outputs[0]
    if output.dtype != np.int8:
        return None
    if operation == lib.NS_BINARY_MUL:
        zero_points = {f"{name}_zero_point": scaling[name]["zero_point"] for name in ("a", "b")}
        return _bind("mul", binding.inputs, scaling, 255**2, **zero_points)
    if operation not in (lib.NS_BINARY_ADD, lib.NS_BINARY_SUB) or output.size < _WORTH_TABLES:
        return None
    tables = np.stack([_addends(scaling[name], scaling["left_shift"]) for name in ("a", "b")])
    tables[1] *= 1 if operation == lib.NS_BINARY_ADD else -1
    inputs = [*binding.inputs, Prepared(tables.astype(np.int32))]
    return _bind("add", inputs, scaling, int(np.abs(tables).max(axis=1).sum()))


def _bind(
    kernel: str,
    inputs: Sequence[Tensor | Prepared | None],
    scaling: Mapping[str, Any],
    largest_sum: int,
    **zero_points: int,
) -> Binding | None:
    multiplier = [scaling["output_multiplier"][part] for part in ("mantissa", "shift")]
    scale = channel_table(np.zeros(1, np.int64), np.array(multiplier), largest_sum)
    if scale is None:
        return None
    fields = {"scale": scale[0].tolist(), "output": scaling["output"], **zero_points}
    return Binding(f"dsp/{kernel}_s8", inputs, Params("ns_dsp_binary_params", fields))


def _addends(addend: Mapping[str, Any], left_shift: int) -> Array:
    """ns_rescale of each byte, in the order of its unsigned value."""
    stored = np.arange(256, dtype=np.uint8).view(np.int8).astype(np.int64)
    mantissa, right_shift = addend["multiplier"]["mantissa"], -addend["multiplier"]["shift"]
    high = (((stored - addend["zero_point"]) << left_shift) * mantissa + (1 << 30)) >> 31
    return np.asarray(np.sign(high) * ((np.abs(high) + (1 << right_shift >> 1)) >> right_shift))


@tunes("dsp", "reference/avg_pool_s8", "reference/max_pool_s8")
def tune_pool(node: Node, binding: Binding, machine: Machine) -> Binding | None:
    assert isinstance(binding.params, Params) and binding.kernel
    window = binding.params.fields["window"]
    taps = window["height"]["size"] * window["width"]["size"]
    if node.outputs[0].shape[3] % 4 or taps > lib.NS_DSP_MAX_AVERAGED:
        return None
    return replace(binding, kernel=binding.kernel.replace("reference/", "dsp/"))
