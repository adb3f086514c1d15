"""An engine's process. Each request names a method of _Models, and is one pickle, as its answer."""

from __future__ import annotations

import importlib
import os
import pickle
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from nodestep_server.backends.engines.drivers.base import Array, Driver, Layout, Setup


class _Models:
    """Those that are loaded, under numbers that the server chooses."""

    def __init__(self, driver_module: str) -> None:
        self._driver_module = driver_module
        self._drivers: dict[int, Driver] = {}

    def load(self, key: int, setup: Setup) -> None:
        self._drivers[key] = importlib.import_module(self._driver_module).load(setup)

    def unload(self, key: int) -> None:
        del self._drivers[key]

    def reset(self, key: int) -> None:
        self._drivers[key].reset()

    def run(self, key: int, inputs: Sequence[Array]) -> list[Layout]:
        driver = self._drivers[key]
        driver.set_inputs(inputs)
        driver.invoke()
        return driver.layouts()

    def read(self, key: int, position: int, offset: int, length: int) -> bytes:
        value = self._drivers[key].output(position)
        return value.reshape(-1).view(np.uint8)[offset : offset + length].tobytes()


def main() -> None:
    # Engines print, and that must not end up among the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    warnings.simplefilter("ignore")
    models = _Models(sys.argv[1])
    with suppress(EOFError):
        while True:
            pickle.dump(_answer(models), answers, pickle.HIGHEST_PROTOCOL)
            answers.flush()


def _answer(models: _Models) -> tuple[str, object]:
    """What went wrong with the next request, or else its result."""
    method, arguments = pickle.load(sys.stdin.buffer)
    try:
        return "", getattr(models, method)(*arguments)
    except Exception as error:  # The engines share no class of errors.
        return str(error).strip() or repr(error), None
