"""As `tvm.contrib.graph_executor`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from nodestep.compat.tvm import nd
from nodestep.compat.tvm._device import Device
from nodestep.compat.tvm._errors import CallError
from nodestep.compat.tvm._executor import Executor
from nodestep.compat.tvm._timing import BenchmarkResult
from nodestep_proto.model_files.tvm.params import read_params

__all__ = ["GraphModule", "create"]


def create(
    graph_json_str: str | None, libmod: Any, device: Device | Sequence[Device]
) -> GraphModule:
    """`libmod` is a path, a loaded module or anything with `export_library`. Its own parameters
    are loaded, and its own graph is used if `graph_json_str` is None."""
    return GraphModule(Executor(graph_json_str, libmod, device))


class GraphModule:
    """The model is loaded on its target at the first call that needs it there."""

    def __init__(self, module: Executor) -> None:
        if not isinstance(module, Executor):
            raise CallError(f'expected what lib["default"](device) returns, not {module!r}')
        self.module = module

    def __getitem__(self, key: str) -> Callable[..., Any]:
        return self.module[key]

    def set_input(self, key: int | str | None = None, value: Any = None, **params: Any) -> None:
        if key is not None:
            self.module.set_input(key, value)
        self.module.set_inputs(params)

    def set_input_zero_copy(
        self, key: int | str | None = None, value: Any = None, **params: Any
    ) -> None:
        """The arrays are read again whenever the model executes."""
        if key is not None:
            self.module.watch_input(key, value)
        for name, each in params.items():
            self.module.watch_input(name, each)

    def set_output_zero_copy(self, key: int | str, value: nd.NDArray) -> None:
        """The array is filled after every `run`."""
        self.module.fill_output(key, value)

    def run(self, **input_dict: Any) -> None:
        self.module.set_inputs(input_dict)
        self.module.run()

    def get_output(self, index: int | str, out: nd.NDArray | None = None) -> nd.NDArray:
        return self.module.get_output(index, out)

    def get_input(self, index: int | str, out: nd.NDArray | None = None) -> nd.NDArray | None:
        return self.module.get_input(index, out)

    def get_num_inputs(self) -> int:
        return self.module.get_num_inputs()

    def get_num_outputs(self) -> int:
        return self.module.get_num_outputs()

    def get_input_index(self, name: str) -> int:
        return self.module.get_input_index(name)

    def get_input_info(self) -> tuple[dict[str, tuple[int, ...]], dict[str, str]]:
        """The shapes and the types, by name, of the inputs that are not weights."""
        entries = {
            node.name: node.outputs[0]
            for node in self.module.graph.placeholders
            if node.name not in self.module.weights
        }
        shapes = {name: entry.shape for name, entry in entries.items()}
        return shapes, {name: entry.dtype.name for name, entry in entries.items()}

    def load_params(self, params_bytes: bytes | bytearray) -> None:
        self.module.load_params(params_bytes)

    def share_params(self, other: GraphModule, params_bytes: bytes | bytearray) -> None:
        """Copies the values that `other` has now."""
        values = {name: other.get_input(name) for name in read_params(bytes(params_bytes))}
        known = {name: value for name, value in values.items() if value is not None}
        self.module.set_inputs(known, are_weights=True)

    def benchmark(
        self,
        device: Device,
        func_name: str = "run",
        repeat: int = 5,
        number: int = 5,
        min_repeat_ms: float | None = None,
        limit_zero_time_iterations: int = 100,
        end_to_end: bool = False,
        cooldown_interval_ms: float = 0,
        repeats_to_cooldown: int = 1,
        **kwargs: Any,
    ) -> BenchmarkResult:
        self.module.set_inputs(kwargs)
        evaluate = self.module.time_evaluator(
            func_name,
            device,
            number,
            repeat,
            min_repeat_ms or 0,
            limit_zero_time_iterations,
            cooldown_interval_ms,
            repeats_to_cooldown,
        )
        return evaluate(end_to_end)
