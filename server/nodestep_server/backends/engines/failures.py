"""Finds the node at which an engine fails, by running ever shorter beginnings of the graph."""

from __future__ import annotations

import bisect
import functools
from contextlib import closing

from nodestep_proto.errors import Error, ModelError, TargetError
from nodestep_server.backends.engines.drivers.base import Settings
from nodestep_server.backends.engines.instances import Host, Instance, Pass
from nodestep_server.backends.engines.process import EngineError, EngineHangError


def locate(host: Host, settings: Settings, failing: Pass, error: EngineError) -> int | None:
    """None if the failure does not happen again."""

    fails = functools.partial(_fails, host, settings, failing)
    nodes = range(len(host.graph.nodes))
    if isinstance(error, EngineHangError):
        # Going node by node waits for the time-out only once more.
        return next(filter(fails, nodes), None)
    node = bisect.bisect_left(nodes, True, key=fails)
    return node if node in nodes else None


def _fails(host: Host, settings: Settings, inputs: Pass | None, last: int) -> bool:
    """Whether the nodes up to `last` fail to run or, without inputs, to load."""
    part = host.cutter.part(range(last + 1))
    if not part.nodes:
        return False
    if not settings.optimizes:
        part = part._replace(outputs=tuple(host.cutter.results(part.nodes)))
    try:
        with closing(Instance(host, part, settings)) as instance:
            instance.load()
            if inputs:
                instance.run(inputs)
    except EngineError:
        return True
    return False


def explain_load(host: Host, settings: Settings, error: EngineError) -> ModelError:
    reason = f"{host.engine.name} cannot run {host.bundle.name}: {error}"
    fails = functools.partial(_fails, host, settings, None)
    working = [
        each for each in range(len(host.graph.nodes)) if each not in host.cutter.weight_nodes
    ]
    # If the first node fails too, the cause may as well be an option or the engine's installation.
    if isinstance(error, EngineHangError) or not working or fails(working[0]):
        return ModelError(reason)
    place = bisect.bisect_left(working, True, lo=1, key=fails)
    if place == len(working):
        return ModelError(reason)
    node = working[place]
    return ModelError(f"{host.graph.label(node)} cannot be loaded: {reason}", node, reason=reason)


def explain(host: Host, settings: Settings, node: int | None, error: EngineError) -> Error:
    reason = f"{host.engine.name} cannot run {host.bundle.name}: {error}"
    if settings.trusted:  # It is not the target, so its failure is no fault of the target's.
        place = "" if node is None else f"{host.graph.label(node)} failed: "
        return ModelError(place + reason, node, reason=reason)
    advice = "The session keeps its inputs, and the cursor is back at -1"
    if isinstance(error, EngineHangError):
        advice = f"If it is only slow, raise the node time-out, which covers a whole run. {advice}"
    if node is None:
        return TargetError(f"{reason}. No node can be named. {advice}", reason=reason)
    return TargetError(f"{host.graph.label(node)} failed: {reason}. {advice}", node, reason=reason)
