"""As `tvm.contrib.debugger.debug_executor`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from nodestep.compat.tvm import nd
from nodestep.compat.tvm._debug_result import DebugResult
from nodestep.compat.tvm._device import Device, only_device
from nodestep.compat.tvm._errors import CallError
from nodestep.compat.tvm._executor import Executor
from nodestep.compat.tvm._report import Report, take_report
from nodestep.compat.tvm._timing import BenchmarkResult
from nodestep.compat.tvm.graph_executor import GraphModule
from nodestep_proto.model_files.tvm.graph_json import parse_graph

__all__ = ["GraphModuleDebug", "create"]


def create(
    graph_json_str: str | None,
    libmod: Any,
    device: Device | Sequence[Device],
    dump_root: str | os.PathLike[str] | None = None,
) -> GraphModuleDebug:
    """As `graph_executor.create`. Without `dump_root`, the dump goes to a temporary folder."""
    return GraphModuleDebug(Executor(graph_json_str, libmod, device), device, None, dump_root)


class GraphModuleDebug(GraphModule):
    def __init__(
        self,
        module: Executor,
        device: Device | Sequence[Device],
        graph_json_str: str | None,
        dump_root: str | os.PathLike[str] | None = None,
    ) -> None:
        super().__init__(module)
        if only_device(device).target != module.device.target:
            raise CallError(f"the module was created on another device, {module.device.target}")
        if graph_json_str and parse_graph(graph_json_str).document != module.graph.document:
            raise CallError("this is not the graph that the module was created with")
        self.debug_datum = DebugResult(module.graph, module.device, dump_root)

    def run(
        self,
        number: int = 10,
        repeat: int = 1,
        min_repeat_ms: float = 1,
        limit_zero_time_iterations: int = 100,
        cooldown_interval_ms: float = 0,
        repeats_to_cooldown: int = 1,
        sort_by_time: bool = True,
        **input_dict: Any,
    ) -> None:
        """Times every node, writes the dump folder and prints the table."""
        self.module.set_inputs(input_dict)
        self.module.read_watched()
        session = self.module.driver.ready()
        times = self.run_individual(
            number,
            repeat,
            min_repeat_ms,
            limit_zero_time_iterations,
            cooldown_interval_ms,
            repeats_to_cooldown,
        )
        self.debug_datum.record(times, [outputs for _, outputs in session.trace()])
        self.module.write_filled()
        self.debug_datum.dump_output_tensor()
        self.debug_datum.dump_chrome_trace()
        self.debug_datum.display_debug_result(sort_by_time)

    def run_individual(
        self,
        number: int,
        repeat: int = 1,
        min_repeat_ms: float = 0,
        limit_zero_time_iterations: int = 100,
        cooldown_interval_ms: float = 0,
        repeats_to_cooldown: int = 1,
    ) -> list[list[float]]:
        """Seconds per call, by node id and then by repeat."""
        self.module.read_watched()
        timings = self.module.driver.ready_for_timing().run_individual(
            number,
            repeat,
            min_repeat_ms,
            cooldown_interval_ms=cooldown_interval_ms,
            repeats_to_cooldown=repeats_to_cooldown,
        )
        self.module.driver.note_run()
        return [list(timing.results) for timing in timings]

    def run_individual_node(
        self,
        index: int,
        number: int = 10,
        repeat: int = 1,
        min_repeat_ms: float = 0,
        limit_zero_time_iterations: int = 100,
        cooldown_interval_ms: float = 0,
        repeats_to_cooldown: int = 1,
    ) -> BenchmarkResult:
        """Unlike TVM, this first runs the nodes before it, so it is timed on its real inputs."""
        self.module.read_watched()
        timing = self.module.driver.ready_for_timing().run_individual_node(
            index,
            number,
            repeat,
            min_repeat_ms,
            cooldown_interval_ms=cooldown_interval_ms,
            repeats_to_cooldown=repeats_to_cooldown,
        )
        return BenchmarkResult(timing.results)

    def debug_get_output(self, node: int | str, out: nd.NDArray | None = None) -> nd.NDArray:
        """Output 0 of the node with this id, or of the first one with this name."""
        return self.module.debug_get_output(node, out)

    def profile(self, collectors: Any = None, **input_dict: Any) -> Report:
        module = self.module
        module.set_inputs(input_dict)
        module.read_watched()
        return take_report(module.driver, module.device, module.graph, "Graph", collectors)

    def exit(self) -> None:
        """Frees the target, and deletes the files and folders that this object made."""
        self.module.driver.close()
        self.debug_datum.remove()
