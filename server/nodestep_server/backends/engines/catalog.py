"""The engines, and their options. Each is one entry here, and one driver."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from nodestep_proto.errors import UsageError
from nodestep_proto.model_files.tvm import VM_FORMAT
from nodestep_server.backends.engines import known_faults
from nodestep_server.model.graph import Graph


class Option(NamedTuple):
    values: str
    """For messages."""
    pattern: str = ".*"
    is_native: bool = False
    """Whether it can make the engine load a library, or write a file, of the client's choice."""


def _choice(*values: str) -> Option:
    return Option("|".join(values), "|".join(values))


class Engine(NamedTuple):
    name: str
    package: str
    """As pip knows it."""
    model_format: str
    options: Mapping[str, Option]
    """A key that ends in ".KEY" stands for all that begin as it does."""
    faults_in: Callable[[Graph], known_faults.KnownFaults] = known_faults.none_known
    has_delegates: bool = False
    has_threads: bool = True

    @property
    def module(self) -> str:
        return self.package.removeprefix("apache-").replace("-", "_")

    @property
    def driver_module(self) -> str:
        return f"{__package__}.drivers.{self.name.replace('-', '_')}"

    def option(self, key: str, value: str) -> Option:
        """Refuses a key or a value that the engine does not have."""
        family, _, member = key.partition(".")
        option = self.options.get(f"{family}.KEY" if member else key)
        if option is None:
            known = ", ".join(f"{name}={each.values}" for name, each in self.options.items())
            raise UsageError(f"{self.name} has no option {key!r}. It has {known or 'none'}")
        if not re.fullmatch(option.pattern, value):
            raise UsageError(f"{self.name} takes {key}={option.values}, not {value!r}")
        return option


_LIBRARY, _PASSED_ON = Option("LIBRARY", ".+", is_native=True), Option("VALUE", is_native=True)
_LITERT_OPTIONS = {
    "xnnpack": _choice("on", "off"),
    "kernels": _choice("optimized", "reference"),
    "delegate": _LIBRARY,
    "delegate.KEY": _PASSED_ON,
}
_MICRO_OPTIONS = {"arena_bytes": Option("NUMBER", "[1-9][0-9]{0,8}")}
_ONNXRUNTIME_OPTIONS = {
    "optimization": _choice("all", "extended", "basic", "none"),
    "providers": Option("NAME,...", r"\w+(,\w+)*"),
    "provider.KEY": _PASSED_ON,
    "config.KEY": _PASSED_ON,
    "custom_ops": _LIBRARY,
}

ENGINES = {
    engine.name: engine
    for engine in (
        Engine(
            "litert",
            "ai-edge-litert",
            "tflite",
            _LITERT_OPTIONS,
            known_faults.of_litert,
            has_delegates=True,
        ),
        Engine("tflite-micro", "tflite-micro", "tflite", _MICRO_OPTIONS, has_threads=False),
        Engine("onnxruntime", "onnxruntime", "onnx", _ONNXRUNTIME_OPTIONS),
        Engine("tvm", "apache-tvm", VM_FORMAT, {}),
    )
}
