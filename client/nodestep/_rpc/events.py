"""Passes on what a session has to say besides its results.

Notices are warnings of the logger "nodestep", and the lines that a target prints are records of
"nodestep.target". Unless logging is configured, both go to stderr.
"""

from __future__ import annotations

import logging
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from nodestep._rpc.connection import Connection
from nodestep._rpc.listeners import progress_listeners
from nodestep._rpc.notebook_progress import show_progress_in_notebook
from nodestep_proto.errors import Error, ExpiredError
from nodestep_proto.generated import debugger_pb2 as pb
from nodestep_proto.generated import types_pb2 as types
from nodestep_proto.support.text import printable

_Item = TypeVar("_Item")

_notices = logging.getLogger("nodestep")
_target_log = logging.getLogger("nodestep.target")

show_progress_in_notebook()


def notice(text: str) -> None:
    """One line, so that a name with a newline in it cannot pass for another notice."""
    _notices.warning("%s", printable(text))


@contextmanager
def each_notice_once(given: Iterable[str] = ()) -> Iterator[None]:
    """For many sessions, each of which would repeat a model's notes and the compiler's warnings."""
    seen = Counter(map(printable, given))

    def is_news(record: logging.LogRecord) -> bool:
        seen[record.getMessage()] += 1
        return seen[record.getMessage()] == 1

    _notices.addFilter(is_news)
    try:
        yield
    finally:
        _notices.removeFilter(is_news)


def report_progress(work: str, done: int, total: int) -> None:
    for listener in progress_listeners:
        listener(work, done, total)


def with_progress(work: str, items: Iterable[_Item], expected: int) -> Iterator[_Item]:
    """Reports each item once it has been dealt with. `expected` is 0 if their number is unknown."""
    done = 0
    for done, item in enumerate(items, 1):
        yield item
        report_progress(work, done, expected if done <= expected else done + 1)
    if done != expected:
        report_progress(work, done, done)


def deliver(event: types.Event) -> None:
    if event.kind == types.EVENT_KIND_PROGRESS:
        report_progress(printable(event.text), event.done, event.total)
    elif event.kind == types.EVENT_KIND_LOG:
        _target_log.warning("[target] %s", printable(event.text))
    else:
        notice(event.text)


class EventWatcher:
    """Follows a session's events, which also tells the server that its client is still there."""

    def __init__(self, connection: Connection, session_id: str) -> None:
        self._connection = connection
        self._request = pb.WatchEventsRequest(session_id=session_id)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="nodestep events", daemon=True)
        self._thread.start()

    def finish(self) -> None:
        """After the session is closed: waits for its last events."""
        self._stopping.set()
        if self._thread is not threading.current_thread():
            self._thread.join(2)

    def _watch(self) -> None:
        while not self._stopping.is_set():
            try:
                for response in self._connection.stream(self._request, pb.WatchEventsResponse):
                    deliver(response.event)
                return
            except (ExpiredError, ValueError):  # The session, or our channel, has been closed.
                return
            except Error:
                self._stopping.wait(1)
