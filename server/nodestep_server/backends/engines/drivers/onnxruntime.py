"""ONNX Runtime's InferenceSession."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from nodestep_server.backends.engines.drivers.base import (
    Array,
    Driver,
    Kernel,
    Layout,
    Settings,
    Setup,
)

_LEVELS = {
    "none": onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL,
    "basic": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC,
    "extended": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED,
    "all": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL,
}


def load(setup: Setup) -> Driver:
    return _OnnxRuntime(setup)


class _OnnxRuntime(Driver):
    def __init__(self, setup: Setup) -> None:
        self._session = _open(setup, next(iter(setup.files.values())), _options(setup.settings))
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

    def kernels(self, setup: Setup) -> list[Kernel]:
        import onnx

        from nodestep_server.backends.engines.drivers import onnxruntime_kernels

        model = onnx.ModelProto.FromString(next(iter(setup.files.values())))
        onnxruntime_kernels.mark_nodes(model.graph)
        options = _options(setup.settings)
        with tempfile.TemporaryDirectory(prefix="nodestep-") as folder:
            options.optimized_model_filepath = path = str(Path(folder, "optimized.onnx"))
            _open(setup, model.SerializeToString(), options)
            optimized = onnx.load(path, load_external_data=False)
        return onnxruntime_kernels.match_kernels(model.graph, optimized.graph)


def _options(settings: Settings) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = settings.threads
    level = settings.options.get("optimization", "all") if settings.optimizes else "none"
    options.graph_optimization_level = _LEVELS[level]
    # A copy that keeps every tensor has no memory to reuse, so a pool would only add to it.
    options.enable_cpu_mem_arena = settings.optimizes
    if settings.trusted:
        # Without VNNI, its 8-bit products otherwise saturate at 16 bits.
        options.add_session_config_entry("session.x64quantprecision", "1")
    for key, value in settings.family("config").items():
        options.add_session_config_entry(key, value)
    if library := settings.options.get("custom_ops"):
        options.register_custom_ops_library(library)
    return options


def _open(setup: Setup, model: bytes, options: Any) -> Any:
    if external := list(setup.files.items())[1:]:
        options.add_external_initializers_from_files_in_memory(
            [name for name, _ in external],
            [np.frombuffer(data, np.uint8) for _, data in external],
            [len(data) for _, data in external],
        )
    names = setup.settings.options.get("providers", "CPUExecutionProvider").split(",")
    _require_providers(names, onnxruntime.get_available_providers(), "it has no provider")
    providers = [(names[0], setup.settings.family("provider")), *names[1:]]
    # From a folder of its own, a model cannot name any of the server's files as its weights.
    with tempfile.TemporaryDirectory(prefix="nodestep-") as folder:
        (path := Path(folder, "model.onnx")).write_bytes(model)
        session = onnxruntime.InferenceSession(path, options, providers=providers)
    # It falls back to the CPU with only a warning, and the results would be taken for another's.
    _require_providers(names, session.get_providers(), "it could not start the provider")
    session.disable_fallback()
    return session


def _require_providers(wanted: Sequence[str], present: Sequence[str], problem: str) -> None:
    for name in wanted:
        if name not in present:
            raise ValueError(f"{problem} {name}, only {', '.join(present)}")
