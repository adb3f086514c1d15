"""Calls that run many samples, and that simulate quantization."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from nodestep_proto import CHUNK_BYTES
from nodestep_proto.errors import Error, UsageError
from nodestep_proto.generated import data_sets_pb2 as pb
from nodestep_server.backends.base import Cancelled, SampleResult, Samples
from nodestep_server.model.graph import Graph, Tensor
from nodestep_server.service import values
from nodestep_server.service.dispatch import session_rpc
from nodestep_server.service.state import OpenSession

if TYPE_CHECKING:
    from nodestep_server.referee import simulation

_Item = TypeVar("_Item")

_MAX_SAMPLES = 4096


@session_rpc
def run_samples(
    opened: OpenSession, request: pb.RunSamplesRequest
) -> Iterator[pb.RunSamplesResponse]:
    session, graph = opened.session, opened.session.graph
    samples = _samples(graph, request.count, request.data)
    carried = _carried(graph, request.carried) if request.carries_state else None
    if session.execution.abandoned():
        raise Cancelled
    done: list[SampleResult] = []
    try:
        session.run_samples(samples, carried, request.timed, done)
    except Error:
        yield _response(done)
        raise
    yield _response(done)


def _samples(graph: Graph, count: int, data: bytes) -> Samples:
    if not 1 <= count <= _MAX_SAMPLES:
        raise UsageError(f"RunSamples takes 1 to {_MAX_SAMPLES:,} samples, not {count:,}")
    inputs, outputs = (count * sum(t.nbytes for t in ts) for ts in (graph.inputs, graph.outputs))
    if max(inputs, outputs) > CHUNK_BYTES:
        raise UsageError(
            f"the inputs take {inputs:,} bytes and the outputs {outputs:,}, but RunSamples has "
            f"room for {CHUNK_BYTES:,} of each: send fewer samples, or use Run"
        )
    if len(data) != inputs:
        raise UsageError(f"the samples' inputs take {inputs:,} bytes, but {len(data):,} were given")
    samples = Samples(count, graph.inputs, data)
    for tensor in graph.inputs:
        for index in range(count if tensor.dtype.kind == "b" else 0):
            values.require_valid(f"input {tensor.name!r}", tensor, samples.at(index)[tensor])
    return samples


def _response(done: Sequence[SampleResult]) -> pb.RunSamplesResponse:
    return pb.RunSamplesResponse(
        count=len(done),
        outputs=map(b"".join, zip(*(each.outputs for each in done), strict=True)),
        seconds=[each.seconds for each in done if each.seconds is not None],
    )


def _carried(graph: Graph, pairs: Mapping[int, int]) -> dict[Tensor, int]:
    sources = {}
    for index, output in pairs.items():
        tensor, source = _at(graph.inputs, index, "input"), _at(graph.outputs, output, "output")
        if str(tensor) != str(source):
            raise UsageError(f"output {output} is {source}, but input {index} is {tensor}")
        sources[tensor] = output
    return sources


@session_rpc
def simulate_rounding(
    opened: OpenSession, request: pb.SimulateRoundingRequest
) -> pb.SimulateRoundingResponse:
    from nodestep_server.referee import simulation

    session, graph = opened.session, opened.session.graph
    held = session.execution.inputs()
    if any(tensor not in held for tensor in graph.inputs):
        raise UsageError("a simulation starts from the session's inputs: set each of them first")
    inputs = {tensor: tensor.array(data) for tensor, data in held.items()}

    def stop_if_abandoned() -> None:
        if session.execution.abandoned():
            raise Cancelled

    fixed = [session.ids[tensor] for tensor in simulation.fixed_ranges(graph)]
    response = pb.SimulateRoundingResponse(fixed_ranges=fixed)
    try:
        model = simulation.Simulation(graph, inputs, stop_if_abandoned)
        written = [tensor for node in graph.nodes for tensor in node.outputs]
        quantized = model.changed(model.exact, _roundings(graph, request.roundings), written)
        for variant in request.variants:
            observed = [_at(graph.tensors, index, "tensor") for index in variant.observed]
            start = model.exact if variant.alone else quantized
            run = model.changed(start, _roundings(graph, variant.changes), observed)
            signal, noise = model.power(run, observed)
            response.signals.append(signal)
            response.noises.append(noise)
    except simulation.NotSimulatedError as error:
        return pb.SimulateRoundingResponse(problem=str(error))
    return response


def _roundings(graph: Graph, given: pb.Roundings) -> simulation.Roundings:
    from nodestep_server.referee import simulation

    if any(
        each.least != each.greatest and len(each.scales) != 1 for each in given.tensors.values()
    ):
        raise UsageError("the grid of an input or an activation needs exactly one scale")
    return simulation.Roundings(
        {_at(graph.tensors, k, "tensor"): _grid(each) for k, each in given.tensors.items()},
        {_at(graph.nodes, k, "node"): _grid(each) for k, each in given.weights.items()},
    )


def _grid(given: pb.Grid) -> simulation.Grid:
    from nodestep_server.referee import simulation

    if len(given.scales) != len(given.zero_points) or not all(each > 0 for each in given.scales):
        raise UsageError("a grid needs positive scales, and a zero point for each")
    scales, zero_points = np.array(given.scales), np.array(given.zero_points)
    return simulation.Grid(scales, zero_points, given.least, given.greatest, given.per_channel)


def _at(items: Sequence[_Item], index: int, kind: str) -> _Item:
    if not 0 <= index < len(items):
        raise UsageError(f"the model has no {kind} {index}")
    return items[index]
