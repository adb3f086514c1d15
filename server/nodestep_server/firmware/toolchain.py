"""Runs C compilers, for a board or for this machine, and caches the runtime's objects."""

from __future__ import annotations

import functools
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from nodestep_proto.errors import ExpiredError, TargetError, UsageError
from nodestep_proto.support.processes import apart, kill_with_children
from nodestep_server.runtime_files import runtime_folder

_INCLUDE = re.compile(rb'^\s*#\s*include\s+"([^"]+)"', re.MULTILINE)
_SEARCHED = ("include", "kernels", ".")
_TIMEOUT_S = 600
_POLL_S = 0.1
_MAX_LINES = 40


class CompilerFailed(Exception):  # noqa: N818
    """The text is what the compiler said."""


def host_compiler() -> list[str]:
    command = shlex.split(os.environ.get("CC") or "cc")
    if not shutil.which(command[0]):
        raise TargetError(
            f"the server has no C compiler {command[0]!r}. Install one, or name it in CC"
        )
    return command


def include_flags(sources: Iterable[Path]) -> list[str]:
    """Native code finds the headers beside its sources, and the runtime's public ones."""
    folders = [*(source.parent for source in sources), runtime_folder() / "include"]
    return [f"-I{folder}" for folder in dict.fromkeys(folders)]


def run_compiler(
    command: Sequence[str | Path],
    folder: Path | None = None,
    abandoned: Callable[[], bool] = lambda: False,
) -> str:
    """Returns what it printed."""
    try:
        process = subprocess.Popen(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            # A compiler starts other programs, which have to end with it.
            **apart(),
        )
    except OSError as error:
        raise TargetError(f"cannot run {command[0]}: {error.strerror}") from error
    except ValueError as error:
        raise UsageError(f"the compiler cannot take these flags: {error}") from error
    with process:
        try:
            output = _output_of(process, command[0], abandoned)
        finally:
            if process.returncode is None:
                kill_with_children(process)
    lines = output.decode(errors="replace").splitlines()
    if len(lines) > _MAX_LINES:
        lines[_MAX_LINES:] = [f"(and {len(lines) - _MAX_LINES:,} more lines)"]
    if process.returncode != 0:
        raise CompilerFailed("\n".join(lines))
    return "\n".join(lines)


def stop_if(abandoned: Callable[[], bool]) -> None:
    if abandoned():
        raise ExpiredError("the build was cancelled")


def _output_of(
    process: subprocess.Popen[bytes], name: str | Path, abandoned: Callable[[], bool]
) -> bytes:
    deadline = time.monotonic() + _TIMEOUT_S
    while time.monotonic() < deadline:
        with suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=_POLL_S)[0]
        stop_if(abandoned)
    raise TargetError(f"{name} did not finish within {_TIMEOUT_S} s")


class ObjectCache:
    """An object's name is a digest of all that went into it, so none is ever out of date.

    Concurrent processes share the cache.
    """

    def __init__(self, compiler: tuple[str, ...]) -> None:
        import platformdirs  # It is slow to import, and only boards need it.

        self._compiler, self._runtime = compiler, runtime_folder()
        cache = platformdirs.user_cache_path("nodestep", appauthor=False)
        self._folder = cache.absolute() / "objects"

    def path(self, source: Path, flags: Sequence[str]) -> Path:
        digest = hashlib.sha256(repr([_version(self._compiler), self._compiler, flags]).encode())
        for file in with_headers([source]):
            digest.update(os.path.relpath(file, self._runtime).encode() + _read(file)[0])
        return self._folder / f"{source.stem}-{digest.hexdigest()[:32]}.o"

    def build(self, source: Path, flags: Sequence[str]) -> None:
        path = self.path(source, flags)
        draft = path.with_suffix(".draft")
        with self._locked(path):
            if path.exists():
                return
            # Relative paths keep the place of the installation out of the object.
            searched = [f"-I{folder}" for folder in _SEARCHED]
            relative = source.relative_to(self._runtime)
            command = [*self._compiler, *flags, *searched, f"-ffile-prefix-map={self._runtime}=."]
            run_compiler([*command, "-c", relative, "-o", draft], self._runtime)
            draft.replace(path)

    def _locked(self, path: Path) -> AbstractContextManager[object]:
        import filelock

        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            return filelock.FileLock(path.with_suffix(".lock")).acquire()
        except OSError as error:
            raise TargetError(
                f"cannot write the cache of compiled objects in {self._folder}: {error.strerror}. "
                "Set XDG_CACHE_HOME to a folder that the server may write"
            ) from error


def with_headers(sources: Iterable[Path]) -> list[Path]:
    """These files of the runtime, and every header of it that they include."""
    found = list(sources)
    for file in found:
        found += [header for header in _read(file)[1] if header not in found]
    return found


def _read(file: Path) -> tuple[bytes, list[Path]]:
    """Its digest, and the headers that it names."""
    return _read_as_of(file, file.stat().st_mtime_ns)


@functools.cache
def _read_as_of(file: Path, _modified: int) -> tuple[bytes, list[Path]]:
    text = file.read_bytes()
    folders = [file.parent, *(runtime_folder() / folder for folder in _SEARCHED)]
    headers: list[Path] = []
    for name in dict.fromkeys(_INCLUDE.findall(text)):
        candidates = [Path(os.path.normpath(folder / name.decode())) for folder in folders]
        headers += [path for path in candidates if path.is_file()][:1]
    return hashlib.sha256(text).digest(), headers


@functools.cache
def _version(compiler: tuple[str, ...]) -> str:
    return run_compiler([*compiler, "--version"])
