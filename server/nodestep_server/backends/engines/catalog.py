"""The engines. Each is one entry here, and one driver."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from nodestep_server.backends.engines import known_faults
from nodestep_server.model.graph import Graph


class Engine(NamedTuple):
    name: str
    package: str
    """As pip knows it."""
    model_format: str
    faults_in: Callable[[Graph], known_faults.KnownFaults] = known_faults.none_known
    has_delegates: bool = False

    @property
    def module(self) -> str:
        return self.package.replace("-", "_")

    @property
    def driver_module(self) -> str:
        return f"{__package__}.drivers.{self.name.replace('-', '_')}"


ENGINES = {
    engine.name: engine
    for engine in (
        Engine("litert", "ai-edge-litert", "tflite", known_faults.of_litert, has_delegates=True),
        Engine("tflite-micro", "tflite-micro", "tflite"),
        Engine("onnxruntime", "onnxruntime", "onnx"),
    )
}
