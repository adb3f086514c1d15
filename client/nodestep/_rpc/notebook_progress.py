"""Progress bars in a notebook, for work that turns out to be long."""

from __future__ import annotations

import html
import sys
import threading
import time
from typing import Any

from nodestep._rpc.listeners import progress_listeners

_INTERVAL_S = 0.4


class _Bars:
    def __init__(self, shell: Any) -> None:
        self._lock = threading.Lock()
        self._shown_at: dict[str, float] = {}
        """By unfinished work: when it was last drawn, or else when it began."""
        self._handles: dict[str, Any] = {}
        # Work that was interrupted must not go on drawing in an old cell.
        shell.events.register("post_run_cell", self._erase_all)

    def __call__(self, work: str, done: int, total: int) -> None:
        with self._lock:
            now = time.monotonic()
            if done >= total:
                self._erase(work)
            elif now - self._shown_at.setdefault(work, now) >= _INTERVAL_S:
                self._shown_at[work] = now
                self._draw(work, done, total)

    def _draw(self, work: str, done: int, total: int) -> None:
        text = f"{work}: {done:,}"
        bar = f'<progress value="{done}" max="{total}"></progress> {html.escape(text)}'
        content = {"text/html": bar, "text/plain": text}
        if work in self._handles:
            self._handles[work].update(content, raw=True)
        else:
            display = sys.modules["IPython.display"].display
            self._handles[work] = display(content, raw=True, display_id=True)

    def _erase(self, work: str) -> None:
        self._shown_at.pop(work, None)
        if handle := self._handles.pop(work, None):
            handle.update({"text/html": "", "text/plain": ""}, raw=True)

    def _erase_all(self, _: object) -> None:
        with self._lock:
            for work in list(self._shown_at):
                self._erase(work)


def show_progress_in_notebook() -> None:
    """Does nothing outside a notebook's kernel, and never imports IPython."""
    shell = sys.modules["IPython"].get_ipython() if "IPython.display" in sys.modules else None
    if hasattr(shell, "kernel"):
        progress_listeners.append(_Bars(shell))
