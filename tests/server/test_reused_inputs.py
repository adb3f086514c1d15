"""An input whose bytes a later node takes must be marked, or a replay would read what is left."""

import numpy as np
import pytest

from nodestep_proto.generated import types_pb2 as types
from nodestep_server.compiler.alignment import Aligner
from nodestep_server.compiler.planner import plan_arena
from nodestep_server.lowering.binding import Binding
from nodestep_server.model.bundle import Bundle
from nodestep_server.model.importers import import_model
from nodestep_server.model.lifetimes import find_lifetimes
from nodestep_server.model.options import ModelOptions
from support.tflite_cases import RandomModel


@pytest.mark.parametrize(
    "mode", [types.ALIGNMENT_UNSPECIFIED, types.ALIGNMENT_LEAST, types.ALIGNMENT_AMPLE]
)
def test_an_input_that_only_scratch_overwrites_is_marked(mode):
    overwritten = 0
    for seed in range(20):
        model = RandomModel(seed, np.float32)
        for size in model.rng.integers(1, 30, 12).tolist():
            model.node("RELU", [model.input([size], {})], [size], {})
        graph = import_model(Bundle({"model.tflite": model.build()}), ModelOptions())
        bindings = [Binding("any", scratch_bytes=model.between(0, 300)) for _ in graph.nodes]
        plan = plan_arena(graph, bindings, find_lifetimes(graph), Aligner(mode))
        for tensor in graph.inputs:
            start = plan.offsets[tensor]
            if any(max(start, b.offset) < min(start + tensor.nbytes, b.end) for b in plan.scratch):
                overwritten += 1
                assert tensor in plan.reused_inputs
    assert overwritten or mode == types.ALIGNMENT_AMPLE
