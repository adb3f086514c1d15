"""From the `inputs` and `samples` of a Python call to a data set."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from nodestep._inputs.random_values import random_inputs
from nodestep._inputs.samples import Sample
from nodestep._model import Array, Model
from nodestep._session import Inputs, Session
from nodestep_proto.errors import UsageError


def given_samples(
    session: Session, samples: Iterable[Inputs], carried: Collection[int] = ()
) -> Iterator[Sample]:
    """Each is copied before the next is asked for, since a generator may refill one buffer.

    The samples leave out the inputs that are `carried`.
    """
    fed = [k for k in range(len(session.inputs)) if k not in carried]
    index = None
    for index, inputs in enumerate(samples):
        yield Sample(f"sample {index}", _arrays(session, inputs, fed).copy)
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


def _arrays(session: Session, inputs: Inputs, fed: Sequence[int]) -> list[Array]:
    if len(fed) < len(session.inputs) and not isinstance(inputs, Mapping):
        values = inputs if isinstance(inputs, list | tuple) else [inputs]
        inputs = dict(zip(fed, values, strict=True)) if len(values) == len(fed) else {}
    given = session.checked_inputs(inputs)
    if sorted(given) != fed:
        names = ", ".join(repr(session.model.input_names.keys[k]) for k in fed)
        raise UsageError(f"a sample needs each input once: {names}")
    return [given[k].astype(session.inputs[k].dtype) for k in fed]
