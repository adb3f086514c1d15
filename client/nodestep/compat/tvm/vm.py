"""The calling style of `tvm.runtime.vm`, over any model that nodestep opens."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, overload

import nodestep
from nodestep._rpc.events import notice
from nodestep.compat.tvm import nd
from nodestep.compat.tvm._device import Device, only_device
from nodestep.compat.tvm._driver import Driver
from nodestep.compat.tvm._errors import CallError
from nodestep.compat.tvm._executor import Executor
from nodestep.compat.tvm._library import as_library
from nodestep.compat.tvm._report import Report, take_report
from nodestep.compat.tvm._timing import BenchmarkResult
from nodestep_proto.model_files.tvm.graph_json import GraphJson

__all__ = ["VirtualMachine", "VirtualMachineProfiler"]


class VirtualMachine:
    """A model with one function, "main", whose parameters are the model's inputs."""

    def __init__(
        self, exe: Any, device: Device | Sequence[Device], memory_cfg: object = None
    ) -> None:
        """`exe` is a model's path or bytes, a loaded module, or anything with `export_library`."""
        self._device = device = only_device(device)
        self._graph: GraphJson | None = None
        self._shapes: dict[str, tuple[int, ...]] | None = None
        """For a library of today's TVM, which is loaded again when an input's shape changes."""
        if memory_cfg is not None:
            notice("memory_cfg has no effect")
        if isinstance(exe, str | os.PathLike) and "lib" in device.options:
            self._driver = Driver(partial(nodestep.open, exe, device.target, **device.options))
        elif (library := as_library(exe, device)).is_for_vm:
            self._shapes = dict(device.options.get("shapes") or {})
            options = {**device.options, "shapes": self._shapes}
            source = library.path or library.data
            self._driver = Driver(partial(nodestep.open, source, device.target, **options))
        elif library.export:
            executor = Executor(None, library, device)
            self._driver, self._graph = executor.driver, executor.graph
        else:
            # By path, since a model may name other files beside it.
            model = library.path or library.data
            self._driver = Driver(partial(nodestep.open, model, device.target, **device.options))
        self._names = self._driver.session.model.input_names.keys

    def __getitem__(self, func_name: str) -> Callable[..., nd.NDArray | list[nd.NDArray]]:
        _require_main(func_name)
        return partial(self.invoke, func_name)

    def set_input(self, func_name: str, *args: Any, **kwargs: Any) -> None:
        """Sets every input: by keyword, and the rest in order."""
        _require_main(func_name)
        if unknown := [name for name in kwargs if name not in self._names]:
            notice(f"ignoring {unknown}: the model's inputs are {self._names}")
        rest = [name for name in self._names if name not in kwargs]
        if len(args) != len(rest):
            raise CallError(f"expected values for the inputs {rest}, found {len(args)}")
        given = dict(zip(rest, args, strict=True)) | kwargs
        self._follow_shapes({name: given[name] for name in self._names})
        for name in self._names:
            self.set_one_input(func_name, name, given[name])

    def set_one_input(self, func_name: str, *args: Any, **kwargs: Any) -> None:
        """Takes a name or an index and a value, or one keyword."""
        _require_main(func_name)
        if (len(args), len(kwargs)) not in ((2, 0), (0, 1)):
            raise CallError("set_one_input takes a name or an index and a value, or one keyword")
        key, value = args or next(iter(kwargs.items()))
        inputs = self._driver.session.model.input_names
        index = inputs.index(key if isinstance(key, str) else int(key))
        name = self._names[index]
        self._follow_shapes({name: value})
        info = self._driver.session.inputs[index]
        array = nd.fitted(f"the input {name!r}", value, info.dtype, info.shape)
        self._driver.set_input(name, array)

    def get_input_index(self, input_name: str, func_name: str = "main") -> int:
        _require_main(func_name)
        return self._names.index(input_name) if input_name in self._names else -1

    def invoke(self, func_name: str, *args: Any, **kwargs: Any) -> nd.NDArray | list[nd.NDArray]:
        self.invoke_stateful(func_name, *args, **kwargs)
        return self.get_outputs(func_name)

    def run(self, *args: Any, **kwargs: Any) -> nd.NDArray | list[nd.NDArray]:
        return self.invoke("main", *args, **kwargs)

    def invoke_stateful(self, func_name: str, *args: Any, **kwargs: Any) -> None:
        """Leaves the outputs on the target, for `get_outputs`."""
        self._set_any(func_name, args, kwargs)
        self._driver.run()

    def invoke_with_outputs(
        self, func_name: str, input_args: Mapping[str, Any], output_args: Sequence[nd.NDArray]
    ) -> None:
        count = len(self._driver.session.outputs)
        if len(output_args) != count:
            raise CallError(f"the model has {count} outputs, but {len(output_args)} were given")
        self.invoke_stateful(func_name, **input_args)
        for out, value in zip(output_args, self.get_outputs(), strict=True):
            out.copyfrom(value)

    @overload
    def get_outputs(self) -> list[nd.NDArray]: ...
    @overload
    def get_outputs(self, func_name: str) -> nd.NDArray | list[nd.NDArray]: ...
    def get_outputs(self, func_name: str | None = None) -> nd.NDArray | list[nd.NDArray]:
        """Of the latest invocation, benchmark or profile. It runs nothing.

        Given the function's name, as in today's TVM, it puts no list around a single output.
        """
        if func_name is not None:
            _require_main(func_name)
        indices = range(len(self._driver.session.outputs))
        outputs = [nd.NDArray(self._driver.output(index), self._device) for index in indices]
        return outputs[0] if func_name and len(outputs) == 1 else outputs

    def time_evaluator(
        self, func_name: str, dev: Device, number: int = 10, repeat: int = 1, **options: Any
    ) -> Callable[..., BenchmarkResult]:
        """For "main", which takes the inputs, or "invoke_stateful", which takes "main"."""
        benchmark = partial(self.benchmark, dev, number=number, repeat=repeat, **options)
        if func_name == "invoke_stateful":
            return lambda name: benchmark(func_name=name)
        _require_main(func_name)
        return benchmark

    def benchmark(
        self,
        device: Device,
        *args: Any,
        func_name: str = "main",
        repeat: int = 5,
        number: int = 5,
        min_repeat_ms: float | None = None,
        limit_zero_time_iterations: int = 100,
        end_to_end: bool = False,
        cooldown_interval_ms: float = 0,
        repeats_to_cooldown: int = 1,
        **kwargs: Any,
    ) -> BenchmarkResult:
        if only_device(device).target != self._device.target:
            raise CallError(f"the model is on {self._device.target}, not on {device.target}")
        self._set_any(func_name, args, kwargs)
        return self._driver.benchmark(
            number, repeat, min_repeat_ms, cooldown_interval_ms, repeats_to_cooldown, end_to_end
        )

    def profile(
        self, *args: Any, func_name: str = "main", collectors: Any = None, **kwargs: Any
    ) -> Report:
        self._set_any(func_name, args, kwargs)
        return take_report(self._driver, self._device, self._graph, "VM", collectors)

    def _follow_shapes(self, values: Mapping[str, Any]) -> None:
        if self._shapes is None:
            return
        loaded = dict(zip(self._names, (t.shape for t in self._driver.session.inputs), strict=True))
        wanted = loaded | {name: nd.as_numpy(value).shape for name, value in values.items()}
        if wanted != loaded:
            self._driver.close()
            self._shapes.update(wanted)
            try:
                self._driver.session  # noqa: B018 - it opens on first use
            except nodestep.Error:
                self._shapes.update(loaded)
                raise

    def _set_any(self, func_name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        _require_main(func_name)
        if args or kwargs:
            self.set_input(func_name, *args, **kwargs)


VirtualMachineProfiler = VirtualMachine


def _require_main(func_name: str) -> None:
    if not isinstance(func_name, str) or func_name != "main":
        raise CallError(f"the model has one function, 'main', and no {func_name!r}")
