"""Makes the main thread's unary calls on that thread, which saves two switches of thread on each.

That is safe only if no signal handler raises inside gRPC (see call_thread.py). So, during a call,
Ctrl-C cancels the call, and KeyboardInterrupt is raised once gRPC has returned. A blocking call can
be cancelled only by closing its channel, so these calls have a channel of their own.
"""

from __future__ import annotations

# The wrappers in `signal` convert each handler to an enum, which would cost most of the saving.
import _signal  # type: ignore[import-not-found]
import signal
import threading
from collections.abc import Callable
from typing import Any

import grpc

from nodestep._rpc.call_thread import CallThread
from nodestep_proto.methods import Method

_SIGINT = int(signal.SIGINT)
_OTHER_SIGNALS = [int(each) for each in signal.valid_signals() if each != _SIGINT]


class DirectCalls:
    is_calling = False
    """Whether the main thread is inside gRPC, where it may hold a lock that other threads need."""

    def __init__(self, open_channel: Callable[[], grpc.Channel], thread: CallThread) -> None:
        self._open_channel, self._thread = open_channel, thread
        self._channel: grpc.Channel | None = None
        self._calls: dict[str, Any] = {}
        self._is_closed = False

    def is_usable(self) -> bool:
        """A program's own signal handlers are left alone, so its calls go by the call thread."""
        return (
            threading.current_thread() is threading.main_thread()
            and not self._is_closed
            and self._thread.is_idle()  # A cancellation must go out before the next call.
            and _signal.getsignal(_SIGINT) in (signal.default_int_handler, signal.SIG_IGN)
            and not any(map(callable, map(_signal.getsignal, _OTHER_SIGNALS)))
        )

    def call(self, method: Method, *arguments: Any) -> Any:
        """`arguments` are those of a gRPC stub's method."""
        was_interrupted = False

        def interrupt(*_: object) -> None:
            nonlocal was_interrupted
            was_interrupted = True
            self._drop_channel()

        handler = _signal.getsignal(_SIGINT)
        try:
            if handler is signal.default_int_handler:
                _signal.signal(_SIGINT, interrupt)
            DirectCalls.is_calling = True
            call = self._bind(method)
            return None if was_interrupted else call(*arguments)
        finally:
            DirectCalls.is_calling = False
            if handler is signal.default_int_handler:
                _signal.signal(_SIGINT, handler)
            if was_interrupted:
                raise KeyboardInterrupt from None

    def close(self) -> None:
        self._is_closed = True
        self._drop_channel()

    def _bind(self, method: Method) -> Any:
        channel = self._channel
        if channel is None:
            self._calls = {}
            self._channel = channel = self._open_channel()
        if method.name not in self._calls:
            self._calls[method.name] = channel.unary_unary(
                method.path, method.request.SerializeToString, method.response.FromString
            )
        return self._calls[method.name]

    def _drop_channel(self) -> None:
        channel, self._channel = self._channel, None
        if channel is not None:
            self._thread.submit(channel.close)
