"""From the `inputs` and `samples` of a Python call to a data set."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence

from nodestep._inputs.random_values import random_inputs
from nodestep._inputs.samples import Sample
from nodestep._model import Array, Model
from nodestep._session import Inputs, Session
from nodestep_proto.errors import UsageError


def given_samples(session: Session, samples: Iterable[Inputs]) -> Iterator[Sample]:
    """Each is copied before the next is asked for, since a generator may refill one buffer."""
    index = None
    for index, inputs in enumerate(samples):
        yield Sample(f"sample {index}", _arrays(session, inputs).copy)
    if index is None:
        raise UsageError("samples is empty")


def random_samples(model: Model, count: int, seed: int) -> list[Sample]:
    if count < 1 or seed < 0:
        raise UsageError(f"samples counts from 1 and seed from 0; they are {count} and {seed}")
    return [
        Sample(f"seed {each}", functools.partial(random_inputs, model, each))
        for each in range(seed, seed + count)
    ]


def recorded_sample(name: str, inputs: Sequence[Array]) -> list[Sample]:
    return [Sample(name, lambda: list(inputs))]


def _arrays(session: Session, inputs: Inputs) -> list[Array]:
    given = session.checked_inputs(inputs)
    if len(given) != len(session.inputs):
        names = ", ".join(map(repr, session.model.input_names.keys))
        raise UsageError(f"a sample needs each input once: {names}")
    return [given[index].astype(info.dtype) for index, info in enumerate(session.inputs)]
