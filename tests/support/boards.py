"""Firmware built by the real command, running on an emulator or as the posix port."""

import re
import signal
import socket
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from nodestep_server.firmware.boards import BOARDS
from support.servers import run_command
from support.tools import need

EMULATED = ["mps2-an386", "riscv32-virt"]


def build_firmware(board, elf, *arguments):
    if board in EMULATED:
        need(board)
    result = run_command(
        "firmware", "--board", board, *arguments, "-o", elf, module="nodestep_server"
    )
    assert result.returncode == 0, result.stderr
    return elf


@dataclass
class RunningBoard:
    process: subprocess.Popen
    url: str

    def reset(self):
        """Only for the posix port."""
        self.process.send_signal(signal.SIGHUP)


@contextmanager
def running_board(board, elf, *, pty=False, command=None):
    """`command` replaces the emulator's usual command line."""
    if board in EMULATED:
        need(board)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url, passed = f"tcp://127.0.0.1:{listener.getsockname()[1]}", []
        if board == "posix":
            command = [elf, "--pty"] if pty else [elf, "--listen", "0"]
        elif pty:
            command = [*(command or BOARDS[board].emulate(elf)), "-serial", "pty"]
        else:
            passed = [listener.fileno()]
            chardev = f"socket,id=u,fd={listener.fileno()},server=on,wait=off,nodelay=on"
            command = [*(command or BOARDS[board].emulate(elf)), "-chardev", chardev]
            command += ["-serial", "chardev:u"]
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, pass_fds=passed
        )
    with process:
        try:
            if board == "posix":
                url = process.stdout.readline().strip()
            elif pty:
                url = "serial://" + re.search(r"/dev/\S+", process.stdout.readline())[0]
            yield RunningBoard(process, url)
        finally:
            process.kill()


def random_inputs(session, seed=0):
    random = np.random.default_rng(seed)
    return [random.integers(-128, 128, each.shape).astype(each.dtype) for each in session.inputs]


def traced(session, inputs):
    """Every node's outputs, in a form that compares exactly."""
    return [[output.tobytes() for output in outputs] for _, outputs in session.trace(inputs)]
