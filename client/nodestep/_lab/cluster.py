"""Targets beside the workers of a Dask cluster. Dask places the tasks, and retries them."""

from __future__ import annotations

import functools
import logging
import uuid
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import dask.config
import distributed

from nodestep._lab import cluster_worker
from nodestep._lab.cluster_worker import RESOURCE, Noted, Order, Seat
from nodestep._lab.pool import POLL_S, Pool
from nodestep._lab.station import Description, Reply, Task
from nodestep._open_options import OpenOptions
from nodestep._rpc.url_token import UrlWithToken
from nodestep_proto.errors import Error, LinkError, UsageError

_Value = TypeVar("_Value")

_CONNECT_TIMEOUT_S = 10
_SILENCE_S = 60


class ClusterPool(Pool):
    def __init__(
        self,
        scheduler: str,
        targets: Sequence[str],
        files: Mapping[str, bytes] | None,
        options: OpenOptions,
    ) -> None:
        if any(isinstance(each, UrlWithToken) for each in targets):
            raise UsageError("a token is not sent through Dask: set NODESTEP_TOKEN on the worker")
        self._scheduler, self._targets = scheduler, targets
        self._order = Order.of(uuid.uuid4().hex, files, options)
        self._names: dict[str, str] = {}
        """Of the targets, by their workers' addresses."""
        self._seats: list[distributed.Future[Any]] = []
        self._losses: dict[str, str] = {}
        with self._naming_scheduler():
            self._client = distributed.Client(
                scheduler, timeout=_CONNECT_TIMEOUT_S, set_as_default=False
            )

    def open(self) -> list[Reply[Description]]:
        workers = self._workers()
        chosen = dict(zip(_choose(workers, self._targets), self._targets, strict=True))
        self._names = {at: f"{url} at {workers[at]['name']}" for at, url in chosen.items()}
        opening = []
        quiet = {"distributed.admin.large-graph-warning-threshold": "1 TB"}
        with self._naming_scheduler(), dask.config.set(quiet):
            for address, url in chosen.items():
                seat = functools.partial(Seat, self._order, self._names[address], url)
                self._seats.append(self._client.submit(seat, actor=True, **_on(address)))
                opened = self._client.submit(
                    cluster_worker.open_seat, self._seats[-1], **_on(address)
                )
                opening.append(_followed(opened))
            while wait(opening, POLL_S).not_done:
                if gone := chosen.keys() - self._workers().keys():
                    raise LinkError(f"the worker of {self._names[gone.pop()]} has gone")
        return [each.result() for each in opening]

    def submit(self, task: Task[_Value]) -> Future[Reply[_Value]]:
        with self._naming_scheduler():
            running = self._client.submit(
                functools.partial(cluster_worker.run_task, self._order.run, task),
                key=f"nodestep-{uuid.uuid4().hex}",
                workers=list(self._names),
                resources={RESOURCE: 1},
                # A task may meet each dead board, and be moved to it just before it is withdrawn.
                retries=2 * len(self._names),
            )
        return _followed(running)

    def losses(self) -> dict[str, str]:
        workers = self._workers()
        for address, name in self._names.items():
            if name in self._losses:
                continue
            if address not in workers:
                self._losses[name] = "its Dask worker has gone"
            elif not workers[address]["resources"].get(RESOURCE):
                said = self._on_workers(cluster_worker.loss_of, [address])
                self._losses[name] = said.get(address) or "its Dask worker was restarted"
        return self._losses

    def close(self) -> None:
        with self._client, suppress(LinkError):
            if self._client.status == "running" and self._names:
                self._on_workers(cluster_worker.close_seat, self._names.keys() & self._workers())

    def _workers(self) -> dict[str, Any]:
        with self._naming_scheduler():
            # scheduler_info() would give its last answer if the scheduler has gone.
            if self._client.status != "running" or not (scheduler := self._client.scheduler):
                raise OSError("the connection was lost")
            said = self._client.sync(scheduler.identity, n_workers=-1, callback_timeout=_SILENCE_S)
            return dict(said["workers"])

    def _on_workers(self, function: Any, addresses: Any) -> dict[str, Any]:
        with self._naming_scheduler():
            run = self._order.run
            return dict(self._client.run(function, run, workers=[*addresses], on_error="ignore"))

    @contextmanager
    def _naming_scheduler(self) -> Iterator[None]:
        try:
            yield
        except Error:
            raise
        except Exception as error:  # Dask's errors have no common class.
            why = str(error) or type(error).__name__
            raise LinkError(f"cannot use the Dask scheduler {self._scheduler}: {why}") from error


def _on(address: str) -> dict[str, Any]:
    return {"workers": [address], "key": f"nodestep-open-{uuid.uuid4().hex}"}


def _choose(workers: Mapping[str, Any], targets: Sequence[str]) -> list[str]:
    """A worker for each target. Dask takes no "=" in a resource's name, so options are left off."""
    chosen: list[str] = []
    for target in targets:
        resource = target.partition("?")[0]
        free = [at for at in sorted(workers) if at not in chosen]
        offering = [at for at in free if workers[at]["resources"].get(resource)]
        if not offering:
            raise UsageError(
                f"no {'further ' if chosen else ''}Dask worker offers {resource}. Start one beside "
                f"each board: dask worker SCHEDULER --nthreads 1 --resources {resource}=1"
            )
        chosen.append(min(offering, key=lambda at: bool(workers[at]["resources"].get(RESOURCE))))
    return chosen


def _followed(running: distributed.Future[Noted[_Value]]) -> Future[Reply[_Value]]:
    """The same as a standard future, with the worker's notices given out here."""
    future: Future[Reply[_Value]] = Future()

    def finish(_: object) -> None:
        if not future.set_running_or_notify_cancel():
            return
        try:
            reply, notices = running.result()
        except BaseException as error:
            future.set_exception(LinkError(f"Dask could not run a task: {error!r}"))
            return
        for logger, text in notices:
            logging.getLogger(logger).warning("%s: %s", reply.target, text, extra={"relayed": True})
        future.set_result(reply)

    running.add_done_callback(finish)
    return future
