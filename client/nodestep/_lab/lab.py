"""`nodestep.open_lab`: several targets, which take tasks and give their results back in order."""

from __future__ import annotations

import functools
import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, TypeVar

from nodestep._lab.likeness import require_alike
from nodestep._lab.pool import POLL_S, Pool
from nodestep._lab.station import Reply, Station, Task
from nodestep._lab.threads import ThreadPool
from nodestep._model import Model, Node
from nodestep._open import can_attach, connect
from nodestep._open_options import FilePath, OpenOptions
from nodestep._rpc.events import each_notice_once, notice
from nodestep._rpc.url_token import hide_token
from nodestep._session import Session
from nodestep_proto.errors import Error, LinkError, UsageError
from nodestep_proto.model_files.bundles import read_model_files
from nodestep_proto.support.extras import require_module

_Value = TypeVar("_Value")

_ONE_BOARD_ANYWHERE = ("tcp://", "rfc2217://", "labgrid://")
_KEPT_PER_TARGET = 8
"""How many tasks may be under way or done, behind one that is late. That bounds the memory."""
_ATTACHED = "an attached program is debugged by itself: give one target, and no scheduler"


def open_lab(
    model: FilePath | bytes,
    targets: Sequence[str],
    *,
    scheduler: str | None = None,
    **options: Any,
) -> Lab:
    """Loads a model on several like targets, for `validate` and `compare` to share samples among.

    Close the lab, or use it in a `with` statement.

    Args:
        model: A model file, or its bytes.
        targets: Each as for `nodestep.open`, like `options`.
        scheduler: The address of a Dask scheduler, whose workers offer the targets as resources.
    """
    opening = OpenOptions(**options)
    files = read_model_files(model, opening.params, opening.lib, lambda size: None)
    return Lab(targets, scheduler, files, opening)


class Lab:
    """Made by `nodestep.open_lab`. Of its members, only `close` is public."""

    def __init__(
        self,
        targets: Sequence[str],
        scheduler: str | None,
        files: Mapping[str, bytes] | None,
        options: OpenOptions,
    ) -> None:
        """Without `files`, the targets get no sessions."""
        self._files, self._options = files, options
        self._lost: set[str] = set()
        self._looked_at, self._is_closed = time.monotonic(), False
        with ExitStack() as resources, each_notice_once():
            self._pool = _pool(_checked(targets, options), scheduler, files, options)
            resources.callback(self._pool.close)
            described = {each.target: each.value() for each in self._pool.open()}
            require_alike(described)
            self.names = tuple(described)
            target, self._model = described[self.names[0]]
            if target.has_own_inputs:
                raise UsageError(_ATTACHED)
            self.target = replace(target, name=", ".join(self.names))
            self._resources = resources.pop_all()

    def __enter__(self) -> Lab:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<nodestep.Lab of {self.target.name}>"

    def close(self) -> None:
        """Frees the targets."""
        self._is_closed = True
        self._resources.close()

    @property
    def model(self) -> Model:
        assert self._model
        return self._model

    @property
    def nodes(self) -> tuple[Node, ...]:
        return self.model.nodes

    @functools.cached_property
    def host(self) -> Session:
        """The model on this machine, beside which the other side of a validation is opened."""
        assert self._files
        self._require_open()
        options = self._options.for_reference()
        connection = self._resources.enter_context(connect("local"))
        with each_notice_once(self.model.notes):
            return self._resources.enter_context(Session(connection, self._files, options))

    def call(self, task: Task[_Value]) -> _Value:
        """On any one target."""
        ((_, value),) = self.map([task])
        return value

    def map(
        self, tasks: Iterable[Task[_Value]], per_target: int = 2
    ) -> Generator[tuple[str, _Value], None, None]:
        """Each task's target and value. Errors, also those of `tasks`, come in their turn too."""
        self._require_open()
        source = iter(tasks)
        pending: deque[Future[Reply[_Value]]] = deque()
        is_exhausted, failure = False, None
        try:
            while pending or not is_exhausted:
                alive = self._count_alive()
                undone = [each for each in pending if not each.done()]
                has_room = len(pending) < _KEPT_PER_TARGET * alive
                if not is_exhausted and has_room and len(undone) < per_target * alive:
                    try:
                        pending.append(self._pool.submit(next(source)))
                    except StopIteration:
                        is_exhausted = True
                    except Error as error:
                        is_exhausted, failure = True, error
                elif pending[0].done():
                    reply = pending.popleft().result()
                    yield reply.target, reply.value()
                else:
                    wait(undone, POLL_S, FIRST_COMPLETED)
        finally:
            for each in pending:
                each.cancel()
        self._tell_losses()
        if failure:
            raise failure

    def _count_alive(self) -> int:
        if time.monotonic() > self._looked_at + POLL_S or len(self._lost) == len(self.names):
            losses = self._tell_losses()
            if len(losses) == len(self.names):
                reasons = "; ".join(f"{name}: {why}" for name, why in losses.items())
                raise LinkError(f"no target is left. {reasons}")
        return len(self.names) - len(self._lost)

    def _tell_losses(self) -> Mapping[str, str]:
        losses, self._looked_at = self._pool.losses(), time.monotonic()
        for name, why in losses.items():
            if name not in self._lost and len(losses) < len(self.names):
                notice(f"{name} is lost, and the others take over its work: {why}")
        self._lost = set(losses)
        return losses

    def _require_open(self) -> None:
        if self._is_closed:
            raise UsageError("the lab is closed")


def host_of(subject: Session | Lab) -> Session:
    return subject.host if isinstance(subject, Lab) else subject


def on_one(subject: Session | Lab, work: Callable[[Session], _Value]) -> _Value:
    """In a lab, `work` is a task."""
    if isinstance(subject, Lab):
        return subject.call(functools.partial(_with_session, work))
    return work(subject)


def _with_session(work: Callable[[Session], _Value], station: Station) -> _Value:
    return work(station.session)


def _checked(targets: Sequence[str], options: OpenOptions) -> list[str]:
    is_list = isinstance(targets, list | tuple) and all(isinstance(each, str) for each in targets)
    if not is_list or not targets:
        raise UsageError("targets is a list of texts, such as ['qemu:microbit', 'qemu:microbit']")
    if options.elf and any(map(can_attach, targets)):
        raise UsageError(_ATTACHED)
    for board, count in Counter(each.partition("?")[0] for each in targets).items():
        if count > 1 and board.startswith(_ONE_BOARD_ANYWHERE):
            raise UsageError(f"{board} is one board, but is given {count} times")
    return list(map(hide_token, targets))


def _pool(
    targets: Sequence[str],
    scheduler: str | None,
    files: Mapping[str, bytes] | None,
    options: OpenOptions,
) -> Pool:
    if scheduler is None:
        return ThreadPool(targets, files, options)
    if not isinstance(scheduler, str) or not scheduler:
        raise UsageError(f"a scheduler's address is like tcp://HOST:8786, not {scheduler!r}")
    require_module("distributed", "a Dask scheduler")
    from nodestep._lab.cluster import ClusterPool

    return ClusterPool(scheduler, targets, files, options)
