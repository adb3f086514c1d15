"""Parts of a model that are loaded in an engine, and the passes that they run."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from nodestep_proto.errors import ModelError
from nodestep_proto.tensors import describe
from nodestep_server import limits
from nodestep_server.backends.base import Caller, Cancelled
from nodestep_server.backends.engines.catalog import Engine
from nodestep_server.backends.engines.drivers.base import Kernel, Layout, Settings, Setup
from nodestep_server.backends.engines.parts import Cutter, Part
from nodestep_server.backends.engines.process import LOAD_TIMEOUT_S, EngineError, EngineProcess
from nodestep_server.model.bundle import Bundle
from nodestep_server.model.graph import Graph, Tensor

SLOWDOWN_ALLOWED = 10
"""Of a timing loop, against the first call, before it counts as a hang."""


@dataclass(frozen=True, eq=False)
class Pass:
    """An engine's state can be neither read nor set, so it is known by the passes that made it."""

    inputs: Mapping[Tensor, bytes]
    before: Pass | None = None
    """The pass whose state this one starts from. None is the model's first state."""


def fits(tensor: Tensor, layout: Layout) -> bool:
    dtype, shape = layout
    # TFLite's engines do not keep scalars apart from tensors of one element.
    return dtype == tensor.dtype and (shape == tensor.shape or {*shape, *tensor.shape} <= {1})


class Host:
    """A session's model and its engine's process, which is started again if it has died."""

    def __init__(
        self,
        engine: Engine,
        bundle: Bundle,
        graph: Graph,
        signature: str,
        timeout_s: float,
        caller: Caller,
    ) -> None:
        self.engine, self.bundle, self.graph, self.timeout_s = engine, bundle, graph, timeout_s
        self.cutter = Cutter(graph)
        self.abandoned, self.events = caller.abandoned, caller.events
        self.nodes_executed = 0
        self.keys = itertools.count()
        # A custom operator may keep state that the file does not show.
        self.has_state = any(each.is_state for each in graph.tensors) or any(
            "custom_options" in node.attrs for node in graph.all_nodes
        )
        self._signature = signature
        self._process: EngineProcess | None = None
        self._is_closed = False

    def process(self) -> EngineProcess:
        if self._is_closed or self.abandoned():
            raise Cancelled
        if not (self._process and self._process.is_alive):
            self._process = EngineProcess(self.engine.driver_module, lambda: self.abandoned())
        return self._process

    def files_of(self, part: Part) -> Mapping[str, bytes]:
        if self.graph.format == "onnx":
            from nodestep_server.backends.engines.cut_onnx import cut_onnx

            main = cut_onnx(self.bundle.main, self.graph, part)
        else:
            from nodestep_server.backends.engines.cut_tflite import cut_tflite

            main = cut_tflite(self.bundle.main, self.graph, part, self._signature)
        return {**self.bundle.files, self.bundle.name: main}

    def close(self) -> None:
        self._is_closed = True
        if self._process:
            self._process.close()


class Instance:
    """It loads when it is first used. Its outputs stay in the engine until they are read."""

    def __init__(self, host: Host, part: Part, settings: Settings) -> None:
        self.part, self.settings = part, settings
        self.positions = {tensor: position for position, tensor in enumerate(part.outputs)}
        self.layouts: list[Layout] = []
        self.last_run_ns = 0
        self._host, self._key = host, next(host.keys)
        self._process: EngineProcess | None = None
        self._last_run: Pass | None = None
        """The pass whose outputs and state it holds."""
        self._is_fresh = True

    @property
    def is_loaded(self) -> bool:
        return bool(self._process and self._process.is_alive)

    def load(self) -> None:
        if not self.is_loaded:
            kept = sum(tensor.nbytes for tensor in self.part.outputs if tensor.is_known)
            limits.require("arena_bytes", kept, "the engine would have to keep {} bytes of tensors")
            process = self._host.process()
            process.ask("load", self._key, self._setup(), timeout_s=LOAD_TIMEOUT_S)
            self._process, self._last_run, self._is_fresh = process, None, True

    def run(self, wanted: Pass) -> None:
        """Also runs those earlier passes that it takes to reach the state for this one."""
        self.load()
        missing: list[Pass] = []
        reached: Pass | None = wanted
        while reached and reached is not self._last_run:
            missing.append(reached)
            reached = reached.before
        if not reached and self._host.has_state and not self._is_fresh:
            self._last_run = None
            self._ask("reset", timeout_s=LOAD_TIMEOUT_S)
        for each in reversed(missing):
            if self._host.abandoned():
                raise Cancelled
            self._last_run, self._is_fresh = None, False
            values = [tensor.array(each.inputs[tensor]) for tensor in self.part.inputs]
            self.layouts, self.last_run_ns = self._ask(
                "run", values, timeout_s=self._host.timeout_s
            )
            self._last_run = each
            self._host.nodes_executed += len(self.part.nodes)

    def time(self, number: int, repeat: int) -> list[int]:
        """Runs it again and again on the last run's inputs. Gives each repeat's nanoseconds."""
        if self._host.abandoned():
            raise Cancelled
        if self._host.has_state:
            self._last_run = None
        expected_s = number * repeat * self.last_run_ns / 1e9
        timeout_s = self._host.timeout_s + SLOWDOWN_ALLOWED * expected_s
        ticks: list[int] = self._ask("time", number, repeat, self.last_run_ns, timeout_s=timeout_s)
        self._host.nodes_executed += number * repeat * len(self.part.nodes)
        return ticks

    def kernels(self) -> list[Kernel]:
        self.load()
        return list(self._ask("kernels", self._setup(), timeout_s=LOAD_TIMEOUT_S))

    def read(self, tensor: Tensor, offset: int, length: int) -> bytes:
        """An output of the last run."""
        position = self.positions[tensor]
        dtype, shape = self.layouts[position]
        if not fits(tensor, self.layouts[position]):
            raise ModelError(
                f"{self._host.engine.name} makes {tensor.name!r} {describe(dtype, shape)}, where "
                f"{tensor} is expected. Only tensors of a fixed shape can be read"
            )
        if not length:
            return b""
        return bytes(self._ask("read", position, offset, length, timeout_s=LOAD_TIMEOUT_S))

    def close(self) -> None:
        if self.is_loaded:
            with suppress(EngineError):  # If the process has died, the next use starts another.
                self._ask("unload", timeout_s=LOAD_TIMEOUT_S)
        self._process = None

    def _setup(self) -> Setup:
        inputs = [(tensor.name, tensor.shape) for tensor in self.part.inputs]
        return Setup(self._host.files_of(self.part), inputs, self.settings)

    def _ask(self, method: str, *arguments: object, timeout_s: float) -> Any:
        assert self._process
        return self._process.ask(method, self._key, *arguments, timeout_s=timeout_s)
