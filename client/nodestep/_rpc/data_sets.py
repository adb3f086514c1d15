"""The messages that run many samples in one call, and that simulate quantization."""

from __future__ import annotations

from collections.abc import Generator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nodestep._model import Array, TensorInfo
from nodestep_proto.errors import Error, LinkError, UsageError
from nodestep_proto.generated import data_sets_pb2 as pb
from nodestep_proto.tensors import require_match, wire_bytes


class Inference(NamedTuple):
    outputs: list[Array]
    seconds: float | None = None


def samples_to_wire(
    samples: Sequence[Sequence[Array]], tensors: Sequence[TensorInfo]
) -> list[memoryview]:
    """The pieces of the request's data."""
    pieces = []
    for sample in samples:
        for tensor, array in zip(tensors, sample, strict=True):
            if array.dtype != tensor.dtype or array.shape != tensor.shape:
                wanted, given = (tensor.dtype, tensor.shape), (array.dtype, array.shape)
                require_match(f"input {tensor.name!r}", wanted, given)
            pieces.append(wire_bytes(array))
    return pieces


class SampleRun:
    """A batch that runs on the server while the client does other work."""

    def __init__(
        self, responses: Generator[pb.RunSamplesResponse, None, None], outputs: Sequence[TensorInfo]
    ) -> None:
        self._responses, self._outputs = responses, outputs
        self.done: list[Inference] = []
        self.is_over = False
        self.failure: Error | None = UsageError("the batch of samples was interrupted")
        """What stopped the sample after those that are done. None once all have been run."""

    def wait(self) -> None:
        if self.is_over:
            return
        try:
            for response in self._responses:
                self.done += _inferences_from_wire(response, self._outputs)
            self.failure = None
        except Error as error:
            self.failure = error
        finally:
            self.cancel()

    def cancel(self) -> None:
        self.is_over = True
        # If another thread is inside the generator, it ends when that thread lets go of it.
        with suppress(ValueError):
            self._responses.close()


def _inferences_from_wire(
    response: pb.RunSamplesResponse, tensors: Sequence[TensorInfo]
) -> list[Inference]:
    count, outputs = response.count, list(response.outputs)
    if count and list(map(len, outputs)) != [count * tensor.nbytes for tensor in tensors]:
        raise LinkError("the server sent outputs of other sizes than the model's")
    arrays = [
        np.ndarray((count, *tensor.shape), tensor.dtype, data)
        for tensor, data in zip(tensors, outputs, strict=False)
    ]
    seconds = list(response.seconds) if len(response.seconds) == count else [None] * count
    return [Inference([each[k, ...] for each in arrays], seconds[k]) for k in range(count)]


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
