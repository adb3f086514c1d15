"""examples/firmware on an emulated board, behind QEMU's GDB stub.

elf = build_micro_firmware("mps2-an386", tmp_path / "firmware.elf", wrong_kernel=2, strip=True)
with running_micro_firmware("mps2-an386", elf) as board:
    with nodestep.open(None, board.url, elf=elf) as session:
        ...
    sample, output = board.next_result()
"""

import runpy
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from nodestep_server.firmware.boards import BOARDS
from support.servers import ROOT
from support.tools import need

DIGITS = ROOT / "examples" / "digits"
SEVEN = np.load(DIGITS / "seven.npy")
_PATIENCE_S = 60


def build_micro_firmware(board, elf, model=DIGITS / "digits.tflite", samples=(SEVEN,), **options):
    """The options are `strip`, and a node for `wrong_kernel`, `stray_write`, `fault` or `reset`."""
    need(board)
    build = runpy.run_path(ROOT / "examples" / "firmware" / "build.py")["build"]
    build(board, elf, model, b"".join(each.tobytes() for each in samples), **options)
    return elf


class MicroBoard:
    def __init__(self, url, log):
        self.url, self._log = url, log

    def lines(self):
        """What the firmware has printed: "boot", and a line for each inference."""
        return self._log.read_text().split("\n")[:-1]

    def results(self):
        """For each inference that has finished, the index of its sample and its output."""
        pairs = (line.split() for line in self.lines() if line != "boot")
        return [(int(a, 16), np.frombuffer(bytes.fromhex(b), np.int8)) for a, b in pairs]

    def next_result(self):
        """Waits for one more inference to finish, so it also shows that the firmware runs."""
        seen, deadline = len(self.results()), time.monotonic() + _PATIENCE_S
        while not (later := self.results()[seen:]):
            assert time.monotonic() < deadline, "the firmware does not go on"
            time.sleep(0.02)
        return later[0]


@contextmanager
def running_micro_firmware(board, elf, *, halted=False):
    """With `halted`, the board waits at reset for a debugger."""
    need(board)
    with (
        tempfile.NamedTemporaryFile() as log,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        stub = f"socket,id=stub,fd={listener.fileno()},server=on,wait=off,nodelay=on"
        command = [*BOARDS[board].emulate(elf), "-serial", f"file:{log.name}"]
        command += ["-chardev", stub, "-gdb", "chardev:stub", *(["-S"] if halted else [])]
        with subprocess.Popen(
            command, stdin=subprocess.DEVNULL, pass_fds=[listener.fileno()]
        ) as emulator:
            try:
                yield MicroBoard(f"gdb://127.0.0.1:{listener.getsockname()[1]}", Path(log.name))
            finally:
                emulator.kill()
