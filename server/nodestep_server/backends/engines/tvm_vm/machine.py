"""A library that is loaded in TVM's process, which is started again if it has died."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from nodestep_proto.model_files.tvm import is_archive
from nodestep_server.backends.base import Cancelled
from nodestep_server.backends.engines.catalog import ENGINES
from nodestep_server.backends.engines.drivers.tvm_listing import PROGRESS
from nodestep_server.backends.engines.process import LOAD_TIMEOUT_S, EngineError, EngineProcess
from nodestep_server.model.bundle import Bundle
from nodestep_server.model.options import ModelOptions


class LoadedLibrary:
    def __init__(
        self, bundle: Bundle, options: ModelOptions, timeout_s: float, abandoned: Callable[[], bool]
    ) -> None:
        self.name, self.timeout_s, self.abandoned = bundle.name, timeout_s, abandoned
        self._folder = tempfile.TemporaryDirectory(prefix="nodestep-")
        library = Path(self._folder.name, "model.tar" if is_archive(bundle.main) else "model.so")
        library.write_bytes(bundle.main)
        self._progress = library.with_name("progress")
        self._progress.touch()
        function = options.signature or "main"
        self._setup = str(library), function, options.threads, str(self._progress)
        self._process: EngineProcess | None = None
        self._is_closed = False

    @property
    def is_alive(self) -> bool:
        return bool(self._process and self._process.is_alive)

    def ask(self, method: str, *arguments: object, timeout_s: float = LOAD_TIMEOUT_S) -> Any:
        """Calls that method of `Machine` in drivers/tvm.py."""
        if self._is_closed or self.abandoned():
            raise Cancelled
        if not (self._process and self._process.is_alive):
            self._process = EngineProcess(ENGINES["tvm"].driver_module, lambda: self.abandoned())
            try:
                self._process.ask("load", 0, self._setup, timeout_s=LOAD_TIMEOUT_S)
            except EngineError:
                self._process.close()
                raise
        return self._process.ask("forward", 0, method, *arguments, timeout_s=timeout_s)

    def ask_for_pass(self, method: str, *arguments: object) -> Any:
        """As `ask`, for a method that runs the function. `progress` then tells how far it came."""
        if not self._is_closed:
            self._progress.write_bytes(PROGRESS.pack(0, False))
        return self.ask(method, *arguments, timeout_s=self.timeout_s)

    def progress(self) -> tuple[int, bool]:
        """How many calls of the last pass finished, and whether the next had begun."""
        finished, is_in_call = PROGRESS.unpack(self._progress.read_bytes())
        return finished, is_in_call

    def close(self) -> None:
        self._is_closed = True
        if self._process:
            self._process.close()
        self._folder.cleanup()
