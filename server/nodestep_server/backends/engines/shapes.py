"""Asks the engine for the shapes and types that the importer could not work out."""

from __future__ import annotations

from contextlib import closing, suppress

import numpy as np

from nodestep_server.backends.engines import parts
from nodestep_server.backends.engines.drivers.base import Layout, Settings
from nodestep_server.backends.engines.instances import Host, Instance, Pass
from nodestep_server.backends.engines.process import EngineError


def fill_in_shapes(host: Host, settings: Settings) -> None:
    """Changes the host's graph. A shape that differs between two trial runs stays unknown."""
    graph = host.graph
    results = host.cutter.results(range(len(graph.nodes)))
    unknown = [tensor for tensor in results if not tensor.is_known and not tensor.problem]
    if not unknown:
        return
    trials: list[list[Layout]] = []
    part = parts.whole(graph)._replace(outputs=tuple(unknown))
    with closing(Instance(host, part, settings)) as instance:
        for fill in (0, 1):
            inputs = {
                each: np.full(each.shape, fill, each.dtype).tobytes() for each in graph.inputs
            }
            with suppress(EngineError):  # It may divide by zero, for one.
                instance.run(Pass(inputs))
                trials.append(instance.layouts)
    for tensor, *layouts in zip(unknown, *trials, strict=True):
        if layouts and (dtype := layouts[0][0]).kind in "biuf":
            tensor.known_dtype = dtype
            if len(set(layouts)) == 1:
                tensor.known_shape = layouts[0][1]
