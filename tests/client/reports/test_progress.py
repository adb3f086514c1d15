import contextlib
import os
import pty
import subprocess
import sys

import pytest

from support.graphs import chain
from support.servers import run_command

pytestmark = pytest.mark.slow

SHOW_CURSOR, HIDE_CURSOR, ERASE_LINE = "\x1b[?25h", "\x1b[?25l", "\x1b[2K"


@pytest.fixture
def long_work(tmp_path, server):
    """Nearly all of it is rest, so it takes seconds on any machine and hardly any CPU."""
    (tmp_path / "one.tflite").write_bytes(chain(1))
    target = f"[red]lab={server.url}"
    return "bench", str(tmp_path / "one.tflite"), "-t", target, "--repeat=4", "--cooldown-ms=350"


def test_a_terminal_gets_a_bar_that_is_gone_before_the_result(long_work):
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [sys.executable, "-m", "nodestep", *long_work],
        stdout=theirs,
        stderr=theirs,
        env={**os.environ, "TERM": "xterm", "COLUMNS": "80"},
    ) as process:
        os.close(theirs)
        screen = b""
        with contextlib.suppress(OSError):  # How Linux says that the other end has closed.
            while more := os.read(ours, 4096):
                screen += more
    os.close(ours)
    assert process.returncode == 0
    before, _, result = screen.decode().partition("Inputs: ")
    assert "[red]lab: measuring passes" in before
    assert before.endswith(ERASE_LINE)
    assert before.rindex(SHOW_CURSOR) > before.rindex(HIDE_CURSOR)
    assert "whole run" in result
    assert "\x1b" not in result


def test_a_pipe_gets_none(long_work):
    result = run_command(*long_work, env={**os.environ, "FORCE_COLOR": "1", "TERM": "xterm"})
    assert (result.returncode, result.stderr) == (0, "")
