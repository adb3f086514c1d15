"""Real TFLite Micro, running inferences in a child process that gdbserver can attach to.

with running_micro(model, [[x]], wrong_kernel=2) as process:
    with nodestep.open(model, process.url, elf=process.elf) as session:
        ...
    assert process.next_result().outputs[0] == ...
"""

import os
import pickle
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from support.tflite_micro_oracle import Oracle
from support.tools import need

_PATIENCE_S = 60


def micro_library():
    """The wheel's shared library, which keeps its symbol table."""
    return next(Path(find_spec("tflite_micro").origin).parent.rglob("_runtime.so"))


@dataclass
class Result:
    """Of the inference `number` since the model was loaded, which read `samples[sample]`."""

    number: int
    sample: int
    outputs: list | None
    """None if the inference failed."""


class MicroProcess:
    def __init__(self, child, url, folder):
        self.pid, self.url, self.elf = child.pid, url, micro_library()
        self._child, self._folder = child, folder
        self._loads = 0

    def load(self, model, samples=None, *, wrong_kernel=None, stray_write=None, idle=False):
        """Replaces the model, which is much quicker than starting another process.

        `samples` is a list of lists of inputs, used in turn; the default is one of zeros.
        `wrong_kernel` is a node whose first output gets wrong values.
        `stray_write` is (node, tensor): that node also overwrites the start of that tensor.
        With `idle`, the tensors are allocated and no inference follows.
        """
        self._loads += 1
        self._log = self._folder / f"results{self._loads}"
        model = model if isinstance(model, bytes) else Path(model).read_bytes()
        order = model, samples, wrong_kernel, stray_write, idle, str(self._log)
        pickle.dump(order, self._child.stdin)
        self._child.stdin.flush()
        self._wait(self._log.exists)

    def results(self):
        """Every inference that has finished, as the process itself saw it."""
        results = []
        with self._log.open("rb") as log, suppress(EOFError, pickle.UnpicklingError):
            while True:
                results.append(Result(*pickle.load(log)))
        return results

    def next_result(self):
        """Waits for one more inference to finish, so it also shows that the process runs."""
        seen = len(self.results())
        return self._wait(lambda: self.results()[seen:])[0]

    def _wait(self, condition):
        deadline = time.monotonic() + _PATIENCE_S
        while not (found := condition()):
            assert self._child.poll() is None, f"the process ended with {self._child.returncode}"
            assert time.monotonic() < deadline, "the process does not go on"
            time.sleep(0.02)
        return found


@contextmanager
def running_micro(model=None, samples=None, **options):
    """The arguments are those of `MicroProcess.load`."""
    Oracle.require()
    need("gdbserver", "nm")
    command = [sys.executable, Path(__file__).with_name("micro_process_main.py"), micro_library()]
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    with (
        tempfile.TemporaryDirectory() as folder,
        # gdbserver interrupts a process by signalling the group that it leads.
        subprocess.Popen(
            command, stdin=subprocess.PIPE, env=environment, start_new_session=True
        ) as child,
        _gdbserver(child.pid) as url,
    ):
        try:
            process = MicroProcess(child, url, Path(folder))
            if model is not None:
                process.load(model, samples, **options)
            yield process
        finally:
            child.kill()


@contextmanager
def _gdbserver(pid):
    """Given a port, gdbserver listens on every interface. So each connection is its stdio."""
    servers = []

    def serve():
        with suppress(OSError):
            while True:
                with listener.accept()[0] as link:
                    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    command = ["gdbserver", "--once", "--attach", "stdio", str(pid)]
                    servers.append(
                        subprocess.Popen(
                            command, stdin=link, stdout=link, stderr=subprocess.DEVNULL
                        )
                    )
                # A process has one tracer at a time.
                servers[-1].wait()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        try:
            yield f"gdb://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            while thread.is_alive():
                for server in servers:
                    server.kill()
                thread.join(0.1)
