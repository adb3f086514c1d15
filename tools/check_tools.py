"""Says what to install, before `make` sets anything up. With --emulator, also for the demo's board.

It runs on the system's Python, so it uses only the standard library.
"""

from __future__ import annotations

import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

CROSS_COMPILER = "arm-none-eabi-gcc"


def has_newlib() -> bool:
    if not shutil.which(CROSS_COMPILER):
        return False
    found = subprocess.check_output([CROSS_COMPILER, "-print-file-name=nano.specs"], text=True)
    return Path(found.strip()).is_absolute()


def missing_packages(for_emulator: bool) -> list[str]:
    """By their names in Debian and Ubuntu."""
    present = {
        "python3-venv": importlib.util.find_spec("ensurepip"),
        "python3-dev": Path(sysconfig.get_path("include"), "Python.h").exists(),
        "gcc libc6-dev": shutil.which(shlex.split(os.environ.get("CC") or "cc")[0]),
    }
    if for_emulator:
        present["qemu-system-arm"] = shutil.which("qemu-system-arm")
        present["gcc-arm-none-eabi"] = shutil.which(CROSS_COMPILER)
        present["libnewlib-arm-none-eabi"] = has_newlib()
    return [packages for packages, is_present in present.items() if not is_present]


if __name__ == "__main__":
    if sys.version_info < (3, 10):  # noqa: UP036 - this runs before pip can check
        sys.exit(
            f"nodestep needs Python 3.10 or later, and {sys.executable} is older. "
            "Name another, as in: make demo PYTHON=python3.12"
        )
    if missing := missing_packages("--emulator" in sys.argv):
        sys.exit(
            "Some tools are missing. On Debian or Ubuntu, install them and run make again:\n"
            f"    sudo apt-get install {' '.join(missing)}"
        )
