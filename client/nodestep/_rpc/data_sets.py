"""The messages that run many samples in one call, and that simulate quantization."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nodestep._model import Array, TensorInfo
from nodestep_proto.errors import LinkError
from nodestep_proto.generated import data_sets_pb2 as pb
from nodestep_proto.tensors import dtype_to_wire, wire_bytes


class Inference(NamedTuple):
    outputs: list[Array]
    seconds: float | None = None


def samples_to_wire(
    samples: Sequence[Mapping[int, Array]], carried: Mapping[int, int] | None, timed: bool
) -> pb.RunSamplesRequest:
    request = pb.RunSamplesRequest(carries_state=carried is not None, carried=carried, timed=timed)
    for sample in samples:
        inputs = request.samples.add().inputs
        for index, array in sample.items():
            # Filled in place, since a nested message would be built and then copied.
            given = inputs.add()
            given.input.index, tensor = index, given.tensor
            tensor.dtype, tensor.data = dtype_to_wire(array.dtype), bytes(wire_bytes(array))
            tensor.shape.extend(array.shape)
    return request


def inference_from_wire(result: pb.SampleResult, tensors: Sequence[TensorInfo]) -> Inference:
    outputs = list(result.outputs)
    if list(map(len, outputs)) != [tensor.nbytes for tensor in tensors]:
        raise LinkError("the server sent outputs of other sizes than the model's")
    return Inference(
        [
            np.ndarray(tensor.shape, tensor.dtype, data)
            for tensor, data in zip(tensors, outputs, strict=True)
        ],
        result.seconds if result.HasField("seconds") else None,
    )


@dataclass(frozen=True)
class Grid:
    """The fields are explained in the message Grid. The default rounds nothing."""

    least: int = 0
    greatest: int = 0
    scales: tuple[float, ...] = ()
    zero_points: tuple[int, ...] = ()
    per_channel: bool = False


@dataclass(frozen=True)
class Roundings:
    """By the float model's indices: of tensors, and of the nodes that read weights."""

    tensors: Mapping[int, Grid] = field(default_factory=dict)
    weights: Mapping[int, Grid] = field(default_factory=dict)


class Variant(NamedTuple):
    changes: Roundings
    observed: Sequence[int]
    alone: bool = False


class Simulated(NamedTuple):
    powers: Array
    """For each variant, its signal and its noise."""
    fixed_ranges: frozenset[int]
    problem: str


def simulation_to_wire(
    roundings: Roundings, variants: Sequence[Variant]
) -> pb.SimulateRoundingRequest:
    request = pb.SimulateRoundingRequest(roundings=_roundings_to_wire(roundings))
    for changes, observed, alone in variants:
        request.variants.add(changes=_roundings_to_wire(changes), observed=observed, alone=alone)
    return request


def simulated_from_wire(response: pb.SimulateRoundingResponse) -> Simulated:
    powers = np.array([response.signals, response.noises]).T
    return Simulated(powers, frozenset(response.fixed_ranges), response.problem)


def _roundings_to_wire(roundings: Roundings) -> pb.Roundings:
    return pb.Roundings(
        tensors={index: pb.Grid(**vars(each)) for index, each in roundings.tensors.items()},
        weights={index: pb.Grid(**vars(each)) for index, each in roundings.weights.items()},
    )
