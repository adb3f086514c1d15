"""What pyproject.toml cannot say: three source roots, and the C runtime as an extension."""

import os
import sys
import tempfile
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError, ExecError

ROOTS = {
    "nodestep": "client/nodestep",
    "nodestep_proto": "proto/nodestep_proto",
    "nodestep_server": "server/nodestep_server",
}
# The C sources ship too, for building firmware.
RUNTIME = "nodestep_server.runtime_c"


class BuildRuntime(build_ext):
    """Without a compiler the client still installs, and can use a remote server.

    With one, a failure stops the installation, since pip would hide a warning.
    """

    def build_extension(self, ext: Extension) -> None:
        if os.environ.get("NODESTEP_REQUIRE_RUNTIME") or self._can_compile():
            super().build_extension(ext)
        else:
            ext.optional = True
            self.warn("there is no usable C compiler, so the C runtime is left out")

    def _can_compile(self) -> bool:
        if sys.platform == "win32":
            return False  # See tools/build_windows_wheel.py.
        with tempfile.TemporaryDirectory() as folder:
            probe = Path(folder, "probe.c")
            probe.write_text("#include <Python.h>\n")
            try:
                self.compiler.compile([str(probe)], output_dir=folder)
            except (CCompilerError, ExecError):
                return False
        return True


setup(
    cmdclass={"build_ext": BuildRuntime},
    package_dir={**ROOTS, RUNTIME: "runtime_c"},
    packages=[
        RUNTIME,
        *(
            ".".join((name, *init.parent.relative_to(root).parts))
            for name, root in ROOTS.items()
            for init in Path(root).rglob("__init__.py")
        ),
    ],
    package_data={"": ["py.typed", "*.pyi", "*.css", "*.js"], RUNTIME: ["**/*"]},
    include_package_data=False,
    options={"bdist_wheel": {"py_limited_api": "cp310"}},
    cffi_modules=["tools/build_runtime.py:ffi"],
)
