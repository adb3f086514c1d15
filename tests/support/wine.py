"""The wheel for Windows, cross-built and installed in a Python for Windows under Wine."""

import os
import subprocess
import sys
import zipfile
from contextlib import contextmanager
from dataclasses import dataclass
from email import message_from_bytes
from pathlib import Path

from support.servers import ROOT

TOOLS = ["wine", "wineserver", "x86_64-w64-mingw32-gcc", "micromamba"]
PYTHON_VERSION = "3.11"
# numpy 2 calls C functions that Wine 8 lacks. pip takes markers to be about this machine, so it
# would miss that click needs colorama on Windows.
PACKAGES = ["numpy==1.26.4", "colorama"]
DOWNLOADS = ROOT / "build" / "windows"


@dataclass
class Windows:
    environment: dict[str, str]

    def python(self, *arguments, **options):
        return subprocess.run(
            ["wine", DOWNLOADS / "python" / "python.exe", *map(str, arguments)],
            env=self.environment,
            input="",
            capture_output=True,
            encoding="utf-8",
            timeout=400,
            **options,
        )

    def plug_in(self, port, device):
        Path(self.environment["WINEPREFIX"], "dosdevices", port.lower()).symlink_to(device)


@contextmanager
def windows_with_nodestep(folder):
    _install(folder / "nodestep")
    paths = [folder / "nodestep", DOWNLOADS / "packages"]
    environment = {
        **{name: value for name, value in os.environ.items() if not name.startswith("PYTHON")},
        "WINEPREFIX": str(folder / "wine"),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe=",
        "PYTHONPATH": ";".join(f"Z:{path}" for path in paths),
    }

    def set_up(*command, check=True):
        # Wine's services would inherit a pipe, and hold it open for as long as they run.
        unused = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
        subprocess.run(command, env=environment, check=check, timeout=400, **unused)

    (folder / "wine").mkdir()
    set_up("wineserver", "--persistent=600")
    try:
        set_up("wine", "winecfg", "-v", "win10")
        yield Windows(environment)
    finally:
        set_up("wineserver", "--kill", check=False)


def _install(site):
    python, packages = DOWNLOADS / "python", DOWNLOADS / "packages"
    create = ["micromamba", "create", "--yes", "--quiet", "--platform=win-64"]
    _download(python, *create, "--channel=conda-forge", f"python={PYTHON_VERSION}", "-p", python)
    build = [sys.executable, "tools/build_windows_wheel.py", python, site]
    subprocess.run(build, cwd=ROOT, check=True)
    (wheel,) = site.glob("*-abi3-win_amd64.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    (metadata,) = site.glob("*.dist-info/METADATA")
    required = message_from_bytes(metadata.read_bytes()).get_all("Requires-Dist")
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--upgrade"]
    install += ["--platform=win_amd64", f"--python-version={PYTHON_VERSION}", "--only-binary=:all:"]
    install += [*PACKAGES, *(each for each in required if "extra ==" not in each)]
    _download(packages, *install, "--target", packages)


def _download(folder, *command):
    """Runs the command, unless the same one has filled the folder before."""
    record = folder.with_suffix(".command")
    if not record.exists() or record.read_text() != repr(command):
        subprocess.run(command, check=True)
        record.write_text(repr(command))
