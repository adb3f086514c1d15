"""A real labgrid coordinator and exporter on loopback, with one place."""

import os
import shutil
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from support.servers import eventually, running_process

PLACE = "board-1"
PROGRAMS = "labgrid-client", "labgrid-coordinator", "labgrid-exporter", "ser2net"

_RESOURCES = """
bench:
  RawSerialPort: {{port: "{device}", speed: 921600}}
  NetworkPowerPort: {{model: rest, host: "{switch}/{{index}}", index: 0}}
"""
# The exporter has ser2net listen on every address, and no option changes that.
_SER2NET_ON_LOOPBACK = """#!/bin/bash
exec {ser2net} "${{@/,tcp,/,tcp,127.0.0.1,}}"
"""


class Labgrid:
    def __init__(self, address):
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("LG_")}
        self.env |= {"LG_COORDINATOR": address, "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}

    def client(self, *arguments, **variables):
        command = ["labgrid-client", "-p", PLACE, *arguments]
        return subprocess.check_output(command, env=self.env | variables, text=True)

    def holder(self):
        """As USER@HOST, or None."""
        rows = [line.split() for line in self.client("who").splitlines()[1:]]
        return "{}@{}".format(*rows[0]) if rows else None


@contextmanager
def running_labgrid(folder, device, on_power):
    """`on_power` hears True or False whenever the place's power is switched."""
    with ExitStack() as resources:
        command = ["labgrid-coordinator", "--listen", "127.0.0.1:0"]
        coordinator = resources.enter_context(
            running_process(command, cwd=folder, stdout=subprocess.PIPE, text=True)
        )
        said = next(line for line in coordinator.stdout if line.startswith("listening on"))
        labgrid = Labgrid(said.split()[-1])

        switch = resources.enter_context(_power_switch(on_power))
        (folder / "bench.yaml").write_text(_RESOURCES.format(device=device, switch=switch))
        (folder / "ser2net").write_text(
            _SER2NET_ON_LOOPBACK.format(ser2net=shutil.which("ser2net"))
        )
        (folder / "ser2net").chmod(0o755)
        command = ["labgrid-exporter", "--name", "lab", "--hostname", "127.0.0.1", "bench.yaml"]
        env = labgrid.env | {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
        resources.enter_context(running_process(command, cwd=folder, env=env))
        labgrid.client("create")
        labgrid.client("add-match", "lab/bench/*")
        assert eventually(lambda: len(labgrid.client("resources").splitlines()) == 2)
        yield labgrid


@contextmanager
def _power_switch(on_power):
    class Handler(BaseHTTPRequestHandler):
        def do_PUT(self):
            on_power(self.rfile.read(1) == b"1")
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
