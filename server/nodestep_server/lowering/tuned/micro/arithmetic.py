"""Sums, differences and products."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from nodestep_server.c_runtime import lib
from nodestep_server.lowering.binding import Binding, Params, Prepared
from nodestep_server.lowering.tuned.micro.scaling import channel_table
from nodestep_server.lowering.tuning import Machine, tunes
from nodestep_server.model.graph import Array, Node, Tensor

_WORTH_TABLES = 256
"""Elements. For fewer, 2 KiB of flash would buy next to nothing."""


def register(isa: str, *, multiplies: bool = True) -> None:
    tunes(isa, "reference/add_s8", "reference/arithmetic_quantized")(
        partial(_tune, isa, multiplies)
    )


def _tune(
    isa: str, multiplies: bool, node: Node, binding: Binding, machine: Machine
) -> Binding | None:
    assert isinstance(binding.params, Params)
    operation = binding.params.fields.get("operation", lib.NS_BINARY_ADD)
    scaling, output = binding.params.fields.get("scaling", binding.params.fields), node.outputs[0]
    if output.dtype != np.int8:
        return None
    if operation == lib.NS_BINARY_MUL and multiplies:
        zero_points = {f"{name}_zero_point": scaling[name]["zero_point"] for name in ("a", "b")}
        return _bind(f"{isa}/mul_s8", binding.inputs, scaling, 255**2, **zero_points)
    if operation not in (lib.NS_BINARY_ADD, lib.NS_BINARY_SUB) or output.size < _WORTH_TABLES:
        return None
    tables = np.stack([_addends(scaling[name], scaling["left_shift"]) for name in ("a", "b")])
    tables[1] *= 1 if operation == lib.NS_BINARY_ADD else -1
    inputs = [*binding.inputs, Prepared(tables.astype(np.int32))]
    return _bind(f"{isa}/add_s8", inputs, scaling, int(np.abs(tables).max(axis=1).sum()))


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
    return Binding(kernel, inputs, Params("ns_dsp_binary_params", fields))


def _addends(addend: Mapping[str, Any], left_shift: int) -> Array:
    """ns_rescale of each byte, in the order of its unsigned value."""
    stored = np.arange(256, dtype=np.uint8).view(np.int8).astype(np.int64)
    mantissa, right_shift = addend["multiplier"]["mantissa"], -addend["multiplier"]["shift"]
    high = (((stored - addend["zero_point"]) << left_shift) * mantissa + (1 << 30)) >> 31
    return np.asarray(np.sign(high) * ((np.abs(high) + (1 << right_shift >> 1)) >> right_shift))
