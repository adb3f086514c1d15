"""Runs a data set on a session, many samples to a call."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from nodestep._inputs.carrying import Carry
from nodestep._inputs.data_set import Sample
from nodestep._model import Array, Model
from nodestep._recordings.pass_start import PassStart
from nodestep._rpc.data_sets import Inference, SampleRun
from nodestep._session import Session
from nodestep_proto import CHUNK_BYTES
from nodestep_proto.errors import Error, ModelError, TargetError

_MAX_BATCH = 256
_BATCH_SECONDS = 0.25
"""A batch that takes longer stops growing, so that a slow target still shows progress."""


class Loaded(NamedTuple):
    number: int
    name: str
    inputs: Sequence[Array]
    unrounded: Mapping[int, Array]

    @classmethod
    def of(cls, number: int, sample: Sample) -> Loaded:
        return cls(number, sample.name, sample.inputs, sample.unrounded())


Running = tuple[Sequence[Loaded], Iterator[Inference]]


def _bytes_per_sample(model: Model) -> int:
    return sum(tensor.nbytes for tensor in (*model.inputs, *model.outputs))


def full_batch(model: Model) -> int:
    return min(CHUNK_BYTES // max(_bytes_per_sample(model), 1), _MAX_BATCH)


def batches(model: Model, samples: Iterable[Sample]) -> Iterator[list[Loaded]]:
    """If a sample cannot be read, those before it are given first."""
    most = full_batch(model)
    batch: list[Loaded] = []
    size, started = 1, time.monotonic()
    try:
        for number, sample in enumerate(samples):
            batch.append(Loaded.of(number, sample))
            if len(batch) >= size:
                yield batch
                if time.monotonic() - started < _BATCH_SECONDS:
                    size = min(2 * size, most)
                batch, started = [], time.monotonic()
    except Error:
        if batch:
            yield batch
        raise
    if batch:
        yield batch


class Runner:
    """With `carry`, the samples are frames of a stream. Otherwise each begins with `start`."""

    def __init__(
        self,
        session: Session,
        *,
        carry: Carry | None = None,
        start: PassStart | None = None,
        timed: bool = False,
        other: str = "",
    ) -> None:
        """`other` names a session that is not the subject, in its errors."""
        self._session, self._carry, self._start = session, carry, start or PassStart()
        self._timed, self._other = timed, other
        self._last_outputs: list[Array] | None = None
        self._can_batch = (
            not self._start
            and _bytes_per_sample(session.model) <= CHUNK_BYTES
            and not (carry and carry.converts)
        )
        if carry is not None:
            session.reset_state()

    def __call__(self, batch: Sequence[Loaded]) -> Iterator[Inference]:
        """The whole batch runs first, so that no other work disturbs the target's times."""
        yield from self._results(batch, self._send(batch))

    def ahead(self, given: Iterable[Sequence[Loaded]]) -> Iterator[Running]:
        """Keeps a fast target busy: it runs one batch while the caller deals with the one before.

        If a batch cannot be read, those before it are given first.
        """
        is_independent = self._can_batch and self._carry is None
        full = full_batch(self._session.model)
        waiting: deque[Running] = deque()
        try:
            for batch in given:
                waiting.append((batch, self._results(batch, self._send(batch))))
                # Only a fast target gets full batches.
                while len(waiting) > int(is_independent and len(batch) == full):
                    yield waiting.popleft()
        except Error:
            yield from waiting
            raise
        yield from waiting

    def _send(self, batch: Sequence[Loaded]) -> SampleRun | None:
        if not self._can_batch:
            return None
        carried = None if self._carry is None else self._carry.sources
        samples = [self._inputs(each) for each in batch]
        return self._session.remote.start_samples(samples, carried, self._timed)

    def _results(self, batch: Sequence[Loaded], sent: SampleRun | None) -> Iterator[Inference]:
        done = sent.done if sent else []
        try:
            if sent:
                self._session.remote.wait_for(sent)
                if sent.failure:
                    raise sent.failure
                self._last_outputs = done[-1].outputs
            else:
                for sample in batch:
                    done.append(self._run_alone(sample))
        except (ModelError, TargetError) as error:
            yield from done
            failed = batch[min(len(done), len(batch) - 1)]
            where = failed.name if self._carry is None else f"frame {failed.number}"
            if self._other:
                where += f" on the other side, {self._other}"
            raise type(error)(f"in {where}: {error}", error.node, reason=error.reason) from error
        yield from done

    def _run_alone(self, sample: Loaded) -> Inference:
        remote = self._session.remote
        if self._carry is None:
            self._start.begin(self._session, sample.inputs)
        else:
            remote.set_inputs(dict(enumerate(self._inputs(sample))))
        seconds = remote.execute_timed() if self._timed else None
        self._last_outputs = remote.run({})
        return Inference(self._last_outputs, seconds)

    def _inputs(self, sample: Loaded) -> Sequence[Array]:
        if self._carry is None:
            return sample.inputs
        return self._carry.inputs(sample.inputs, self._last_outputs)
