"""Compiles a graph's native code into shared libraries for the worker to load."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from nodestep_proto.errors import UsageError
from nodestep_server.events import Events
from nodestep_server.firmware.c_sources import kernel_table
from nodestep_server.firmware.toolchain import (
    CompilerFailed,
    host_compiler,
    include_flags,
    run_compiler,
)
from nodestep_server.model.native_code import NativeCode

_FLAGS = ["-O2", "-ffp-contract=off", "-fPIC", "-shared"]
# The runtime's functions are found at load time. A function of the library's own is not
# displaced by one of the same name in the process.
_LINKING = ["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else ["-Wl,-Bsymbolic"]


class HostLibraries:
    """One library for each piece of code, in a folder that lasts until `close`."""

    def __init__(
        self, native: Sequence[NativeCode], events: Events, abandoned: Callable[[], bool]
    ) -> None:
        if sys.platform == "win32":
            raise UsageError(
                "`local` cannot load your kernels or TVM's operators on Windows. Run them on a "
                "board, or on a server on Linux, WSL or macOS (grpc://HOST:PORT)"
            )
        self._folder = tempfile.TemporaryDirectory(prefix="nodestep-kernels-")
        try:
            self.paths = [
                _build(code, Path(self._folder.name, str(index)), events, abandoned)
                for index, code in enumerate(native)
            ]
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._folder.cleanup()


def _build(code: NativeCode, folder: Path, events: Events, abandoned: Callable[[], bool]) -> Path:
    sources, table, library = folder / "source", folder / "table.c", folder / "kernels.so"
    sources.mkdir(parents=True)
    files = code.unpack(sources)
    table.write_text(kernel_table("ns_native", code.kernels))
    compiling = [*host_compiler(), *_FLAGS, *include_flags(files), *code.cflags]
    linking = ["-o", str(library), *_LINKING, *code.ldflags, "-lm"]
    try:
        said = run_compiler([*compiling, *files, table, *linking], abandoned=abandoned)
    except CompilerFailed as failure:
        said = str(failure).replace(f"{sources}{os.sep}", "")
        raise UsageError(f"the kernels do not compile:\n{said}") from None
    for line in said.splitlines():
        events.notice(line.replace(f"{sources}{os.sep}", ""))
    return library
