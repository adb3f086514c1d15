"""The guide's commands, as they are written."""

import os
import subprocess
import sys

import pytest

from support.manual import code_blocks
from support.servers import ROOT, run_command
from support.tools import M4

BUILD = [sys.executable, ROOT / "examples" / "firmware" / "build.py"]


@pytest.mark.needs(M4)
def test_the_planted_kernel_is_found(tmp_path):
    lines = code_blocks("docs/guide/debug-probe.md", "sh")[0].splitlines()
    (script, *options), *commands = (line.partition("#")[0].split()[1:] for line in lines)
    subprocess.run([sys.executable, ROOT / script, *options], cwd=tmp_path, check=True)
    compare, info, doctor = (run_command(*each, cwd=tmp_path) for each in commands)
    assert [each.returncode for each in (compare, info, doctor)] == [1, 0, 0]
    assert "First wrong: node 2" in compare.stdout
    assert "channel 15" in compare.stdout


def test_without_the_tools_the_example_says_what_to_install(tmp_path):
    result = subprocess.run(
        [*BUILD, "firmware.elf"],
        cwd=tmp_path,
        env={**os.environ, "PATH": ""},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert "install gcc-arm-none-eabi libnewlib-arm-none-eabi qemu-system-arm" in result.stderr
