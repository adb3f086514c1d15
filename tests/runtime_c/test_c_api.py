import os
import subprocess

import pytest

from support.servers import ROOT


@pytest.mark.slow
def test_inspection_from_c_under_the_sanitizers(tmp_path):
    runtime, program = ROOT / "runtime_c", tmp_path / "inspect_api"
    sources = [
        ROOT / "tests/runtime_c/inspect_api.c",
        *runtime.glob("core/*.c"),
        *(runtime / "commands" / name for name in ("check_memory.c", "statistics.c")),
    ]
    flags = ["-std=c99", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    subprocess.run(["cc", *flags, f"-I{runtime / 'include'}", *sources, "-o", program], check=True)
    subprocess.run([program], env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}, check=True)
