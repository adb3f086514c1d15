"""Convolutions, dense layers and matrix products."""

from __future__ import annotations

from dataclasses import replace

from nodestep_server.c_runtime import lib
from nodestep_server.lowering.binding import Binding, Params
from nodestep_server.lowering.tuned.micro import floats, weighted
from nodestep_server.lowering.tuned.micro.weighted import Layout
from nodestep_server.lowering.tuning import Machine, tunes
from nodestep_server.model.graph import Node

weighted.register(
    "dsp",
    conv=Layout(2, 4, unrolled=2),
    patches=5,
    depthwise=Layout(4, 2, dtype="int16"),
    dense=Layout(4, 4),
)
floats.register("dsp")


@tunes("dsp", "reference/matmul_f32", "reference/matmul_quantized")
def tune_matmul(node: Node, binding: Binding, machine: Machine) -> Binding | None:
    assert isinstance(binding.params, Params)
    shape = binding.params.fields.get("shape", binding.params.fields)
    suffix = {"float32": "f32", "int8": "s8"}.get(node.outputs[0].dtype.name)
    if suffix is None or shape["columns"] < lib.NS_DSP_MATMUL_COLUMNS:
        return None
    return replace(binding, kernel=f"dsp/matmul_{suffix}")
