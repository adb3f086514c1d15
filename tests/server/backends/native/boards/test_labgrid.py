"""labgrid://, against a real coordinator and exporter with an emulated board behind ser2net."""

import os
import signal
import socket
import subprocess
import sys

import numpy as np
import pytest

import nodestep
from nodestep_server.firmware.boards import BOARDS
from support.boards import build_firmware, running_board
from support.labgrid import PLACE, PROGRAMS, running_labgrid
from support.servers import eventually, run_command, running_process
from support.tools import need

BOARD, TARGET = "mps2-an386", f"labgrid://{PLACE}"


@pytest.fixture(scope="module")
def bench(tmp_path_factory, digits):
    need(*PROGRAMS)
    folder = tmp_path_factory.mktemp("labgrid")
    elf = build_firmware(BOARD, folder / "firmware.elf", "--model", digits)
    monitor = socket.socket(socket.AF_UNIX)
    command = [*BOARDS[BOARD].emulate(elf), "-monitor", f"unix:{folder}/monitor,server,nowait"]
    switched = []

    def power(is_on):
        switched.append(is_on)
        tell_qemu(b"system_reset\ncont\n" if is_on else b"stop\n")

    def tell_qemu(commands):
        monitor.sendall(commands + b"info status\n")
        said = b""
        while b"VM status" not in said:
            said += monitor.recv(1 << 16)

    with monitor, running_board(BOARD, elf, pty=True, command=command) as board:
        assert eventually(lambda: monitor.connect_ex(f"{folder}/monitor") == 0)
        with running_labgrid(folder, board.url.removeprefix("serial://"), power) as labgrid:
            labgrid.freeze, labgrid.switched = lambda: tell_qemu(b"stop\n"), switched
            yield labgrid


@pytest.fixture
def labgrid(bench, monkeypatch):
    for name in os.environ.keys() - bench.env.keys():
        if name.startswith("LG_"):
            monkeypatch.delenv(name)
    for name in ("LG_COORDINATOR", "no_proxy"):
        monkeypatch.setenv(name, bench.env[name])
    bench.switched.clear()
    return bench


def test_a_place_is_acquired_used_reset_and_released(labgrid, digits, open_model):
    seven = np.load(digits.with_name("seven.npy"))
    expected = open_model(digits).run(seven)
    with nodestep.open(digits, TARGET, node_timeout=3) as session:
        assert "-nodestep-" in labgrid.holder()
        labgrid.freeze()
        np.testing.assert_array_equal(session.run(seven), expected)
        assert labgrid.switched == [False, True]
    assert labgrid.holder() is None


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "SIGTERM"])
def test_an_interrupted_command_releases_it(labgrid, digits, number):
    """Ctrl-C comes while the board is at work, and SIGTERM as soon as the place is held."""
    command = [sys.executable, "-m", "nodestep", "validate", digits, "-t", TARGET]
    command += ["--samples", 100_000, "--stream", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with running_process(command, **pipes, text=True, start_new_session=True) as process:
        if number == signal.SIGINT:
            assert any('"agrees": true' in line for line in process.stdout)
        assert eventually(labgrid.holder)
        os.killpg(process.pid, number)
        said = process.communicate()[1]
        assert (process.returncode, said.splitlines()[-1]) == (2, "nodestep: interrupted")
        assert labgrid.holder() is None


def test_an_error_releases_it(labgrid, digits):
    result = run_command("run", digits, "-t", f"{TARGET}?port=debug")
    assert "the place has RawSerialPort: choose one with ?port=NAME" in result.stderr
    assert labgrid.holder() is None


def test_what_somebody_else_holds_is_neither_taken_nor_released(labgrid, digits, monkeypatch):
    other = {"LG_USERNAME": "other", "LG_HOSTNAME": "desk"}
    labgrid.client("acquire", **other)
    try:
        with pytest.raises(nodestep.LimitError, match=r"held by desk/other, still after 0\.1 s"):
            nodestep.open(digits, TARGET, wait=0.1)
        # That user's own commands may use it, as they do after flashing the board.
        for name, value in other.items():
            monkeypatch.setenv(name, value)
        assert run_command("validate", digits, "-t", TARGET).returncode == 0
        assert (labgrid.holder(), labgrid.switched) == ("other@desk", [])
    finally:
        labgrid.client("release", **other)


@pytest.mark.parametrize(
    ("target", "said"),
    [
        ("labgrid://board", "no place 'board'. Did you mean 'board-1'"),
        ("labgrid://", "names no place"),
    ],
)
def test_only_a_whole_name_is_taken(labgrid, digits, target, said):
    with pytest.raises(nodestep.UsageError, match=said):
        nodestep.open(digits, target)
