"""Progress bars for work that turns out to be long, on a terminal only."""

from __future__ import annotations

import atexit
import os
import sys
import threading
from typing import TYPE_CHECKING, Any, TextIO

from nodestep._rpc.listeners import progress_listeners, subject
from nodestep_proto.support.text import printable

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_DELAY_S = 0.4


def show_progress_on_terminal() -> None:
    """Call it before anything keeps hold of sys.stderr, as logging does."""
    if not (sys.stderr and sys.stderr.isatty()) or os.environ.get("TERM") == "dumb":
        return
    bars = _Bars(sys.stderr)
    progress_listeners.append(bars.update)
    atexit.register(bars.erase)
    sys.stdout, sys.stderr = _Erasing(sys.stdout, bars), _Erasing(sys.stderr, bars)


class _Bars:
    def __init__(self, terminal: TextIO) -> None:
        self._terminal = terminal
        self.lock = threading.RLock()
        self._unfinished: dict[str, tuple[int, int]] = {}
        self._timer: threading.Timer | None = None
        self._display: Progress | None = None
        self._tasks: dict[str, TaskID] = {}

    def update(self, work: str, done: int, total: int) -> None:
        label = printable(f"{subject.name}: {work}" if hasattr(subject, "name") else work)
        with self.lock:
            if done < total:
                self._unfinished[label] = done, total
            else:
                self._unfinished.pop(label, None)
            if not self._unfinished:
                self.erase()
            elif self._display:
                self._draw(self._display)
            elif not self._timer:
                self._timer = threading.Timer(_DELAY_S, self._appear)
                self._timer.daemon = True
                self._timer.start()

    def erase(self) -> None:
        """Removes every bar. Work that is still running gets a new one when it next reports."""
        with self.lock:
            if self._timer:
                self._timer.cancel()
            if self._display:
                self._display.stop()
            self._timer = self._display = None
            self._unfinished.clear()
            self._tasks.clear()

    def _appear(self) -> None:
        from rich import progress
        from rich.console import Console

        with self.lock:
            if self._timer is not threading.current_thread():
                return
            self._display = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.MofNCompleteColumn(),
                progress.TimeRemainingColumn(compact=True),
                console=Console(file=self._terminal),
                # The laptop may be the target, whose timing a busy display would disturb.
                refresh_per_second=4,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._draw(self._display)
            self._display.start()

    def _draw(self, display: Progress) -> None:
        for label in self._tasks.keys() - self._unfinished.keys():
            display.remove_task(self._tasks.pop(label))
        for label, (done, total) in self._unfinished.items():
            if label not in self._tasks:
                self._tasks[label] = display.add_task(label, completed=done, total=total)
            display.update(self._tasks[label], completed=done, total=total)


class _Erasing:
    """A stream that takes the bars off the screen before anything else goes on it."""

    def __init__(self, stream: TextIO, bars: _Bars) -> None:
        self._stream, self._bars = stream, bars

    def write(self, text: str) -> int:
        with self._bars.lock:
            self._bars.erase()
            return self._stream.write(text)

    def flush(self) -> None:
        # input() writes its prompt past this object, but flushes first.
        self._bars.erase()
        self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
