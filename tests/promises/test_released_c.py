"""The C names that the manual of 0.1.0 shows. Users' firmware and kernels rely on each of them."""

import subprocess
from pathlib import Path

import pytest

from support.servers import ROOT, run_command

# Users define these, so the sources have to go on looking for them.
SETTINGS = """
    NODESTEP_FRAME_BYTES NODESTEP_FAULT_HOOK NS_MEMORY_SECTION NS_IMAGE_SECTION
    NS_NO_OPTIONAL_COMMANDS
"""


@pytest.mark.needs("cc")
def test_a_program_with_every_name_compiles():
    folders = [f"-I{ROOT / 'runtime_c' / each}" for each in ("include", "tap", "ports/template")]
    program = Path(__file__).with_name("released_names.c")
    command = ["cc", "-std=c99", "-Werror", "-fsyntax-only", *folders, program]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_an_export_heeds_every_setting(digits, tmp_path):
    options = "--cpu", "cortex-m4", "--model", digits, "-o", tmp_path
    assert run_command("export", *options, module="nodestep_server").returncode == 0
    lines = [line for path in tmp_path.rglob("*.[ch]") for line in path.read_text().splitlines()]
    conditions = " ".join(line for line in lines if line.startswith("#if"))
    assert [name for name in SETTINGS.split() if name not in conditions] == []
