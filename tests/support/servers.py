"""Real servers and commands, as child processes."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from support.tools import need

ROOT = Path(__file__).resolve().parents[2]


class Server:
    def __init__(self, process, url):
        self.process, self.url = process, url

    @cached_property
    def tunnel_url(self):
        """The URL with the token, which a server that made one prints second."""
        return self.process.stdout.readline().split()[-1]

    @property
    def token(self):
        return self.tunnel_url.partition("?token=")[2]

    def workers(self):
        return children_of(self.process.pid)


@contextmanager
def running_process(command, **options):
    process = subprocess.Popen(list(map(str, command)), **options)
    try:
        yield process
    finally:
        process.send_signal(signal.SIGTERM)
        try:
            process.communicate(timeout=30)
        finally:
            process.kill()


@contextmanager
def running_server(*arguments, env=None, host="127.0.0.1"):
    command = [sys.executable, "-m", "nodestep_server", "serve", "--listen", f"{host}:0"]
    command += arguments
    with running_process(command, stdout=subprocess.PIPE, text=True, env=env) as process:
        url = process.stdout.readline().strip()
        assert url.startswith("grpc"), f"the server did not start: {url!r}"
        yield Server(process, url)


def run_command(*arguments, module="nodestep", **options):
    """Runs `nodestep` or `nodestep-server`, which must never end in a traceback."""
    options.setdefault("env", {**os.environ, "COLUMNS": "80"})
    result = subprocess.run(
        [sys.executable, "-m", module, *map(str, arguments)],
        capture_output=True,
        text=True,
        **options,
    )
    assert "Traceback" not in result.stderr, result.stderr
    return result


def children_of(pid):
    need("ps")
    listing = subprocess.run(
        ["ps", "-A", "-o", "pid=,ppid=,stat=,comm="], capture_output=True, text=True
    )
    rows = [line.split() for line in listing.stdout.splitlines() if not line.endswith(" ps")]
    return [int(row[0]) for row in rows if int(row[1]) == pid and not row[2].startswith("Z")]


def is_running(pid):
    need("ps")
    listing = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return listing.stdout.strip()[:1] not in ("", "Z")


def eventually(condition, timeout_s=30):
    """Whether `condition` held in time. Once true it is not asked again, as it may not last."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return value


def engine_processes(server_pid):
    def command_of(pid):
        return subprocess.run(["ps", "-wwo", "args=", str(pid)], capture_output=True).stdout

    return [pid for pid in children_of(server_pid) if b"engines.drivers" in command_of(pid)]
