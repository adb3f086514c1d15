"""No memory, no disk and a strange name all end in one plain line."""

import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import nodestep
from support.onnx_models import OnnxBuilder, ints
from support.servers import ROOT, run_command, running_server

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")


@pytest.fixture(autouse=True)
def in_a_folder_with_a_model(tmp_path, monkeypatch, digits):
    monkeypatch.chdir(tmp_path)
    shutil.copy(digits, "m.tflite")


def large_model(size):
    """Sparse, so it takes no room on the disk."""
    os.truncate(shutil.copy("m.tflite", "large.tflite"), size)
    return "large.tflite"


def run_limited(limit, *arguments, module="nodestep"):
    command = "sh", "-c", f'ulimit {limit} && exec "$@"', "sh", sys.executable, "-m", module
    result = subprocess.run([*command, *arguments], capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1), result.stderr
    return result.stderr


@pytest.mark.parametrize(
    ("module", "command"),
    [
        ("nodestep", "info"),
        ("nodestep", "bench"),
        ("nodestep_server", "export --cpu cortex-m4 -o out --model"),
    ],
)
def test_a_command_that_runs_out_of_memory_names_the_file(module, command, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    said = run_limited("-d 800000", *command.split(), large_model(1 << 30), module=module)
    assert "ran out of memory for large.tflite" in said


@pytest.mark.slow
def test_a_server_that_runs_out_of_memory_or_disk_says_so_and_carries_on():
    with running_server("--allow-native-code") as server:
        pid = server.process.pid
        nodestep.open("m.tflite", server.url).close()

        _, most = resource.prlimit(pid, resource.RLIMIT_FSIZE)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (100, most))
        with pytest.raises(nodestep.LimitError, match=r"server cannot write .* for m\.tflite"):
            nodestep.open("m.tflite", server.url, kernels=ROOT / "examples" / "buggy_conv.c")
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (most, most))

        # One huge constant, because gRPC aborts the process if a buffer of its own cannot be had.
        model = OnnxBuilder()
        model.node("Add", model.input([1]), model.node("ConstantOfShape", ints(400 << 20)))
        Path("large.onnx").write_bytes(model.build())
        with open(f"/proc/{pid}/status") as status:
            used = next(int(line.split()[1]) << 10 for line in status if line.startswith("VmData"))
        _, most = resource.prlimit(pid, resource.RLIMIT_DATA)
        resource.prlimit(pid, resource.RLIMIT_DATA, (used + (1000 << 20), most))
        with pytest.raises(nodestep.LimitError, match=r"server ran out of memory for large"):
            nodestep.open("large.onnx", server.url)
        nodestep.open("m.tflite", server.url).close()


@pytest.mark.slow
def test_a_full_disk_names_the_file_and_leaves_the_earlier_one(server, tmp_path):
    info = "info", "m.tflite", "-t", server.url
    assert run_command(*info, "--html", "page.html").returncode == 0
    before = (tmp_path / "page.html").read_bytes()
    assert "cannot write page.html" in run_limited("-f 1", *info, "--html", "page.html")
    assert (tmp_path / "page.html").read_bytes() == before
    assert sorted(os.listdir()) == ["m.tflite", "page.html"]

    with open("/dev/full", "w") as full:
        command = [sys.executable, "-m", "nodestep", *info]
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, "cannot write the standard output" in result.stderr) == (2, True)


def test_a_newline_in_a_name_stays_escaped_in_a_notice(server, open_model):
    np.save("a\nb.npy", np.zeros(open_model("m.tflite").inputs[0].shape, np.float32))
    result = run_command("run", "m.tflite", "-t", server.url, "-i", "a\nb.npy", "--quantize")
    assert result.returncode == 0
    assert "a\\nb.npy" in result.stderr
    assert "a\nb.npy" not in result.stderr + result.stdout
