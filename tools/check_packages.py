"""Installs nodestep in the ways that users do, and uses each installation outside the checkout.

Usage: python tools/check_packages.py [--guide-only] [PYTHON ...]

With each interpreter it installs a wheel built from the sdist, and a git URL, and has each run the
commands of the README and the guide. Unless --guide-only is given, it goes on: with the first
interpreter it tries the oldest dependencies that pyproject.toml allows, and a machine without a C
compiler. With the last, which must be 3.11 or later, it runs the extras' tests on their oldest
versions. It checks what is committed, and needs the test extra, CMake, and the cross compiler and
QEMU for the Cortex-M4.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
EXAMPLE = ["digits/digits.tflite", "-i", "digits/seven.npy"]
TEST_DATA = os.path.abspath(os.environ.get("NODESTEP_TEST_DATA", ROOT.parent / "shared"))
OLDEST = ["--resolution", "lowest-direct", "-r", "source/pyproject.toml"]
EXTRAS = ["images", "litert", "onnx", "onnxruntime"]
TESTS_OF_EXTRAS = [
    "tests/client/cli/test_input_files.py",
    "tests/client/compare/test_healthy_models.py",
    "tests/server/models/onnx_models",
]


class Installation:
    def __init__(
        self, work: Path, name: str, python: str, *install: str, **environment: str
    ) -> None:
        print(f"{name}, with {python}", flush=True)
        self._work, self.bin = work, work / name / "bin"
        run(work, sys.executable, "-m", "uv", "venv", "--clear", "--python", python, name)
        self.install("--refresh-package", "nodestep", *install, **environment)

    def install(self, *arguments: str, **environment: str) -> None:
        pip = [sys.executable, "-m", "uv", "pip", "install", "--python", str(self.bin / "python")]
        run(self._work, *pip, *arguments, **environment)

    def classifies(self, *arguments: str) -> None:
        output = run(self._work, self.bin / "nodestep", "run", *EXAMPLE, *arguments)
        if "largest at index 7" not in output:
            sys.exit(f"the example gave a wrong result:\n{output}")

    def follows_the_guide(self) -> None:
        """The tests are the checkout's, and run this installation in a folder of their own."""
        pytest = [sys.executable, "-m", "pytest", "-q", "tests/test_guide.py"]
        # In CI a skip fails, so a missing tool cannot pass for a working guide.
        print(run(ROOT, *pytest, NODESTEP_TEST_BIN=str(self.bin), CI="true"), flush=True)


def run(folder: Path, *command: str | Path, **environment: str) -> str:
    result = subprocess.run(
        command, cwd=folder, env=os.environ | environment, capture_output=True, text=True
    )
    if result.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def check_client_alone(work: Path, python: str, sdist: Path, complete: Installation) -> None:
    client = Installation(
        work, "no-compiler", python, "--no-cache", str(sdist), CC="no-such-compiler"
    )
    local = subprocess.run(
        [client.bin / "nodestep", "run", *EXAMPLE], cwd=work, capture_output=True
    )
    if b"installed without its C runtime" not in local.stderr:
        sys.exit(f"a local run without the runtime said: {local.stderr!r}")
    serve = [complete.bin / "nodestep-server", "serve", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(list(map(str, serve)), stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            client.classifies("-t", server.stdout.readline().strip())
        finally:
            server.terminate()


def check_oldest_extras(work: Path, python: str, wheel: Path) -> None:
    extras = [f"--extra={name}" for name in EXTRAS]
    oldest = Installation(work, "oldest-extras", python, *OLDEST, *extras, str(wheel))
    # This leaves what is installed as it is. The quantizer of an older onnxruntime imports sympy.
    oldest.install(f"{wheel}[test]", "sympy")
    # The tests run in a clone, so they would not find the data beside this checkout.
    pytest = [str(oldest.bin / "python"), "-m", "pytest", "-q", "-n", "auto", *TESTS_OF_EXTRAS]
    print(run(work / "source", *pytest, NODESTEP_TEST_DATA=TEST_DATA))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--guide-only", action="store_true")
    parser.add_argument("pythons", nargs="*", default=[sys.executable])
    options = parser.parse_args()
    pythons = options.pythons
    # Nothing may lead back to the checkout.
    for name in [name for name in os.environ if name.startswith(("PYTHON", "NODESTEP"))]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        run(work, "git", "clone", "--quiet", ROOT, "source")
        shutil.copytree(work / "source" / "examples" / "digits", work / "digits")
        # The wheel is built from the sdist, for the stable ABI, so that it suits every Python.
        run(
            work,
            sys.executable,
            "-m",
            "uv",
            "build",
            "--python",
            pythons[0],
            "-o",
            "dist",
            "source",
        )
        (sdist,), (wheel,) = work.glob("dist/*.tar.gz"), work.glob("dist/*.whl")

        for python in pythons:
            Installation(work, "wheel", python, str(wheel)).follows_the_guide()
            from_git = Installation(work, "git", python, f"git+{(work / 'source').as_uri()}")
            from_git.follows_the_guide()
        if not options.guide_only:
            oldest = Installation(work, "oldest", pythons[0], *OLDEST, str(wheel))
            oldest.classifies()
            oldest.classifies("-t", "qemu:mps2-an386")
            check_oldest_extras(work, pythons[-1], wheel)
            check_client_alone(work, pythons[0], sdist, from_git)
    print("Every installation works.")


if __name__ == "__main__":
    main()
