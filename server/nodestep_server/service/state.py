"""What the server keeps between calls: uploads and open sessions, each until it expires."""

from __future__ import annotations

import gc
import itertools
import logging
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from google.protobuf.message import Message

from nodestep_proto.errors import AccessError, ExpiredError, UsageError
from nodestep_proto.support.text import printable
from nodestep_server import limits
from nodestep_server.backends import open_engine, open_target
from nodestep_server.backends.base import Cancelled, Target, TargetSettings
from nodestep_server.model.bundle import Bundle
from nodestep_server.model.options import ModelOptions
from nodestep_server.service.cpu_queue import CpuQueue
from nodestep_server.session import Session

if TYPE_CHECKING:
    from nodestep_server.referee.judging import Referee

_log = logging.getLogger(__name__)
_SWEEP_INTERVAL_S = 0.5
_UPLOAD_KEPT_S = 60
_STALLED_CALL_S = 5


@dataclass(eq=False)
class OpenSession:
    session: Session
    cpu: CpuQueue
    number: int
    """For the log, which must not give away the session's id."""
    last_seen: float = field(default_factory=time.monotonic)
    staged: dict[str, bytes] = field(default_factory=dict)
    """Tensors from WriteTensor that no call has used yet."""
    last_reply: tuple[object, Message] | None = None
    pass_request_id: int = 0
    """The request that began the current pass."""
    referee: Referee | None = None
    """Made by the first JudgeNode. It follows the state of the sides that it is shown."""
    closed: bool = False
    turn: threading.Lock = field(default_factory=threading.Lock)

    @contextmanager
    def taking_turn(self, abandoned: Callable[[], bool]) -> Iterator[None]:
        while not self.turn.acquire(timeout=0.1):
            if abandoned():
                raise Cancelled
        try:
            if self.closed:
                raise ExpiredError("the session was closed")
            self.session.execution.abandoned = lambda: self.closed or abandoned()
            yield
        finally:
            self.last_seen = time.monotonic()
            self.turn.release()

    def close(self) -> None:
        """Stops any call that is under way, then frees the target."""
        self.closed = True
        execution = self.session.execution
        # A stream whose reader has stalled would keep its turn for ever.
        has_turn = self.turn.acquire(timeout=_STALLED_CALL_S)
        try:
            execution.close()
        finally:
            execution.events.close()
            if has_turn:
                self.turn.release()


class ServerState:
    def __init__(
        self,
        target_url: str,
        settings: TargetSettings,
        own_model: Bundle | None,
        timeout_s: float,
        allow_native_code: bool,
    ) -> None:
        self.target, self.own_model = open_target(target_url, settings), own_model
        self._settings = settings
        self._on_own_cpu: dict[str, Target] = {}
        """By engine, and "" for our own runtime."""
        self._timeout_s, self._allow_native_code = timeout_s, allow_native_code
        self._uploads: dict[str, tuple[Bundle, float]] = {}
        self._sessions: dict[str, OpenSession] = {}
        self.cpu = CpuQueue()
        self._numbers = itertools.count(1)
        self._opening = 0
        self._has_garbage = False
        self._arriving_bytes = 0
        self._counts = threading.Lock()
        self._choosing = threading.Lock()
        self._stopping = threading.Event()
        self._sweeper = threading.Thread(target=self._sweep, name="sweeper", daemon=True)
        self._sweeper.start()

    def target_for(self, options: ModelOptions, on_server_cpu: bool = False) -> Target:
        engine = options.engine
        if not engine and not on_server_cpu:
            return self.target
        if not on_server_cpu and not self.target.uses_server_cpu:
            raise UsageError(
                f"the engine {engine!r} runs on the server's own CPU, but this server's target is "
                "a board. Leave out the engine, or use the target local"
            )
        with self._choosing:
            if engine not in self._on_own_cpu:
                self._on_own_cpu[engine] = (
                    open_engine(engine, self._settings)
                    if engine
                    else open_target("local", TargetSettings())
                )
            return self._on_own_cpu[engine]

    def require_native_code_allowed(self) -> None:
        if not self._allow_native_code:
            raise AccessError(
                "this needs the server to run native code from its client, which it does only "
                "when started with --allow-native-code"
            )

    def require_room_for_upload(self, size: int, arrived: int = 0) -> None:
        limits.require_model_bytes(size)
        held = sum(bundle.size for bundle, _ in list(self._uploads.values()))
        total = held + self._arriving_bytes + size - arrived
        limits.require("uploaded_bytes", total, "recent uploads come to {} bytes")

    def require_room_for_session(self) -> None:
        count = len(self._sessions) + self._opening + 1
        limits.require("sessions", count, "this would be session {}")

    @contextmanager
    def arriving(self) -> Iterator[Callable[[int], None]]:
        """Gives a function that accounts for each piece of an upload before it is kept."""
        size = 0

        def account(piece_bytes: int) -> None:
            nonlocal size
            with self._counts:
                self.require_room_for_upload(size + piece_bytes, arrived=size)
                size += piece_bytes
                self._arriving_bytes += piece_bytes

        try:
            yield account
        finally:
            with self._counts:
                self._arriving_bytes -= size

    @contextmanager
    def opening(self) -> Iterator[None]:
        """A session counts from when it starts to load."""
        with self._counts:
            self.require_room_for_session()
            self._opening += 1
        try:
            yield
        finally:
            with self._counts:
                self._opening -= 1

    def add_upload(self, bundle: Bundle) -> str:
        """The same files are held once, however often they are sent."""
        held = (key for key, (each, _) in list(self._uploads.items()) if _same_files(each, bundle))
        model_id = next(held, secrets.token_hex(16))
        self._uploads[model_id] = bundle, time.monotonic()
        return model_id

    def model(self, model_id: str) -> Bundle:
        if not model_id:
            if self.own_model is None:
                raise UsageError("no model was given, and the server was started without one")
            return self.own_model
        upload = self._uploads.get(model_id)
        if upload is None:
            raise ExpiredError("the server has no such upload: upload the model again")
        self._uploads[model_id] = upload[0], time.monotonic()
        return upload[0]

    def add_session(self, session: Session, target: Target, description: str) -> str:
        session_id = secrets.token_hex(16)
        # A board has a CPU of its own.
        cpu = self.cpu if target.uses_server_cpu else CpuQueue()
        opened = OpenSession(session, cpu, next(self._numbers))
        _log.info("session %d opened: %s", opened.number, printable(description))
        self._sessions[session_id] = opened
        return session_id

    def session(self, session_id: str) -> OpenSession:
        found = self._sessions.get(session_id)
        if found is None:
            raise ExpiredError(
                "the server has no such session: it was closed, the server was restarted, or "
                "its client was silent for longer than --session-timeout"
            )
        return found

    def close_session(self, session_id: str, reason: str) -> None:
        if found := self._sessions.pop(session_id, None):
            _log.info("session %d closed: %s", found.number, reason)
            try:
                found.close()
            except Exception:  # The sweeper has to go on, and other sessions have to be closed.
                _log.exception("session %d could not free its target", found.number)
            self._has_garbage = True

    def close_sessions(self) -> None:
        for session_id in list(self._sessions):
            self.close_session(session_id, "the server is stopping")

    def close(self) -> None:
        self._stopping.set()
        self._sweeper.join()
        self.close_sessions()
        for target in (self.target, *self._on_own_cpu.values()):
            target.close()

    def _sweep(self) -> None:
        while not self._stopping.wait(_SWEEP_INTERVAL_S):
            if self._has_garbage:
                # A session's parts refer to each other, and an idle server would never collect.
                self._has_garbage = False
                gc.collect()
            self._expire()

    def _expire(self) -> None:
        now = time.monotonic()
        for model_id, (_, last_used) in list(self._uploads.items()):
            if last_used < now - _UPLOAD_KEPT_S:
                self._uploads.pop(model_id, None)
        for session_id, found in list(self._sessions.items()):
            if found.last_seen < now - self._timeout_s and not found.turn.locked():
                self.close_session(session_id, "its client has vanished")


def _same_files(a: Bundle, b: Bundle) -> bool:
    return list(a.files.items()) == list(b.files.items())
