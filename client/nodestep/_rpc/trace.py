"""A trace that is being read while the target runs ahead of its reader."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import suppress

from nodestep._model import Array, Node
from nodestep._rpc.guard import SessionGuard
from nodestep_proto.errors import Error, UsageError

Step = tuple[Node, list[Array]]

_INTERRUPTED = "the trace was interrupted, so its later nodes are missing"


class Trace:
    def __init__(self, steps: Generator[Step, None, None], *, must_finish: bool) -> None:
        """`must_finish`: whether the pass got to its end decides the model's next state."""
        self._steps: Generator[Step, None, None] | None = steps
        self._must_finish = must_finish
        self._failure: Error | None = None
        self._ready: deque[Step] = deque()
        self._abandoned = False

    def start(self) -> None:
        """Fetches the first step, so that a bad call fails where it was made."""
        self._fetch()
        if self._failure:
            raise self._failure

    def take(self) -> Step | None:
        """The next step, or None at the end."""
        if self._abandoned:
            return None
        if not self._ready:
            self._fetch()
        if self._ready:
            return self._ready.popleft()
        failure, self._failure = self._failure, None
        if failure:
            raise failure
        return None

    def settle(self) -> None:
        """Frees the session for another call, keeping what the reader has yet to see."""
        while self._steps:
            self._fetch()

    def cancel(self, reason: Error) -> None:
        if steps := self._steps:
            self._steps, self._failure = None, reason
            # If another thread is inside the generator, it ends when that thread lets go of it.
            with suppress(ValueError):
                steps.close()

    def interrupt(self) -> None:
        """The reader may have lost a step, so it gets no more of them."""
        self._ready.clear()
        self._failure = UsageError(_INTERRUPTED)
        self.cancel(self._failure)

    def abandon(self) -> None:
        self._abandoned = True
        self._ready.clear()
        if not self._must_finish:
            self.cancel(UsageError("the trace was abandoned"))

    def _fetch(self) -> None:
        try:
            self._receive()
        except BaseException:
            self.cancel(UsageError(_INTERRUPTED))
            raise

    def _receive(self) -> None:
        if not (steps := self._steps):
            return
        try:
            step = next(steps)
            if not self._abandoned:
                self._ready.append(step)
        except StopIteration:
            self._steps = None
        except Error as error:
            self.cancel(error)


class TraceReader(Iterator[Step]):
    """Closing or dropping it abandons the trace.

    It is no generator, since one that was interrupted would seem to have reached its end.
    """

    def __init__(self, trace: Trace, guard: SessionGuard, session: object) -> None:
        self._trace, self._guard = trace, guard
        self._session = session
        """Kept alive until the trace ends."""
        weakref.finalize(self, trace.abandon)

    def __next__(self) -> Step:
        try:
            step = self._guard.alone(self._trace.take)
        except Error:
            raise
        except BaseException:
            self._trace.interrupt()
            raise
        if step is None:
            self._session = None
            raise StopIteration
        return step

    def close(self) -> None:
        self._trace.abandon()
        self._session = None
