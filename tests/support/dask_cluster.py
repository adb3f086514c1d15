"""A real Dask scheduler and workers, started by their own commands, on loopback only."""

import os
import sys
from contextlib import contextmanager

import distributed

from support.servers import eventually, running_process

_ON_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def _quiet():
    return {**os.environ, "DASK_LOGGING__DISTRIBUTED": "error"}


class Cluster:
    def __init__(self, process, client, folder):
        self.process, self.client, self._folder = process, client, folder
        self.address = client.scheduler.address

    @contextmanager
    def worker(self, target, name):
        """Its folder is not the tests' own, so it cannot read their files by a relative path."""
        command = [sys.executable, "-m", "dask", "worker", self.address, *_ON_LOOPBACK]
        command += ["--no-nanny", "--nthreads", 2, "--name", name, "--resources", f"{target}=1"]
        with running_process(command, cwd=self._folder, env=_quiet()) as process:
            assert eventually(lambda: self.address_of(name), 120)
            yield process

    def address_of(self, name):
        workers = self.client.scheduler_info(n_workers=-1)["workers"]
        return next((address for address, each in workers.items() if each["name"] == name), None)


@contextmanager
def running_cluster(folder):
    file = folder / "scheduler.json"
    command = [sys.executable, "-m", "dask", "scheduler", *_ON_LOOPBACK, "--port", 0]
    with (
        running_process([*command, "--scheduler-file", file], env=_quiet()) as process,
        distributed.Client(scheduler_file=file, timeout=120, set_as_default=False) as client,
    ):
        yield Cluster(process, client, folder)
