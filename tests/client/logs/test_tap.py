"""From the exported tap, through firmware on the emulated M4, to a verdict."""

import json
import os
import signal
import struct
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from nodestep_server.firmware.boards import BOARDS
from support.graphs import chain
from support.servers import ROOT, run_command
from support.tap_logs import tap_log
from support.tools import need

pytestmark = pytest.mark.slow

CPU = ["-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"]
QEMU = "qemu-system-arm -M mps2-an386 -nic none -display none -monitor none -icount shift=7"
NOTHING, INPUT = -1, -2


def export(*arguments):
    result = run_command("export", *arguments, module="nodestep_server")
    assert result.returncode == 0, result.stderr


class Firmware:
    def __init__(self, folder, model, *options):
        need("mps2-an386")
        self.model, self._elf = model, folder / "firmware.elf"
        export("--tap", "-o", folder / "tap")
        export("--cpu", "cortex-m4", "--model", model, *options, "-o", folder / "runtime")
        sources = [path for path in folder.rglob("*.c") if "port" not in path.name]
        includes = {path.parents[up] for path in folder.rglob("*.h") for up in range(3)}
        build = ["arm-none-eabi-gcc", *CPU, "-std=c99", "-O1", "-nostartfiles", "-o", self._elf]
        build += ["-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections"]
        build += [*BOARDS["mps2-an386"].layout_flags, *(f"-I{i}" for i in includes)]
        subprocess.run(
            [*build, Path(__file__).with_name("firmware.c"), *sources, "-lm"], check=True
        )
        assert b" ns_agent_handle" not in subprocess.check_output(["arm-none-eabi-nm", self._elf])

    def log(self, printed_node):
        patched = self._elf.with_name("patched.elf")
        before, _, after = self._elf.read_bytes().rpartition(b"zzzz")
        patched.write_bytes(before + struct.pack("<i", printed_node) + after)
        command = [*QEMU.split(), "-kernel", patched, "-serial", "stdio"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as board:
            try:
                return b"".join(iter(board.stdout.readline, b"done\n")).decode()
            finally:
                board.kill()


@pytest.fixture(scope="module")
def buggy(tmp_path_factory, digits):
    options = "--kernels", ROOT / "examples" / "buggy_conv.c"
    return Firmware(tmp_path_factory.mktemp("buggy"), digits, *options)


@pytest.fixture
def judge(server, open_model, tmp_path):
    def run(model, log, *options, give_input=True):
        (info,) = open_model(model).inputs
        pattern = (np.arange(info.nbytes) ** 2 // 7).astype(np.uint8).view(np.int8)
        np.save(tmp_path / "x.npy", pattern.reshape(info.shape))
        (tmp_path / "uart.log").write_bytes(log if isinstance(log, bytes) else log.encode())
        options = (*options, *("-i", "x.npy") * give_input)
        return run_command(
            "compare", model, "-t", server.url, "--log", "uart.log", *options, cwd=tmp_path
        )

    return run


def verdicts(result):
    return [node["verdict"] for node in json.loads(result.stdout)["nodes"]]


@pytest.mark.needs("arm-none-eabi-gcc")
def test_the_tap_is_small_and_stands_alone(tmp_path):
    export("--tap", "-o", tmp_path)
    compile_it = ["arm-none-eabi-gcc", *CPU, "-Os", "-ffreestanding", "-c", "nodestep_tap.c"]
    subprocess.run(compile_it, cwd=tmp_path, check=True)
    sizes = subprocess.check_output(["arm-none-eabi-size", "nodestep_tap.o"], cwd=tmp_path).split()
    assert int(sizes[6]) < 1024 and sizes[7:9] == [b"0", b"0"]
    assert not subprocess.check_output(["arm-none-eabi-nm", "-u", "nodestep_tap.o"], cwd=tmp_path)


def test_a_healthy_model_is_cleared_from_under_2_kb(tmp_path_factory, shared, judge):
    firmware = Firmware(tmp_path_factory.mktemp("vww"), shared / "models" / "vww_96_int8.tflite")
    log = firmware.log(NOTHING)
    print(f"{len(log)} bytes of log")
    result = judge(firmware.model, log, "--json")
    assert (len(log) < 2000, result.returncode, verdicts(result)) == (True, 0, ["exact"] * 31)
    assert json.loads(result.stdout)["nodes"][0]["ticks"] > 0


def test_digests_name_the_node_and_its_tensor_gives_the_verdict(buggy, judge, tmp_path):
    result = judge(buggy.model, buggy.log(NOTHING), "--html", "page.html")
    assert result.returncode == 1
    assert "no verdict yet: node 0 (CONV_2D). Print the whole output of node 0" in " ".join(
        result.stdout.split()
    )
    assert "first that differs" in (tmp_path / "page.html").read_text()

    result = judge(buggy.model, buggy.log(0), "--json")
    assert (result.returncode, verdicts(result)[:2]) == (1, ["wrong", "exact"])
    assert verdicts(result).count("wrong") == 1


def test_an_input_that_is_in_the_log_need_not_be_given(buggy, judge):
    result = judge(buggy.model, buggy.log(INPUT), "--json", give_input=False)
    assert json.loads(result.stdout)["first_differing"] == 0
    result = judge(buggy.model, buggy.log(NOTHING), give_input=False)
    assert (result.returncode, "print it, or give it with -i" in result.stderr) == (2, True)


def test_logs_as_consoles_save_them(buggy, judge):
    log = buggy.log(0)
    clean = verdicts(judge(buggy.model, log, "--json"))
    noisy = "".join(
        f"[12:00:01.5] \x1b[0;32mI (42) app: {line}\x1b[0m\r\r\n" for line in log.splitlines()
    )
    for variant, runs in [
        (b"\xff\0\xfe" + noisy.encode(), 1),
        (log.encode("utf-16"), 1),
        (log * 2, 2),
    ]:
        result = judge(buggy.model, variant, "--json")
        assert (verdicts(result), json.loads(result.stdout)["samples"]) == (clean, runs)


def test_a_damaged_line_is_reported_and_never_judged(buggy, judge):
    lines = buggy.log(0).splitlines()
    lines[5] = lines[5][:30] + ("A" if lines[5][30] != "A" else "B") + lines[5][31:]
    result = judge(buggy.model, "\n".join(lines), "--json")
    assert "wrong" not in verdicts(result)
    assert "Damaged, and left out: line 6" in json.loads(result.stdout)["notes"][0]


def test_a_log_of_another_model_or_input_is_refused(buggy, judge, shared):
    log = buggy.log(NOTHING)
    assert "is not of ad01" in judge(shared / "models" / "ad01_int8.tflite", log).stderr
    seven = buggy.model.with_name("seven.npy")
    assert "not one of those given" in judge(buggy.model, log, "-i", seven, give_input=False).stderr
    assert "no whole line of the tap" in judge(buggy.model, "hello\n").stderr


def test_a_tensor_that_one_run_printed_settles_the_others(buggy, judge):
    log = buggy.log(NOTHING) + buggy.log(0) + buggy.log(INPUT)
    result = judge(buggy.model, log, "--json", give_input=False)
    assert (verdicts(result)[:2], json.loads(result.stdout)["samples"]) == (["wrong", "exact"], 3)


def written_log(session, x, changes=None):
    """With every tensor whole. `changes` has functions, by node."""
    session.set_input(0, x)
    outputs = []
    for node in session.nodes:
        value = session.debug_get_output(node.index)
        if node.index in (changes or {}):
            value = changes[node.index](value)
            session.set_node_output(node.index, 0, value)
        outputs.append([value])
    return tap_log([x], outputs)


def test_a_log_that_stops_short_is_no_clean_bill(open_model, digits, judge):
    log = written_log(open_model(digits), np.load(digits.with_name("seven.npy")))
    assert judge(digits, log, give_input=False).returncode == 0
    head, tail = log[: log.index("@ns1 T 1 3 ")], log[log.index("@ns1 T 1 3 ") :]
    assert judge(digits, tail + log, give_input=False).returncode == 0
    for cut, message in [
        (head, "The last is of node 1"),
        (log + head, "The last is of node 1"),
        (log + log.replace("@ns1 D 1 0 ", "@ns1 D 1 O "), "no line for input 0"),
    ]:
        result = judge(digits, cut, give_input=False)
        assert (result.returncode, message in result.stderr) == (2, True), result.stderr
    result = run_command("compare", digits, "--log", "")
    assert (result.returncode, "--log is empty" in result.stderr) == (2, True)


def test_rounding_hides_no_later_fault_from_a_side_that_cannot_be_fed(
    open_model, server, judge, tmp_path
):
    model, x = tmp_path / "chain.tflite", np.linspace(1, 2, 8, dtype=np.float32)[None]
    model.write_bytes(chain(3, 8))
    np.save(tmp_path / "own.npy", x)
    run_command("run", model, "-t", server.url, "-i", "own.npy", "--dump", "d.npz", cwd=tmp_path)
    log = written_log(open_model(model), x, {0: lambda y: np.nextafter(y, y + 1), 1: np.negative})
    (tmp_path / "uart.log").write_text(log.replace("@ns1 T 1 0 ", "lost "))

    def compare(*options):
        arguments = "compare", model, "-t", server.url, "--log", "uart.log", *options
        return run_command(*arguments, cwd=tmp_path)

    assert verdicts(compare("-i", "own.npy", "--json")) == ["rounding", "wrong", "exact"]
    result = compare("--against", "d.npz", "--json")  # It has the input that the log has lost.
    assert (result.returncode, verdicts(result)) == (1, ["rounding", "wrong", "exact"])


@contextmanager
def listening(model, server):
    board, port = os.openpty()
    command = [sys.executable, "-m", "nodestep", "compare", model, "-t", server.url, "--json"]
    command += ["--log", f"serial://{os.ttyname(port)}?baud=921600"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as client:
        try:
            assert b"Listening" in client.stderr.readline()
            yield client, board
        finally:
            client.kill()
            os.close(board)
            os.close(port)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_live_from_a_serial_port(buggy, server, line_end):
    with listening(buggy.model, server) as (client, board):
        os.write(board, buggy.log(INPUT).replace("\n", line_end).encode())
        assert json.loads(client.stdout.read())["print_next"] == [0]


def test_a_wrong_baud_rate_is_suspected_and_ctrl_c_judges_what_came(buggy, server):
    with listening(buggy.model, server) as (client, board):
        os.write(board, b"\xf8\0\x80" * 100 + b"\n")
        assert b"is 921600 baud right?" in client.stderr.readline()
        os.write(board, buggy.log(INPUT).rpartition("@ns1 D")[0].encode())
        # More than a terminal buffers, so the lines before it have been read when this returns.
        with open(board, "wb", closefd=False) as writer:
            writer.write(b"padding\n" * 20_000)
        client.send_signal(signal.SIGINT)
        assert json.loads(client.stdout.read())["print_next"] == [0]
