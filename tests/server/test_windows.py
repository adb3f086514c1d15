"""The wheel for Windows under Wine. It is one test, so that one process builds the wheel."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.boards import build_firmware, running_board
from support.servers import run_command
from support.wine import TOOLS, windows_with_nodestep

BOARD = "mps2-an386"
STRANGER = """
from contextlib import closing
import nodestep
from nodestep._rpc.private_server import PrivateServer
with closing(PrivateServer("local")) as server:
    try:
        nodestep.open("digits.tflite", f"grpc://{server.address()}")
    except nodestep.Error as error:
        print(type(error).__name__)
"""


def results(run, target):
    """All that `run` and `compare` say that does not depend on the time or the target's name."""
    said = {}
    for command in ("run", "compare"):
        result = run(command, "digits.tflite", "-i", "seven.npy", "-t", target, "--json")
        assert result.returncode == 0, result.stdout + result.stderr
        said[command] = json.loads(result.stdout)
    # How deep a kernel's stack goes depends on the calling convention.
    nodes = [node | {"stack_bytes": None} for node in said["compare"]["nodes"]]
    assert nodes
    return said["run"]["model"], said["run"]["outputs"], nodes


@pytest.mark.needs(BOARD, *TOOLS)
@pytest.mark.timeout(1200)
def test_windows_gives_the_results_of_linux(digits, tmp_path):
    def on_linux(*arguments):
        return run_command(*arguments, cwd=digits.parent)

    def on_windows(*arguments):
        return windows.python("-m", "nodestep", *arguments, cwd=digits.parent)

    elf = build_firmware(BOARD, tmp_path / "firmware.elf", "--model", digits)
    with (
        windows_with_nodestep(tmp_path) as windows,
        running_board(BOARD, elf, pty=True) as board,
        running_board(BOARD, elf, pty=True) as twin,
        ThreadPoolExecutor() as pool,
    ):
        windows.plug_in("COM33", board.url.removeprefix("serial://"))
        wired = pool.submit(results, on_windows, "serial://COM33?timeout=60")
        local = pool.submit(results, on_windows, "local")
        stranger = pool.submit(windows.python, "-c", STRANGER, cwd=digits.parent)
        expected = results(on_linux, "local"), results(on_linux, f"{twin.url}?timeout=60")
        assert (local.result(), wired.result()) == expected
        assert stranger.result().stdout.strip() == "AccessError", stranger.result().stderr
