"""An engine's process. Each request names a method of _Models, and is one pickle, as its answer."""

from __future__ import annotations

import importlib
import os
import pickle
import sys
import time
import warnings
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from nodestep_server.backends.engines.drivers.base import Array, Driver, Kernel, Layout, Setup

_SHORT_CALL_NS = 1_000_000


class _Models:
    """Those that are loaded, under numbers that the server chooses."""

    def __init__(self, driver_module: str) -> None:
        self._driver_module = driver_module
        self._drivers: dict[int, Driver] = {}

    def start(self) -> None:
        importlib.import_module(self._driver_module)

    def load(self, key: int, setup: Setup) -> None:
        self._drivers[key] = importlib.import_module(self._driver_module).load(setup)

    def unload(self, key: int) -> None:
        del self._drivers[key]

    def reset(self, key: int) -> None:
        self._drivers[key].reset()

    def run(self, key: int, inputs: Sequence[Array]) -> tuple[list[Layout], int]:
        """Also gives the nanoseconds that it took."""
        driver = self._drivers[key]
        driver.set_inputs(inputs)
        elapsed_ns = _time(driver, 1)
        return driver.layouts(), elapsed_ns

    def time(self, key: int, number: int, repeat: int, call_ns: int) -> list[int]:
        driver = self._drivers[key]
        if call_ns < _SHORT_CALL_NS:
            driver.invoke()  # Taking the request has cooled the caches, which a short call shows.
        return [_time(driver, number) for _ in range(repeat)]

    def forward(self, key: int, method: str, *arguments: object) -> object:
        """For a driver with methods of its own."""
        return getattr(self._drivers[key], method)(*arguments)

    def kernels(self, key: int, setup: Setup) -> list[Kernel]:
        return self._drivers[key].kernels(setup)

    def read(self, key: int, position: int, offset: int, length: int) -> bytes:
        value = self._drivers[key].output(position)
        return value.reshape(-1).view(np.uint8)[offset : offset + length].tobytes()


def _time(driver: Driver, number: int) -> int:
    invoke, started = driver.invoke, time.perf_counter_ns()
    for _ in range(number):
        invoke()
    return time.perf_counter_ns() - started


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
