"""LiteRT's interpreter."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from nodestep_server.backends.engines.drivers.base import Array, Driver, Layout, Setup


def load(setup: Setup) -> Driver:
    return _LiteRT(setup)


class _LiteRT(Driver):
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._interpreter = self._start()
        self._inputs = [each["index"] for each in self._interpreter.get_input_details()]
        self._outputs = [each["index"] for each in self._interpreter.get_output_details()]

    def reset(self) -> None:
        # reset_all_variables() leaves resource variables and custom operators as they are.
        self._interpreter = self._start()

    def set_inputs(self, values: Sequence[Array]) -> None:
        for index, value in zip(self._inputs, values, strict=True):
            self._interpreter.set_tensor(index, value)

    def invoke(self) -> None:
        self._interpreter.invoke()

    def layouts(self) -> list[Layout]:
        details = self._interpreter.get_output_details()
        return [(np.dtype(each["dtype"]), tuple(each["shape"].tolist())) for each in details]

    def output(self, position: int) -> Array:
        return np.asarray(self._interpreter.tensor(self._outputs[position])())

    def _start(self) -> Any:
        settings = self._setup.settings
        resolver = OpResolverType.AUTO
        if not settings.delegates:
            resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        interpreter = Interpreter(
            model_content=next(iter(self._setup.files.values())),
            num_threads=settings.threads,
            experimental_op_resolver_type=resolver,
        )
        for slot, (_, shape) in zip(
            interpreter.get_input_details(), self._setup.inputs, strict=True
        ):
            if tuple(slot["shape"]) != shape:
                interpreter.resize_tensor_input(slot["index"], shape)
        interpreter.allocate_tensors()
        return interpreter
