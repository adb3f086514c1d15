"""LiteRT's interpreter."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType, load_delegate

from nodestep_server.backends.engines.drivers.base import (
    Array,
    Driver,
    Kernel,
    Layout,
    Settings,
    Setup,
)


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

    def kernels(self, setup: Setup) -> list[Kernel]:
        name = "a delegate" if "delegate" in setup.settings.options else "XNNPACK"
        return [
            Kernel(name, node["inputs"].tolist(), node["outputs"].tolist())
            for node in self._interpreter._get_ops_details()
            if node["op_name"] == "DELEGATE"
        ]

    def _start(self) -> Any:
        settings = self._setup.settings
        delegates = []
        if settings.delegates and (library := settings.options.get("delegate")):
            delegates.append(load_delegate(library, settings.family("delegate")))
        interpreter = Interpreter(
            model_content=next(iter(self._setup.files.values())),
            experimental_delegates=delegates,
            num_threads=settings.threads,
            experimental_op_resolver_type=_resolver(settings),
        )
        for slot, (_, shape) in zip(
            interpreter.get_input_details(), self._setup.inputs, strict=True
        ):
            if tuple(slot["shape"]) != shape:
                interpreter.resize_tensor_input(slot["index"], shape)
        interpreter.allocate_tensors()
        return interpreter


def _resolver(settings: Settings) -> Any:
    if settings.options.get("kernels") == "reference":
        return OpResolverType.BUILTIN_REF
    if settings.delegates and settings.options.get("xnnpack") != "off":
        return OpResolverType.AUTO
    return OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
