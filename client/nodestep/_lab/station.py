"""One target of a lab, with what stays open on it from one task to the next."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Mapping
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from nodestep._model import Model
from nodestep._open import connect
from nodestep._open_options import OpenOptions
from nodestep._rpc.connection import Connection
from nodestep._rpc.server_calls import describe_target
from nodestep._session import Session
from nodestep._target import TargetInfo
from nodestep_proto.errors import Error, LinkError, TargetError

_Value = TypeVar("_Value")


class Description(NamedTuple):
    target: TargetInfo
    model: Model | None


@dataclass(frozen=True)
class Reply(Generic[_Value]):
    """An error of nodestep's is an answer too, so no other target is given the task."""

    target: str
    outcome: _Value | Error

    def value(self) -> _Value:
        if isinstance(error := self.outcome, Error):
            raise type(error)(f"on {self.target}: {error}", error.node, reason=error.reason)
        return error


class Station:
    def __init__(
        self, name: str, target: str, files: Mapping[str, bytes] | None, options: OpenOptions
    ) -> None:
        """Without `files`, it has no session."""
        self.name, self.options = name, options
        self.loss = ""
        """Why the target can no longer be reached."""
        self.connection: Connection
        self.session: Session
        self._target, self._files = target, files
        self._turn, self._closing = threading.Lock(), threading.Lock()
        self._resources, self._is_closed = ExitStack(), False
        self._kept: dict[Hashable, Any] = {}

    def open(self) -> Reply[Description]:
        try:
            self.connection = self._own(connect(self._target, self.options.elf))
            if self._files is None:
                return Reply(self.name, Description(describe_target(self.connection), None))
            self.session = self._own(Session(self.connection, self._files, self.options))
        except Error as error:
            return Reply(self.name, error)
        return Reply(self.name, Description(self.session.target, self.session.model))

    def reopen_session(self) -> None:
        assert self._files is not None
        self.session.close()
        self.session = self._own(Session(self.connection, self._files, self.options))

    def run(self, task: Callable[[Station], _Value]) -> Reply[_Value]:
        """Raises LinkError, now and from then on, if the target is lost."""
        with self._turn:
            if self.loss:
                raise LinkError(self.loss)
            try:
                return Reply(self.name, self._run_checking_link(task))
            except LinkError as error:
                self.loss = str(error)
                raise
            except Error as error:
                return Reply(self.name, error)

    def keep(self, key: Hashable, enter: Callable[[], AbstractContextManager[_Value]]) -> _Value:
        """What `enter` gave when `key` was first asked for."""
        if key not in self._kept:
            self._kept[key] = self._own(enter())
        kept: _Value = self._kept[key]
        return kept

    def close(self) -> None:
        """Any thread may call it. A task that is under way then fails."""
        with self._closing:
            self._is_closed = True
            self._resources.close()

    def _own(self, resource: AbstractContextManager[_Value]) -> _Value:
        with ExitStack() as entered:
            value = entered.enter_context(resource)
            with self._closing:
                if self._is_closed:
                    raise LinkError("the lab has been closed")
                self._resources.push(entered.pop_all())
        return value

    def _run_checking_link(self, task: Callable[[Station], _Value]) -> _Value:
        try:
            return task(self)
        except TargetError:
            # A board that dies within a node looks like a hang, until it is asked something else.
            with suppress(TargetError):
                if self._files is None:
                    describe_target(self.connection)
                elif "damaged_weights" in self.session.target.capabilities:
                    self.session.remote.damaged_weights()
            raise


Task = Callable[[Station], _Value]
"""On a cluster it is pickled, as is its value. It may be begun on several targets, in turn."""
