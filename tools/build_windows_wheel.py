"""Builds the wheel for 64-bit Windows with MinGW-w64, on Linux or on Windows.

Microsoft's compiler lacks the vector types of the tuned kernels. Run this from the project's root.
"""

import argparse
import os
import runpy
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

COMPILER = shlex.split(os.environ.get("MINGW_CC", "x86_64-w64-mingw32-gcc"))
# On Windows, GCC spills AVX registers to a stack that it has not aligned for them (its bug 54412).
UNALIGNED_SPILLS = "-Wa,-muse-unaligned-vector-move"


def build_extension(python: Path, scratch: Path, extension: Path) -> None:
    runtime = runpy.run_path("tools/build_runtime.py")
    bindings = scratch / "bindings.c"
    runtime["ffi"].emit_c_code(str(bindings))
    flags = [*runtime["FLAGS"], UNALIGNED_SPILLS, *(f"-I{each}" for each in runtime["INCLUDED"])]

    def compile_one(source: Path) -> Path:
        target = scratch / f"{sources.index(source)}.o"
        own = [f"-I{python / 'include'}", "-DMS_WIN64"] if source == bindings else []
        subprocess.run([*COMPILER, *flags, *own, "-c", source, "-o", target], check=True)
        return target

    sources = [bindings, *runtime["compiled"]]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(compile_one, sources))
    libraries = [python / "libs" / "python3.lib", "-lws2_32", "-lpsapi"]
    extension.parent.mkdir(parents=True)
    link = ["-shared", "-static", "-s", *objects, *libraries, "-o", extension]
    subprocess.run([*COMPILER, *map(str, link)], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", type=Path, help="the folder of a Python for Windows")
    parser.add_argument("output", type=Path, help="the folder for the wheel")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        build_extension(arguments.python, scratch, scratch / "lib/nodestep_server/_runtime.pyd")
        # Nothing of a build for this machine may end up in the wheel.
        settings = scratch / "setup.cfg"
        settings.write_text(
            f"[build]\nbuild_base={scratch}\nbuild_lib={scratch / 'lib'}\n"
            f"[egg_info]\negg_base={scratch}\n"
        )
        pack = ["bdist_wheel", "--skip-build", "--plat-name=win_amd64", "-d", arguments.output]
        subprocess.run(
            [sys.executable, "-W", "ignore", "setup.py", "--quiet", "build_py", *pack],
            env={**os.environ, "DIST_EXTRA_CONFIG": str(settings)},
            check=True,
        )


if __name__ == "__main__":
    main()
