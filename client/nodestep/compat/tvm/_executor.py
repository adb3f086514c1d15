"""The executor behind GraphModule and GraphModuleDebug, which `m[name]` and `m.module` reach."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import nodestep
from nodestep._model import Array
from nodestep._rpc.events import notice
from nodestep._session import Session
from nodestep.compat.tvm import nd
from nodestep.compat.tvm._device import Device, only_device
from nodestep.compat.tvm._driver import Driver
from nodestep.compat.tvm._errors import CallError, NotFoundError
from nodestep.compat.tvm._library import Library, as_library
from nodestep.compat.tvm._timing import BenchmarkResult
from nodestep_proto.model_files.tvm.graph_json import GraphNode, is_weight_name, parse_graph
from nodestep_proto.model_files.tvm.params import read_params, write_params

_FUNCTIONS = (
    "debug_get_output",
    "execute_node",
    "get_input",
    "get_input_index",
    "get_node_output",
    "get_num_inputs",
    "get_num_outputs",
    "get_output",
    "load_params",
    "run",
    "set_input",
)


class Executor:
    def __init__(self, graph_json: Any, libmod: Any, device: Device | Sequence[Device]) -> None:
        self.device = only_device(device)
        if self.device.options.keys() & {"lib", "params"}:
            raise CallError("give the library to create, and the parameters to load_params")
        library = as_library(libmod, self.device)
        if graph_json is None:
            graph_json = library.get_graph_json()
        if not isinstance(graph_json, str | bytes):
            raise CallError(f"the graph is JSON text, not {type(graph_json).__name__}")
        self.graph = parse_graph(graph_json)
        self._placeholders = {node.name: node for node in self.graph.placeholders}
        self.weights = {
            name: value
            for name, value in library.compiled().params.items()
            if name in self._placeholders
        }
        text = graph_json.encode() if isinstance(graph_json, str) else graph_json
        self.driver = Driver(partial(_open, text, library, self.weights, self.device))
        self._watched: dict[str, Any] = {}
        self._filled: dict[int, nd.NDArray] = {}

    def __getitem__(self, name: str) -> Callable[..., Any]:
        if name not in _FUNCTIONS:
            raise NotFoundError(f"the executor has no function {name!r}, only {_FUNCTIONS}")
        function: Callable[..., Any] = getattr(self, name)
        return function

    get_function = __getitem__

    def set_input(self, key: int | str, value: Any, *, is_weight: bool = False) -> None:
        node = self.placeholder(key)
        name, (entry,) = node.name, node.outputs
        self._watched.pop(name, None)
        array = nd.fitted(f"the input {name!r}", value, entry.dtype, entry.shape)
        if not (is_weight or name in self.weights or is_weight_name(name)):
            self.driver.set_input(name, array)
        elif name not in self.weights or not _same(self.weights[name], array):
            # Weights are part of the image, so the model has to be loaded again.
            self.weights[name] = array
            self.driver.inputs.pop(name, None)
            self.driver.close()

    def set_inputs(self, values: Mapping[str, Any], *, are_weights: bool = False) -> None:
        """Scripts pass the weights as they were before compiling, so other names are no error."""
        if unknown := [name for name in values if name not in self._placeholders]:
            more = f" and {len(unknown) - 4} more" if len(unknown) > 4 else ""
            notice(f"ignoring {unknown[:4]}{more}: the graph has no such inputs")
        for name, value in values.items():
            if name in self._placeholders:
                self.set_input(name, value, is_weight=are_weights)

    def watch_input(self, key: int | str, value: Any) -> None:
        self.set_input(key, value)
        self._watched[self.placeholder(key).name] = value

    def fill_output(self, key: int | str, value: nd.NDArray) -> None:
        self._filled[self._output_index(key)] = value

    def load_params(self, params_bytes: bytes | bytearray) -> None:
        self.set_inputs(read_params(bytes(params_bytes)), are_weights=True)

    def get_input(self, index: int | str, out: nd.NDArray | None = None) -> nd.NDArray | None:
        if isinstance(index, str) and index not in self._placeholders:
            return None
        name = self.placeholder(index).name
        value = self.weights.get(name, self.driver.inputs.get(name))
        if value is None:
            raise CallError(f"the input {name!r} is not set")
        return self._handed_out(value.copy(), out)

    def get_input_index(self, name: str) -> int:
        names = [node.name for node in self.graph.placeholders]
        return names.index(name) if name in names else -1

    def get_num_inputs(self) -> int:
        return len(self.graph.placeholders)

    def get_num_outputs(self) -> int:
        return len(self.graph.heads)

    def run(self) -> None:
        self.read_watched()
        self.driver.run()
        self.write_filled()

    def read_watched(self) -> None:
        """Call it before executing. An input that is unchanged does not start a new pass."""
        for name, value in list(self._watched.items()):
            held = self.weights.get(name, self.driver.inputs.get(name))
            if held is None or not _same(held, nd.as_numpy(value)):
                self.watch_input(name, value)

    def write_filled(self) -> None:
        for index, out in self._filled.items():
            self.get_output(index, out)

    def get_output(self, index: int | str, out: nd.NDArray | None = None) -> nd.NDArray:
        return self._handed_out(self.driver.output(self._output_index(index)), out)

    def execute_node(self, index: int) -> None:
        self.read_watched()
        self.driver.ready().execute_node(index)

    def get_node_output(self, node: int, output: int) -> nd.NDArray:
        return nd.NDArray(self.driver.ready().get_node_output(node, output))

    def debug_get_output(self, node: int | str, out: nd.NDArray | None = None) -> nd.NDArray:
        if isinstance(node, str):
            found = next((each for each in self.graph.nodes if each.name == node), None)
            if found is None:
                raise NotFoundError(f"the graph has no node named {node!r}")
            node = found.index
        elif not isinstance(node, numbers.Integral):
            raise CallError(f"a node is given by its id or its name, not {node!r}")
        self.read_watched()
        return self._handed_out(self.driver.ready().debug_get_output(node, 0), out)

    def time_evaluator(
        self,
        func_name: str,
        dev: Device,
        number: int = 10,
        repeat: int = 1,
        min_repeat_ms: float = 0,
        limit_zero_time_iterations: int = 100,
        cooldown_interval_ms: float = 0,
        repeats_to_cooldown: int = 1,
    ) -> Callable[..., BenchmarkResult]:
        if func_name != "run":
            raise CallError(f"only 'run' can be timed, not {func_name!r}")
        if only_device(dev).target != self.device.target:
            raise CallError(f"the model is on {self.device.target}, not on {dev.target}")
        timing = number, repeat, min_repeat_ms, cooldown_interval_ms, repeats_to_cooldown

        def evaluate(end_to_end: bool = False) -> BenchmarkResult:
            self.read_watched()
            return self.driver.benchmark(*timing, end_to_end)

        return evaluate

    def placeholder(self, key: int | str) -> GraphNode:
        nodes = self.graph.placeholders
        if isinstance(key, str) and key in self._placeholders:
            return self._placeholders[key]
        if isinstance(key, numbers.Integral) and 0 <= int(key) < len(nodes):
            return nodes[int(key)]
        inputs = [name for name in self._placeholders if not is_weight_name(name)]
        raise CallError(f"the graph has no input {key!r}: besides its weights it has {inputs}")

    def _output_index(self, key: int | str) -> int:
        names = [self.graph.nodes[head.node].name for head in self.graph.heads]
        if isinstance(key, str) and key in names:
            return names.index(key)
        if isinstance(key, numbers.Integral) and 0 <= int(key) < len(names):
            return int(key)
        raise CallError(f"the graph has no output {key!r}: it has {names}")

    def _handed_out(self, value: Array, out: nd.NDArray | None) -> nd.NDArray:
        return nd.NDArray(value, self.device) if out is None else out.copyfrom(value)


def _same(first: Array, second: Array) -> bool:
    return first.shape == second.shape and first.tobytes() == second.tobytes()


def _open(graph: bytes, library: Library, weights: Mapping[str, Array], device: Device) -> Session:
    own = library.embedded_params
    changed = {name: value for name, value in weights.items() if value is not own.get(name)}
    params = write_params(changed) if changed else None
    return nodestep.open(graph, device.target, lib=library.data, params=params, **device.options)
