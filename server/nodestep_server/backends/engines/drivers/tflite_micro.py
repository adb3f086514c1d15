"""TFLite Micro's interpreter, as its Python package builds it for the host."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import tflite
from tflite_micro.python.tflite_micro import runtime

from nodestep_server.backends.engines.drivers.base import Array, Driver, Layout, Setup

_ARENA_BYTES = 256 << 20
"""Pages that the model does not use take no memory."""


def load(setup: Setup) -> Driver:
    return _TFLiteMicro(setup)


class _TFLiteMicro(Driver):
    def __init__(self, setup: Setup) -> None:
        self._model = next(iter(setup.files.values()))
        self._arena_bytes = _ARENA_BYTES
        if setup.settings.optimizes:  # A copy that keeps every tensor needs more than the user's.
            self._arena_bytes = int(setup.settings.options.get("arena_bytes", _ARENA_BYTES))
        self._interpreter = self._start()
        self._output_count = tflite.Model.GetRootAs(self._model).Subgraphs(0).OutputsLength()
        self._inputs: Sequence[Array] = ()

    def reset(self) -> None:
        # Its reset() zeroes variables, but does not let CALL_ONCE set them again.
        self._interpreter = self._start()

    def set_inputs(self, values: Sequence[Array]) -> None:
        self._inputs = values

    def invoke(self) -> None:
        # A run reuses the memory of its inputs.
        for position, value in enumerate(self._inputs):
            self._interpreter.set_input(value, position)
        self._interpreter.invoke()

    def layouts(self) -> list[Layout]:
        return [(each.dtype, each.shape) for each in map(self.output, range(self._output_count))]

    def output(self, position: int) -> Array:
        return np.asarray(self._interpreter.get_output(position))

    def _start(self) -> Any:
        return runtime.Interpreter.from_bytes(self._model, arena_size=self._arena_bytes)
