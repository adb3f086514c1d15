"""Sums, differences, products and pooling."""

from __future__ import annotations

from dataclasses import replace

from nodestep_server.c_runtime import lib
from nodestep_server.lowering.binding import Binding, Params
from nodestep_server.lowering.tuned.micro import arithmetic
from nodestep_server.lowering.tuning import Machine, tunes
from nodestep_server.model.graph import Node

arithmetic.register("dsp")


@tunes("dsp", "reference/avg_pool_s8", "reference/max_pool_s8")
def tune_pool(node: Node, binding: Binding, machine: Machine) -> Binding | None:
    assert isinstance(binding.params, Params) and binding.kernel
    window = binding.params.fields["window"]
    taps = window["height"]["size"] * window["width"]["size"]
    if node.outputs[0].shape[3] % 4 or taps > lib.NS_DSP_MAX_AVERAGED:
        return None
    return replace(binding, kernel=binding.kernel.replace("reference/", "dsp/"))
