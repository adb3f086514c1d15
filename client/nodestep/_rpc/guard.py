"""Keeps forked children and rival threads from reading each other's tensors."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable
from typing import TypeVar

from nodestep_proto.errors import UsageError

_Result = TypeVar("_Result")


class _ThreadsInputs(threading.local):
    def __init__(self) -> None:
        self.indices: set[int] = set()


class SessionGuard:
    def __init__(self) -> None:
        self._process = os.getpid()
        self._lock = threading.RLock()
        self._callers: list[int] = []
        self._has_overlapped = False
        self._setters: dict[int, int] = {}
        """The thread that last set each input."""
        self._own = _ThreadsInputs()

    def alone(self, work: Callable[[], _Result]) -> _Result:
        """Does `work` once no other thread is in a call.

        This is no context manager, since Ctrl-C could land in its `__exit__` and skip the unlock.
        """
        if os.getpid() != self._process:
            raise UsageError(
                f"this session belongs to process {self._process}, and cannot be used in a forked "
                "child: call nodestep.open in the child"
            )
        thread = threading.get_ident()
        self._callers.append(thread)
        try:
            self._has_overlapped |= len(set(self._callers)) > 1
            with self._lock:
                return work()
        finally:
            self._callers.remove(thread)

    def note_inputs(self, indices: Iterable[int]) -> None:
        for index in indices:
            self._own.indices.add(index)
            self._setters[index] = threading.get_ident()

    def require_own_inputs(self) -> None:
        """Threads that take turns may hand a pass on. Threads whose calls overlap are in a race."""
        if not self._has_overlapped:
            return
        for index in self._own.indices:
            if self._setters.get(index) != threading.get_ident():
                raise UsageError(
                    f"another thread has set input {index} since this one did, so the results "
                    "would be that thread's. Give each thread its own session, or hold a lock "
                    "from setting the inputs to the last read"
                )
