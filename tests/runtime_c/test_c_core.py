"""Builds and runs each program in tests/runtime_c under AddressSanitizer and UBSan."""

import os
import shlex
import subprocess

import pytest

from support.servers import ROOT

COMPILE = [
    *shlex.split(os.environ.get("CC", "cc")),
    *["-std=c99", "-g", "-O1", "-Wall", "-Wextra", "-Wpedantic", "-Werror"],
    *["-fsanitize=address,undefined", "-fno-sanitize-recover=all"],
    f"-I{ROOT / 'runtime_c/include'}",
]


def run(command, folder):
    # The core has no heap, and the leak checker cannot start in some containers.
    environment = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture(scope="session")
def core_objects(tmp_path_factory):
    folder = tmp_path_factory.mktemp("core")
    run([*COMPILE, "-c", *sorted(ROOT.glob("runtime_c/core/*.c"))], folder)
    return sorted(folder.glob("*.o"))


@pytest.mark.parametrize(
    "source", sorted(ROOT.glob("tests/runtime_c/test_*.c")), ids=lambda s: s.stem
)
@pytest.mark.slow
def test_c_core(source, core_objects, tmp_path):
    program = tmp_path / source.stem
    run([*COMPILE, source, *core_objects, "-o", program], tmp_path)
    run([program], tmp_path)
