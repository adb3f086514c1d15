"""The board may be driving a motor: what nodestep writes, and how it leaves."""

import signal
import subprocess
import sys
import threading
import time
from contextlib import nullcontext

import numpy as np
import pytest

import nodestep
from nodestep._rpc import lease, private_server
from support.micro_firmware import DIGITS, SEVEN, build_micro_firmware, running_micro_firmware
from support.servers import eventually, run_command
from support.stub_proxy import StubProxy
from support.tools import M4

pytestmark = pytest.mark.needs(M4)

MODEL = DIGITS / "digits.tflite"


@pytest.fixture(scope="module")
def elf(tmp_path_factory):
    folder = tmp_path_factory.mktemp("m4")
    return build_micro_firmware("mps2-an386", folder / "firmware.elf", wrong_kernel=2)


@pytest.fixture
def board(elf):
    """After the test, it must still be giving the result that it gave before."""
    with running_micro_firmware("mps2-an386", elf) as board:
        _, own = board.next_result()
        yield board
        board.next_result()
        assert {output.tobytes() for _, output in board.results()} == {own.tobytes()}
        assert board.lines().count("boot") == 1


@pytest.mark.parametrize(("command", "status"), [("compare", 1), ("info", 0), ("doctor", 0)])
def test_by_default_nothing_is_written(board, elf, command, status):
    with StubProxy(board.url) as proxy:
        result = run_command(command, "-t", proxy.url, "--elf", elf)
    assert result.returncode == status, result.stderr
    assert (proxy.writes(), proxy.placed) == ([], set())


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=lambda each: each.name)
def test_a_command_that_is_ended_while_it_feeds_inputs(board, elf, ending):
    with StubProxy(board.url, latency_s=0.002) as proxy:
        command = [sys.executable, "-m", "nodestep", "compare", "-t", proxy.url, "--elf", elf]
        command += ["-i", DIGITS / "samples.npz"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as client:
            try:
                assert eventually(lambda: len(proxy.writes()) > 4, 60)
            finally:
                client.send_signal(ending)
        proxy.wait_until_free()
    assert not proxy.placed


@pytest.mark.parametrize("name", ["run", "info", "doctor"])
def test_a_command_that_is_interrupted_while_it_attaches(board, elf, name):
    command = [sys.executable, "-m", "nodestep", name, "--elf", elf]
    with StubProxy(board.url) as proxy:

        def interrupt_at_the_first_breakpoint(request):
            if request.startswith("Z") and not proxy.latency_s:
                proxy.latency_s = 0.1
                client.send_signal(signal.SIGINT)

        proxy.answer = interrupt_at_the_first_breakpoint
        client = subprocess.Popen([*command, "-t", proxy.url], stdout=subprocess.DEVNULL)
        assert client.wait(60) == 2
        proxy.wait_until_free()
    assert not proxy.placed


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_closing_waits_for_a_slow_probe(board, elf, monkeypatch, caplog, is_interrupted):
    monkeypatch.setattr(lease, "_CLOSE_TIMEOUT_S", 0.01)
    monkeypatch.setattr(private_server, "_STOP_TIMEOUT_S", 0.01)

    def delay_the_first_write(request):
        if request.startswith("M"):
            proxy.answer = None
            if is_interrupted:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            time.sleep(3)

    with StubProxy(board.url) as proxy:
        session = nodestep.open(MODEL, proxy.url, elf=elf)
        session.run([np.load(DIGITS / "three.npy")])
        proxy.answer = delay_the_first_write
        with pytest.raises(KeyboardInterrupt) if is_interrupted else nullcontext():
            session.close()
        assert proxy.requests[-1].startswith("D") and not proxy.placed
    assert ("has not confirmed" in caplog.text) == is_interrupted


def as_openocd(*, keeps_ram):
    """Answers as OpenOCD's source does. Its first read of each 1 KiB tensor fails."""
    said = {"version": "Open On-Chip Debugger 0.12.0\n"}
    said["[target current] cget -work-area-backup"] = f"{keeps_ram:d}\n"
    failed = set()

    def answer(request):
        if request.startswith("qRcmd,"):
            return [said[bytes.fromhex(request[6:]).decode()].encode().hex().encode()]
        if request.startswith("m") and request.endswith(",400") and request not in failed:
            failed.add(request)
            return [b"00" * 0x400]
        return None

    return answer


@pytest.mark.parametrize("keeps_ram", [False, True])
def test_openocd_is_asked_for_digests_only_if_it_keeps_the_ram(board, elf, open_model, keeps_ram):
    reference = open_model(MODEL)
    reference.set_input(0, SEVEN)
    with (
        StubProxy(board.url, answer=as_openocd(keeps_ram=keeps_ram)) as proxy,
        nodestep.open(MODEL, proxy.url, elf=elf) as session,
    ):
        np.testing.assert_array_equal(session.debug_get_output(0), reference.debug_get_output(0))
    assert any(each.startswith("qCRC") for each in proxy.requests) == keeps_ram


def test_no_free_breakpoint_is_a_refusal_and_no_code_is_patched(board, elf):
    with (
        StubProxy(board.url, breakpoints=0) as proxy,
        pytest.raises(nodestep.TargetError, match="no free hardware breakpoint"),
    ):
        nodestep.open(MODEL, proxy.url, elf=elf)
    assert not [each for each in proxy.requests if each.startswith(("Z0", "M"))]
