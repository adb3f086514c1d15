"""What runs on a Dask worker, which has one target and serves one run at a time."""

from __future__ import annotations

import asyncio
import logging
import os
import tempfile
import threading
import weakref
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import distributed
from distributed.utils import sync

from nodestep._lab.station import Description, Reply, Station, Task
from nodestep._open_options import OpenOptions
from nodestep_proto import VERSION
from nodestep_proto.errors import LimitError, LinkError, UsageError
from nodestep_proto.model_files.kernel_files import KERNEL_SETS

_Value = TypeVar("_Value")

Noted = tuple[Reply[_Value], list[tuple[str, str]]]
"""With the notices since the last reply, each after its logger's name."""

RESOURCE = "nodestep-target"
"""A worker has one while its target is open and alive, and each task takes one."""

_MOST_NOTICES = 1000
_seats: weakref.WeakValueDictionary[str, Seat] = weakref.WeakValueDictionary()
"""By the worker's address, since one process may have several."""
_seating = threading.Lock()


@dataclass(frozen=True)
class Order:
    """All that a worker needs to open its target, since it cannot read the client's files."""

    run: str
    version: str
    files: Mapping[str, bytes] | None
    options: OpenOptions
    """Its paths are those within `sources`."""
    sources: Mapping[str, bytes]

    @classmethod
    def of(cls, run: str, files: Mapping[str, bytes] | None, options: OpenOptions) -> Order:
        sources = {each.name: each.data for each in options.to_wire().kernel_files}
        given = options.kernels
        kernels = [given] if isinstance(given, str | os.PathLike) else given or []
        elf = options.elf and Path(options.elf).name
        if elf and options.elf:
            sources[elf] = Path(options.elf).read_bytes()
        names = [Path(each).name for each in kernels]
        options = replace(options, kernels=names, elf=elf, params=None, lib=None)
        return cls(run, VERSION, files, options, sources)

    def unpack(self, folder: Path) -> OpenOptions:
        for name, data in self.sources.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
        names = map(str, self.options.kernels or ())  # type: ignore[arg-type]
        kernels = [each if each in KERNEL_SETS else folder / each for each in names]
        return replace(
            self.options, kernels=kernels, elf=self.options.elf and folder / self.options.elf
        )


class _Notices(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._waiting: deque[tuple[str, str]] = deque(maxlen=_MOST_NOTICES)

    def emit(self, record: logging.LogRecord) -> None:
        if not hasattr(record, "relayed"):  # The client may be in this process.
            self._waiting.append((record.name, record.getMessage()))

    def take(self) -> list[tuple[str, str]]:
        return [self._waiting.popleft() for _ in range(len(self._waiting))]


class Seat:
    """A run's use of this worker. It is a Dask actor, so it ends even if its client is killed."""

    def __init__(self, order: Order, name: str, target: str) -> None:
        self.run, self.version, self.notices = order.run, order.version, _Notices()
        folder = tempfile.TemporaryDirectory(prefix="nodestep-")
        self.station = Station(name, target, order.files, order.unpack(Path(folder.name)))
        self._parts = self.station, self.notices, folder
        # Dask drops an actor on its event loop, which must not wait for a board.
        self._on_drop = weakref.finalize(self, _end_in_thread, *self._parts)
        self._on_drop.atexit = False

    @property
    def is_open(self) -> bool:
        return self._on_drop.alive

    def close(self) -> None:
        if self._on_drop.detach():
            _end(*self._parts)


def _end(station: Station, notices: _Notices, folder: tempfile.TemporaryDirectory[str]) -> None:
    with folder:
        logging.getLogger("nodestep").removeHandler(notices)
        station.close()


def _end_in_thread(*parts: object) -> None:
    threading.Thread(target=_end, args=parts).start()


def open_seat(actor: distributed.Actor) -> Noted[Description]:
    worker = distributed.get_worker()
    seat = worker.state.actors[actor.key]
    assert isinstance(seat, Seat)
    name = seat.station.name
    if seat.version != VERSION:
        said = f"its worker has nodestep {VERSION}, and the client {seat.version}: make them alike"
        return Reply(name, UsageError(said)), []
    with _seating:
        if (other := _seats.get(worker.address)) and other.is_open:
            return Reply(name, LimitError("its worker is in use by another run")), []
        _seats[worker.address] = seat
    logging.getLogger("nodestep").addHandler(seat.notices)
    reply = seat.station.open()
    sync(worker.loop, worker.set_resources, **{RESOURCE: 1})
    return reply, seat.notices.take()


def run_task(run: str, task: Task[_Value]) -> Noted[_Value]:
    worker = distributed.get_worker()
    if not (seat := _seat_of(worker, run)):
        raise LinkError(f"the worker {worker.name} no longer has this run's target")
    try:
        return seat.station.run(task), seat.notices.take()
    except LinkError:
        sync(worker.loop, _withdraw, worker)
        raise


def loss_of(run: str, dask_worker: distributed.Worker) -> str:
    return seat.station.loss if (seat := _seat_of(dask_worker, run)) else ""


async def close_seat(run: str, dask_worker: distributed.Worker) -> None:
    if seat := _seat_of(dask_worker, run):
        await _withdraw(dask_worker)
        await asyncio.to_thread(seat.close)


def _seat_of(worker: distributed.Worker, run: str) -> Seat | None:
    seat = _seats.get(worker.address)
    return seat if seat and seat.run == run else None


async def _withdraw(worker: distributed.Worker) -> None:
    """Only the scheduler is told. Tasks that wait here must still start, to fail and be retried."""
    await worker.scheduler.set_resources(resources={RESOURCE: 0}, worker=worker.contact_address)
