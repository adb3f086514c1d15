"""Keeps gRPC's own code off the caller's thread.

Ctrl-C raises an exception wherever the main thread happens to be. Inside gRPC that can leave a lock
held, and then every later call on the channel hangs. So callers touch nothing but queues, which
an exception cannot leave half changed.
"""

from __future__ import annotations

import threading
import weakref
from collections import deque
from collections.abc import Callable, Generator
from queue import Empty, SimpleQueue
from typing import Any

_Job = Callable[[], None]
_Translate = Callable[[Exception], Exception]
"""Gives the exception that the caller gets for one of gRPC's."""
_END = object()


class CallThread:
    """Starts and cancels calls in order, so a cancellation always goes out before the next call."""

    def __init__(self) -> None:
        self._jobs: deque[_Job] = deque()
        """A job stays here until it is done."""
        self._wake: SimpleQueue[bool] = SimpleQueue()
        arguments = [self._jobs, self._wake]
        threading.Thread(target=_work, args=arguments, name="nodestep", daemon=True).start()
        weakref.finalize(self, self._wake.put, False).atexit = False

    def is_idle(self) -> bool:
        return not self._jobs

    def submit(self, job: _Job) -> None:
        """Returns without waiting for it."""
        self._jobs.append(job)
        self._wake.put(True)

    def run(self, function: Callable[[], object], translate: _Translate) -> None:
        call = _Call(function, translate)
        self.submit(call.run)
        call.take()

    def call(self, start: Callable[[], Any], translate: _Translate) -> Any:
        """The result of the gRPC future that `start` gives."""
        call = _Call(start, translate)
        try:
            self.submit(call.start_unary)
            return call.take()
        except BaseException:
            self.submit(call.cancel)
            raise

    def stream(self, start: Callable[[], Any], translate: _Translate) -> Generator[Any, None, None]:
        """Starts the gRPC stream that `start` gives. Closing the generator cancels it."""
        replies = self._replies(_Call(start, translate))
        next(replies)
        return replies

    def _replies(self, call: _Call) -> Generator[Any, None, None]:
        try:
            self.submit(call.start_stream)
            yield None
            while (reply := call.take()) is not _END:
                call.wants_more.put(True)
                yield reply
        finally:
            self.submit(call.cancel)


class _Call:
    """Of its methods, only `take` runs on the caller's thread."""

    def __init__(self, start: Callable[[], Any], translate: _Translate) -> None:
        self._start, self._translate = start, translate
        self._rpc: Any = None
        self._outcomes: SimpleQueue[Any] = SimpleQueue()
        self.wants_more: SimpleQueue[bool] = SimpleQueue()
        """Keeps a stream at most one reply ahead of its reader."""

    def take(self) -> Any:
        while True:
            try:
                # A signal may land on another thread, which would not wake an endless wait.
                outcome = self._outcomes.get(timeout=0.2)
            except Empty:
                continue
            if isinstance(outcome, Exception):
                try:
                    raise outcome
                finally:
                    del outcome  # Or a cycle through its traceback would keep the session open.
            return outcome

    def run(self) -> None:
        try:
            self._outcomes.put(self._start())
        except Exception as failure:
            self._fail(failure)

    def start_unary(self) -> None:
        try:
            self._rpc = self._start()
            self._rpc.add_done_callback(self._finish)
        except Exception as failure:
            self._fail(failure)

    def start_stream(self) -> None:
        try:
            self._rpc = self._start()
            threading.Thread(target=self._read, args=[self._rpc], daemon=True).start()
        except Exception as failure:
            self._fail(failure)

    def cancel(self) -> None:
        rpc, self._rpc = self._rpc, None
        if rpc is not None:
            rpc.cancel()
        self.wants_more.put(False)

    def _finish(self, future: Any) -> None:
        self._rpc = None
        if future.cancelled():
            return
        if failure := future.exception():
            self._fail(failure)
        else:
            self._outcomes.put(future.result())

    def _read(self, replies: Any) -> None:
        try:
            for reply in replies:
                self._outcomes.put(reply)
                if not self.wants_more.get():
                    return
            self._outcomes.put(_END)
        except Exception as failure:
            self._fail(failure)

    def _fail(self, failure: Exception) -> None:
        self._outcomes.put(self._translate(failure))


def _work(jobs: deque[_Job], wake: SimpleQueue[bool]) -> None:
    while wake.get():
        while jobs:
            jobs[0]()
            jobs.popleft()
