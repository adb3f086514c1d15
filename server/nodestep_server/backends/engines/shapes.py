"""Asks the engine for the shapes and types that the file does not give, or gives wrongly."""

from __future__ import annotations

from contextlib import closing, suppress

import numpy as np

from nodestep_proto.errors import LimitError
from nodestep_server.backends.engines import parts
from nodestep_server.backends.engines.drivers.base import Layout, Settings
from nodestep_server.backends.engines.instances import Host, Instance, Pass, fits
from nodestep_server.backends.engines.process import EngineError
from nodestep_server.model.graph import Tensor


def fill_in_shapes(host: Host, settings: Settings) -> None:
    """Changes the host's graph. A shape that differs between two trial runs becomes unknown."""
    graph = host.graph
    # A TFLite file may hold placeholders, such as 1 for a size that the engine works out. Others
    # are compared with a trusted engine by the file's shapes, and a loop may not end on a trial.
    doubts_file = graph.format == "tflite" and not settings.trusted
    doubts_file &= all(node.op != "WHILE" for node in graph.nodes)
    asked = [
        tensor
        for tensor in host.cutter.results(range(len(graph.nodes)))
        if not tensor.problem and (doubts_file or not tensor.is_known)
    ]
    trials: list[list[Layout]] = []
    part = parts.whole(graph)._replace(outputs=tuple(asked))
    with closing(
        Instance(host, part, settings._replace(optimizes=False, delegates=False))
    ) as trial:
        for fill in (0, 1):
            if not asked or (trials and all(map(_is_as_stated, asked, trials[0]))):
                return
            inputs = {
                each: np.full(each.shape, fill, each.dtype).tobytes() for each in graph.inputs
            }
            with suppress(EngineError, LimitError):  # It may divide by zero, for one.
                trial.run(Pass(inputs))
                trials.append(trial.layouts)
    for tensor, *layouts in zip(asked, *trials, strict=True):
        if all(_is_as_stated(tensor, layout) for layout in layouts):
            continue
        if (dtype := layouts[0][0]).kind in "biuf":
            tensor.known_dtype = dtype
            tensor.known_shape = layouts[0][1] if len(set(layouts)) == 1 else None


def _is_as_stated(tensor: Tensor, layout: Layout) -> bool:
    return tensor.is_known and fits(tensor, layout)
