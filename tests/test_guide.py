"""Every command of the guide and of the README's stories, run by a shell as it is written.

Only the ports differ. $NODESTEP_TEST_BIN names another installation whose programs are to be run.
"""

import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from support.manual import FENCED, code_blocks, commands_of
from support.micro_firmware import build_micro_firmware, running_micro_firmware
from support.servers import ROOT, eventually, running_process
from support.tools import M4

BIN = os.environ.get("NODESTEP_TEST_BIN", Path(sys.executable).parent)
PROBE, UART = "gdb://localhost:3333", "127.0.0.1:5555"
GUIDE = sorted(page.name for page in ROOT.glob("docs/guide/*.md"))

SUCCEEDS = 0, ""
FINDS_NODE_2 = 1, "First wrong: node 2"
READS_A_SEVEN = 0, "largest at index 7"
# For each command of a page, in order: its exit status, and something that it prints.
OUTCOMES = {
    "corrupted-memory.md": [(1, "overwrites"), (0, "Watchpoint 1: output 0 of node")],
    "debug-probe.md": [
        FINDS_NODE_2,
        SUCCEEDS,
        (1, "it scales every channel as the first"),
        (0, "vendor_eval"),
        SUCCEEDS,
    ],
    "int8-lost-accuracy.md": [
        SUCCEEDS,
        (0, "accuracy of float.tflite: 358 of 360"),
        (0, "Calibrate on these samples"),
    ],
    "new-board.md": [*[SUCCEEDS] * 7, (0, "SOFTMAX")],
    "new-kernel.md": [(0, "my_relu"), (0, "*my_relu"), (0, "my_relu")],
    "other-runtimes.md": [SUCCEEDS, (1, "Likely cause: it pads with 0")],
    "too-slow.md": [(0, "CONV_2D"), (0, "m4"), (0, "m4")],
    "wrong-on-my-board.md": [(1, "First wrong: node 0"), (1, "expected"), SUCCEEDS],
}
README_OUTCOMES = [FINDS_NODE_2, SUCCEEDS, READS_A_SEVEN, READS_A_SEVEN, (1, "it pads with 0")]


class Terminal:
    """A reader's shell, in a folder that has the examples and nothing else of the repository."""

    def __init__(self, folder, cleanup):
        shutil.copytree(ROOT / "examples", folder / "examples")
        self.folder, self._cleanup, self._uart_port = folder, cleanup, None
        self._environment = {**os.environ, "COLUMNS": "80"}
        self._environment["PATH"] = f"{BIN}{os.pathsep}{os.environ['PATH']}"

    def follow(self, commands, outcomes):
        for command, (status, phrase) in zip(commands, outcomes, strict=True):
            if command.line.startswith("qemu-system"):
                self._boot(command.line)
            elif command.line.startswith("cd "):
                self.folder /= command.line.removeprefix("cd ")
            else:
                result = self._run(command.line)
                report = f"$ {command.line}\n{result.stdout}{result.stderr}"
                assert result.returncode == status, report
                assert phrase in " ".join(result.stdout.split()), report
                assert command.matches(result.stdout), report

    def _run(self, line):
        if PROBE in line:
            line = line.replace(PROBE, self._start_probe())
        # A loaded machine can keep the emulator silent for longer than a board would be.
        line = line.replace(UART, f"127.0.0.1:{self._uart_port}'?timeout=30'")
        return subprocess.run(
            ["sh", "-c", line],
            cwd=self.folder,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )

    def _start_probe(self):
        """QEMU's stub stands for the probe, and the example for the reader's firmware."""
        elf = build_micro_firmware("mps2-an386", self.folder / "firmware.elf", wrong_kernel=2)
        return self._cleanup.enter_context(running_micro_firmware("mps2-an386", elf)).url

    def _boot(self, line):
        # While this socket is bound, its port goes to nobody else, and QEMU can still listen on it.
        reserved = self._cleanup.enter_context(socket.socket())
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        _, self._uart_port = address = reserved.getsockname()
        command = shlex.split(line.replace(UART, f"127.0.0.1:{self._uart_port}"))
        self._cleanup.enter_context(running_process(command, cwd=self.folder))

        def listens():
            with socket.socket() as client:
                return client.connect_ex(address) == 0

        assert eventually(listens)


@pytest.fixture
def terminal(tmp_path):
    with ExitStack() as cleanup:
        yield Terminal(tmp_path, cleanup)


@pytest.mark.needs(M4, "cmake")
@pytest.mark.parametrize("name", GUIDE)
def test_a_page_of_the_guide(name, terminal):
    page = f"docs/guide/{name}"
    for file in re.findall(r"Save this as `(.*?)`", (ROOT / page).read_text()):
        (terminal.folder / file).write_text(code_blocks(page, "c")[0])
    terminal.follow(commands_of(page), OUTCOMES[name])


@pytest.mark.needs(M4)
def test_the_stories_of_the_readme(terminal):
    set_up = "sudo ", "make "
    commands = [each for each in commands_of("README.md") if not each.line.startswith(set_up)]
    terminal.follow(commands, README_OUTCOMES)


@pytest.mark.parametrize("name", GUIDE)
def test_a_page_has_no_command_that_is_not_run(name):
    page = f"docs/guide/{name}"
    text, commands = (ROOT / page).read_text(), commands_of(page)
    assert len(commands) == len(OUTCOMES[name])
    assert {language for language, _ in FENCED.findall(text)} <= {"sh", "text", "c", "cpp"}
    prose = FENCED.sub("", text)
    assert not re.findall(r"^(?: {4}| *```).*", prose, re.MULTILINE), "put these in an sh block"

    # A sentence may mention a command, if the guide runs one that has all its words.
    run = [set(each.line.split()) for other in GUIDE for each in commands_of(f"docs/guide/{other}")]
    for mention in re.findall(r"`(nodestep(?:-server)? [^`]*)`", prose):
        assert any(set(mention.split()) <= words for words in run), mention
