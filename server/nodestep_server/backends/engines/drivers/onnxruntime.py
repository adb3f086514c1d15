"""ONNX Runtime's InferenceSession."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnxruntime

from nodestep_server.backends.engines.drivers.base import Array, Driver, Layout, Setup


def load(setup: Setup) -> Driver:
    return _OnnxRuntime(setup)


class _OnnxRuntime(Driver):
    def __init__(self, setup: Setup) -> None:
        (_, model), *external = setup.files.items()
        settings = setup.settings
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = settings.threads
        if not settings.optimizes:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        if settings.trusted:
            # Without VNNI, its 8-bit products otherwise saturate at 16 bits.
            options.add_session_config_entry("session.x64quantprecision", "1")
        if external:
            options.add_external_initializers_from_files_in_memory(
                [name for name, _ in external],
                [np.frombuffer(data, np.uint8) for _, data in external],
                [len(data) for _, data in external],
            )
        self._session = onnxruntime.InferenceSession(
            model, options, providers=["CPUExecutionProvider"]
        )
        self._names = [name for name, _ in setup.inputs]
        self._feeds: dict[str, Array] = {}
        self._outputs: list[Any] = []

    def reset(self) -> None:
        """An ONNX model has no state."""

    def set_inputs(self, values: Sequence[Array]) -> None:
        self._feeds = dict(zip(self._names, values, strict=True))

    def invoke(self) -> None:
        self._outputs = []  # Frees the last run's tensors before the next are made.
        self._outputs = self._session.run(None, self._feeds)

    def layouts(self) -> list[Layout]:
        # An output may also be a sequence or a map.
        return [
            (each.dtype, each.shape) if isinstance(each, np.ndarray) else (np.dtype(object), ())
            for each in self._outputs
        ]

    def output(self, position: int) -> Array:
        return np.asarray(self._outputs[position])
