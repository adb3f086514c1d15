import os
import pty
import re
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import nodestep
from support import faulty_model
from support.graphs import chain
from support.onnx_models import OnnxBuilder
from support.servers import run_command


@pytest.fixture
def shell(server, tmp_path):
    """Pipes commands to a shell on a model whose node n gives x + n + 1, with x = 0, 1, 2, 3."""
    (tmp_path / "m.tflite").write_bytes(chain(6))
    np.save(tmp_path / "x.npy", np.float32([[0, 1, 2, 3]]))

    def run(*commands):
        arguments = ["shell", "m.tflite", "-i", "x.npy", "-t", server.url]
        return run_command(*arguments, input="\n".join(commands), cwd=tmp_path)

    return run


def test_stepping_breakpoints_and_watchpoints(shell):
    commands = "s,step 2,back,break add3,# a note,,c,watch range 0 7.5,run,c,delete,u 1,b add,c"
    result = shell(*commands.split(","), "quit", "never read")
    assert result.returncode == 0, result.stderr
    lines = result.stdout.splitlines()
    assert [int(line.split()[2]) for line in lines if line.startswith("At")] == [
        *(0, 2, 1, 3, 3, 4, 1, 2)
    ]
    assert "Watchpoint 2: output 0 of node 4" in result.stdout


def test_print_set_and_save(shell, tmp_path):
    result = shell(
        "set 1[0, 1:3] = [10, 20]",
        "until 3",
        "print [0, ::-1]",
        "print/x 3:in1[0]",
        "stats",
        "save part.npy [0, 1:]",
        "set in0 = x.npy",
        "set x[0, 0] = nan",
        "watch nan",
        "continue",
        "time",
        "check",
        "info node 2",
        "save all.npz",
    )
    assert result.returncode == 0, result.stderr
    for expected in (
        "[ 7. 22. 12.  4.]",
        "3f800000",
        "11.25",
        "1 NaN among",
        "median",
        "No misuse",
    ):
        assert expected in result.stdout
    assert np.load(tmp_path / "part.npy").tolist() == [12, 22, 7]
    assert (tmp_path / "all.npz").exists()


def test_a_script_whose_check_finds_a_fault_goes_on_and_exits_with_1(trusting_server, tmp_path):
    model, inputs = tmp_path / "m.tflite", tmp_path / "x.npz"
    model.write_bytes(faulty_model.model())
    x, choice = faulty_model.inputs("UNWRITTEN_TAIL")
    np.savez(inputs, x=x, choice=choice)
    arguments = [model, "-i", inputs, "--kernels", faulty_model.KERNELS, "-t", trusting_server.url]
    result = run_command("shell", *arguments, input="check\nuntil 0\nquit")
    assert result.returncode == 1, result.stderr
    assert result.stdout.splitlines()[-1].startswith("At node 0")


def test_real_values(server, digits):
    arguments = ["shell", digits, "-i", digits.with_name("seven.npy"), "-t", server.url]
    result = run_command(*arguments, input="c\r\np out0[0,7]\r\np/f out0[0,7]\r\nset [0,7] = 128")
    assert result.stdout.splitlines()[-2:] == ["127", "0.996094"]
    assert (result.returncode, result.stderr) == (2, "nodestep: line 4: 128 does not fit int8\n")


def test_files_in_quotes(shell, tmp_path):
    result = shell(
        'save "a b.npy" in0[0, ::-1]',
        "set in0 = 'a b.npy'",
        "save c d.npy in0",
        'save "it\'s all.npz"',
        'save "open.npy in0',
    )
    assert np.load(tmp_path / "c d.npy").tolist() == [[3, 2, 1, 0]]
    assert (tmp_path / "it's all.npz").exists()
    assert "line 5: expected `save FILE.npy" in result.stderr


def test_operators_as_tables_abbreviate_them(server, digits):
    commands = "break FULLY_CONN\nbreak dw_conv_2d\nbreak FULLY_C.."
    result = run_command("shell", digits, "-t", server.url, input=commands)
    ops = re.findall(r"Breakpoint \d: (\w+),", result.stdout)
    assert ops == ["FULLY_CONNECTED", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"], result.stderr


def test_nodes_as_tables_shorten_them(server, tmp_path):
    model = OnnxBuilder()
    for name in ("/net/stem/Relu", "/net/head/Relu", "/net/head/Relu_1"):
        model.node("Relu", model.input([1]))
        model.nodes[-1].name = name
    (tmp_path / "m.onnx").write_bytes(model.build())
    result = run_command("shell", tmp_path / "m.onnx", "-t", server.url, input="b stem\nb head")
    assert "Breakpoint 1: node 0" in result.stdout
    assert "'head' is short for the nodes 1, 2" in result.stderr


@pytest.mark.slow
def test_an_emulator_is_timed_in_instructions(digits):
    seven, target = digits.with_name("seven.npy"), "qemu:mps2-an386"
    with nodestep.open(digits, target) as session:
        session.set_input(0, np.load(seven))
        counted = session.benchmark(1, 1).instructions
    result = run_command("shell", digits, "-i", seven, "-t", target, input="time all\ntime 0")
    assert f"The whole graph: {counted:,.0f} instructions." in result.stdout, result.stderr
    assert "median" not in result.stdout


def test_a_script_stops_at_its_first_error(shell):
    result = shell("until 4", "print 1", "print 4")
    assert result.returncode == 2
    assert "line 2: output 0 of node 1" in result.stderr and "`until 1`" in result.stderr
    assert "[5." not in result.stdout


class Terminal:
    def __init__(self, arguments):
        self.fd, theirs = pty.openpty()
        environment = {**os.environ, "TERM": "dumb"}
        # With it, the prompt is written byte by byte, and a notice can land inside.
        environment.pop("PYTHONUNBUFFERED", None)
        self.process = subprocess.Popen(
            [sys.executable, "-m", "nodestep", "shell", *map(str, arguments)],
            **dict.fromkeys(["stdin", "stdout", "stderr"], theirs),
            env=environment,
        )
        os.close(theirs)

    def say(self, keys, until="(nodestep) "):
        os.write(self.fd, keys.encode())
        text, deadline = "", time.monotonic() + 120
        while until not in text:
            assert select.select([self.fd], [], [], max(deadline - time.monotonic(), 0))[0], text
            text += os.read(self.fd, 4096).decode()
        assert "Traceback" not in text
        return text


@pytest.mark.slow
def test_at_a_terminal(trusting_server, tmp_path):
    model, inputs = tmp_path / "m.tflite", tmp_path / "x.npz"
    model.write_bytes(faulty_model.model())
    np.savez(inputs, **dict(zip(["x", "choice"], faulty_model.inputs("HANGS"), strict=True)))
    arguments = [model, "-i", inputs, "--kernels", faulty_model.KERNELS, "-t", trusting_server.url]
    terminal = Terminal(arguments)
    try:
        terminal.say("")
        assert "At node 0" in terminal.say("unt\t sk\t\n")
        assert "At node 1" in terminal.say("step\n")
        assert "At node 2" in terminal.say("\n")
        mistakes = {
            "jump": "no command 'jump'",
            "st": "could be step or stats",
            "step -1": "expected a count",
            "step/x": "no format /x",
            "print [9]": "not a part of float32[2, 8]",
            "print [a]": "expected an index",
            "print 2:1": "has no output 1",
            "stats in0[0]": "takes a whole tensor",
            "set [0] = [1, 2]": "expected one number or the shape (8,)",
            "set [0] = 1e99": "does not fit float32",
            "watch range 1": "expected watch nan",
            "watch saturation 0.1": "from 0% to 100%",
            "delete 4": "no breakpoint",
            "until \x16\x1b[31m": "no node named '\\x1b[31m'",
        }
        for line, words in mistakes.items():
            assert words in terminal.say(line + "\n")

        terminal.say("continue\n", until="[target] hanging")
        terminal.process.send_signal(signal.SIGINT)
        assert "Interrupted." in terminal.say("")
        terminal.say("set choice[0] = 0\n")
        assert "the last node" in terminal.say("continue\n")
        os.write(terminal.fd, b"\x04")
        assert terminal.process.wait(60) == 0
    finally:
        terminal.process.kill()
        os.close(terminal.fd)
    assert "continue" in Path(os.environ["XDG_STATE_HOME"], "nodestep", "history").read_text()
