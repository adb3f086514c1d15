"""Targets that this machine reaches itself. Each has a thread, which takes tasks from one queue."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, InvalidStateError, wait
from contextlib import ExitStack, suppress
from queue import SimpleQueue
from typing import Any, TypeVar

from nodestep._lab.pool import POLL_S, Pool
from nodestep._lab.station import Description, Reply, Station, Task
from nodestep._open_options import OpenOptions
from nodestep._rpc.listeners import subject
from nodestep_proto.errors import LinkError

_Value = TypeVar("_Value")


class ThreadPool(Pool):
    def __init__(
        self, targets: Sequence[str], files: Mapping[str, bytes] | None, options: OpenOptions
    ) -> None:
        counts = Counter(targets)
        self._stations = [
            Station(f"{url} #{number}" if counts[url] > 1 else f"{url}", url, files, options)
            for number, url in enumerate(targets, 1)
        ]
        self._queue: SimpleQueue[tuple[Task[Any], Future[Any]] | None] = SimpleQueue()

    def open(self) -> list[Reply[Description]]:
        opening: list[Future[Reply[Description]]] = [Future() for _ in self._stations]
        for pair in zip(self._stations, opening, strict=True):
            threading.Thread(target=self._serve, args=pair, daemon=True).start()
        # A signal may land on another thread, which would not wake an endless wait.
        while wait(opening, POLL_S).not_done:
            pass
        return [each.result() for each in opening]

    def submit(self, task: Task[_Value]) -> Future[Reply[_Value]]:
        future: Future[Reply[_Value]] = Future()
        self._queue.put((task, future))
        return future

    def losses(self) -> dict[str, str]:
        return {each.name: each.loss for each in self._stations if each.loss}

    def close(self) -> None:
        with ExitStack() as closing:
            for station in self._stations:
                self._queue.put(None)
                closing.callback(station.close)

    def _serve(self, station: Station, opening: Future[Reply[Description]]) -> None:
        subject.name = station.name
        try:
            opening.set_result(station.open())
        except Exception as failure:
            opening.set_exception(failure)
        while queued := self._queue.get():
            task, future = queued
            with suppress(InvalidStateError):  # The future may be cancelled at any time.
                try:
                    if not future.cancelled():
                        future.set_result(station.run(task))
                except LinkError:
                    self._queue.put(queued)
                    return
                except Exception as failure:
                    future.set_exception(failure)
