"""What macOS does differently, imposed on Linux."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import nodestep
from support.servers import ROOT, running_server


@pytest.mark.slow
@pytest.mark.needs("cc")
@pytest.mark.skipif(sys.platform != "linux", reason="it preloads a library")
def test_short_nodes_are_timed_on_a_clock_of_whole_microseconds(digits, tmp_path):
    source, library = Path(__file__).with_name("microsecond_clock.c"), tmp_path / "clock.so"
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", library, "-ldl"], check=True)
    with (
        running_server(env={**os.environ, "LD_PRELOAD": str(library)}) as server,
        nodestep.open(digits, server.url) as session,
    ):
        session.set_input(0, np.load(digits.with_name("seven.npy")))
        for node in 5 * [each.index for each in session.nodes if each.op != "RESHAPE"]:
            timing = session.run_individual_node(node, number=1, repeat=10)
            repeats_ns = [round(each * timing.number * 1e9) for each in timing.results]
            assert all(ns > 0 and ns % 1000 == 0 for ns in repeats_ns)


@pytest.mark.slow
@pytest.mark.needs("clang", "aarch64-linux-gnu-gcc")
@pytest.mark.parametrize("cpu", ["aarch64", "x86_64"])
def test_the_sources_for_both_architectures_compile_for_either(cpu):
    sources = [
        ROOT / f"runtime_c/kernels/tuned/{isa}/kernels.c" for isa in ("avx2", "avx512", "neon")
    ]
    included = [f"-I{ROOT}/runtime_c/{folder}" for folder in ("include", "kernels")]
    command = ["clang", f"--target={cpu}-linux-gnu", "-fsyntax-only", *included, *sources]
    subprocess.run(command, check=True)


@pytest.mark.slow
@pytest.mark.needs("cc")
@pytest.mark.parametrize(
    ("setting", "succeeds", "words"),
    [
        ({"CFLAGS": "-Dns_kernel=1"}, False, "error"),
        ({"CC": "no-such-compiler"}, True, "the C runtime is left out"),
    ],
)
def test_the_runtime_is_left_out_only_for_want_of_a_compiler(tmp_path, setting, succeeds, words):
    result = subprocess.run(
        [sys.executable, "setup.py", "build_ext", "-b", tmp_path, "-t", tmp_path],
        cwd=ROOT,
        env={**os.environ, "NODESTEP_REQUIRE_RUNTIME": "", **setting},
        capture_output=True,
        text=True,
    )
    assert (result.returncode == 0, words in result.stderr) == (succeeds, True), result.stderr
