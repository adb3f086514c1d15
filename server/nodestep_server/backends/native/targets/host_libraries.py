"""Compiles a graph's native code into shared libraries for the worker to load."""

from __future__ import annotations

import os
import shlex
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from nodestep_proto.errors import TargetError, UsageError
from nodestep_server.events import Events
from nodestep_server.firmware.c_sources import kernel_table, runtime_folder
from nodestep_server.model.native_code import NativeCode

_FLAGS = ["-O2", "-ffp-contract=off", "-fPIC", "-shared"]
# The runtime's functions are found at load time. A function of the library's own is not
# displaced by one of the same name in the process.
_LINKING = ["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else ["-Wl,-Bsymbolic"]
_TIMEOUT_S = 600
_MAX_LINES = 40


class HostLibraries:
    """One library for each piece of code, in a folder that lasts until `close`."""

    def __init__(self, native: Sequence[NativeCode], events: Events) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="nodestep-kernels-")
        try:
            self.paths = [
                _build(code, Path(self._folder.name, str(index)), events)
                for index, code in enumerate(native)
            ]
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._folder.cleanup()


def _build(code: NativeCode, folder: Path, events: Events) -> Path:
    sources, table, library = folder / "source", folder / "table.c", folder / "kernels.so"
    sources.mkdir(parents=True)
    files = code.unpack(sources)
    table.write_text(kernel_table("ns_native", code.kernels))
    runtime = runtime_folder()
    searched = dict.fromkeys([*(file.parent for file in files), runtime / "include"])
    status, output = _run_compiler(
        [
            *_FLAGS,
            *(f"-I{each}" for each in searched),
            *code.cflags,
            *map(str, [*files, table, "-o", library]),
            *_LINKING,
            *code.ldflags,
            "-lm",
        ]
    )
    lines = output.replace(f"{sources}{os.sep}", "").splitlines()
    if len(lines) > _MAX_LINES:
        lines[_MAX_LINES:] = [f"(and {len(lines) - _MAX_LINES:,} more lines)"]
    if status != 0:
        raise UsageError("\n".join(["the kernels do not compile:", *lines]))
    for line in lines:
        events.notice(line)
    return library


def _run_compiler(arguments: list[str]) -> tuple[int, str]:
    compiler = shlex.split(os.environ.get("CC") or "cc")
    try:
        process = subprocess.Popen(
            [*compiler, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except OSError as error:
        raise TargetError(
            f"cannot run the C compiler {compiler[0]!r} on the server: {error.strerror}. "
            "Install one, or name it in CC"
        ) from error
    except ValueError as error:
        raise UsageError(f"the compiler cannot take these flags: {error}") from error
    with process:
        try:
            output = process.communicate(timeout=_TIMEOUT_S)[0]
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise TargetError(f"the C compiler did not finish within {_TIMEOUT_S} s") from None
    return process.returncode, output.decode(errors="replace")
