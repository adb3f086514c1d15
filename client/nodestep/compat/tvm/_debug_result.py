"""The dump folder and the printed table of TVM's debugger."""

from __future__ import annotations

import json
import os
import statistics
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from nodestep._model import Array
from nodestep._recordings import tvm_dump as dump
from nodestep.compat.tvm import nd
from nodestep.compat.tvm._device import Device
from nodestep.compat.tvm._errors import CallError
from nodestep_proto.model_files.tvm import PARAMS_MAGIC
from nodestep_proto.model_files.tvm.graph_json import GraphJson, GraphNode
from nodestep_proto.model_files.tvm.params import write_params
from nodestep_proto.support.files import FileKind, starting_with, write_file
from nodestep_proto.support.text import printable

_HEADINGS = (
    "Node Name",
    "Ops",
    "Time(us)",
    "Time(%)",
    "Shape",
    "Inputs",
    "Outputs",
    "Measurements(us)",
)
_KINDS = {
    dump.GRAPH_FILE: FileKind("a graph of TVM's", starting_with(rb'\s*\{.*"arg_nodes"')),
    dump.TENSORS_FILE: FileKind("a file of TVM's tensors", lambda data: data[:8] == PARAMS_MAGIC),
    dump.TRACE_FILE: FileKind("a trace", starting_with(rb'\s*\{.*"traceEvents"')),
}


class DebugResult:
    """What the latest `run` of a GraphModuleDebug found."""

    def __init__(
        self, graph: GraphJson, device: Device, root: str | os.PathLike[str] | None
    ) -> None:
        self._graph = graph
        self._times: Sequence[Sequence[float]] = ()
        self._outputs: Sequence[Sequence[Array]] = ()
        self._files: set[Path] = set()
        self._folders: list[Path] = []
        """Those that we made, outermost first."""
        if root is None:
            root = tempfile.mkdtemp(prefix="tvmdbg_")
            self._folders.append(Path(root))
        remote = "" if device.target == "local" else "REMOTE[0]_"
        self._dump_path = Path(root, f"{dump.FOLDER_PREFIX}{remote}CPU_0").absolute()
        document = graph.document | {"nodes": self.get_graph_nodes()}
        self._write(dump.GRAPH_FILE, json.dumps(document, indent=4).encode())

    def get_graph_nodes(self) -> list[dict[str, Any]]:
        return [self._dumped_node(node) for node in self._graph.nodes]

    def get_graph_node_shapes(self) -> list[Any]:
        return list(self._graph.document["attrs"]["shape"])

    def get_graph_node_dtypes(self) -> list[Any]:
        return list(self._graph.document["attrs"]["dltype"])

    def get_graph_node_output_num(self, node: dict[str, Any]) -> int:
        return 1 if node["op"] == "param" else int(node["attrs"]["num_outputs"])

    def get_output_tensors(self) -> dict[str, nd.NDArray]:
        return {key: nd.array(value) for key, value in self._tensors().items()}

    def dump_output_tensor(self) -> None:
        self._write(dump.TENSORS_FILE, write_params(self._tensors()))

    def dump_chrome_trace(self) -> None:
        events, now = [], 0.0
        for node, mean in zip(self._graph.nodes, self._means_us(), strict=True):
            for phase, time in (("B", now), ("E", now + mean)):
                events.append({"ts": time, "tid": 1, "pid": 1, "name": node.name, "ph": phase})
            now += mean
        trace = {"displayTimeUnit": "ns", "traceEvents": events}
        self._write(dump.TRACE_FILE, json.dumps(trace).encode())

    def get_debug_result(self, sort_by_time: bool = True) -> str:
        means = self._means_us()
        total = sum(means)
        nodes = [node for node in self._graph.nodes if node.function is not None]
        if sort_by_time:
            nodes.sort(key=lambda node: -means[node.index])
        rows: list[Sequence[object]] = [_HEADINGS, ["-" * len(each) for each in _HEADINGS]]
        rows += [
            (
                node.name,
                node.function,
                round(means[node.index], 3),
                round(100 * means[node.index] / total, 3) if total else 0.0,
                entry.shape,
                len(node.inputs),
                len(node.outputs),
                [round(seconds * 1e6, 3) for seconds in self._times[node.index]],
            )
            for node in nodes
            for entry in node.outputs
        ]
        if sort_by_time:
            rows.append(("Total_time", "-", round(total, 3), *"-----"))
        cells = [[printable(str(cell)) for cell in row] for row in rows]
        widths = [max(map(len, column)) + 2 for column in zip(*cells, strict=True)]
        return "\n".join("".join(map(str.ljust, row, widths)) for row in cells)

    def display_debug_result(self, sort_by_time: bool = True) -> None:
        print(self.get_debug_result(sort_by_time))

    def record(self, times: Sequence[Sequence[float]], outputs: Sequence[Sequence[Array]]) -> None:
        self._times, self._outputs = times, outputs

    def _require_run(self) -> None:
        if not self._times:
            raise CallError("there are no results yet: call run() first")

    def _means_us(self) -> list[float]:
        self._require_run()
        return [statistics.fmean(times) * 1e6 for times in self._times]

    def _tensors(self) -> dict[str, Array]:
        self._require_run()
        return {
            dump.tensor_key(node.name, node.index, k): value
            for node, outputs in zip(self._graph.nodes, self._outputs, strict=True)
            for k, value in enumerate(outputs)
        }

    def _dumped_node(self, node: GraphNode) -> dict[str, Any]:
        first = node.outputs[0]
        source: dict[str, Any] = self._graph.document["nodes"][node.index]
        return source | {
            "op": node.function or "param",
            "inputs": [self._graph.nodes[entry.node].name for entry in node.inputs],
            "attrs": node.attrs | {"T": f"type: {first.type_name}"},
            "shape": list(first.shape),
        }

    def _write(self, name: str, data: bytes) -> None:
        try:
            for folder in (*reversed(self._dump_path.parents), self._dump_path):
                if not folder.is_dir():
                    folder.mkdir(0o700)
                    self._folders.append(folder)
        except OSError as error:
            raise CallError(f"cannot make {self._dump_path}: {error.strerror}") from error
        write_file(self._dump_path / name, _KINDS[name], data)
        self._files.add(self._dump_path / name)

    def remove(self) -> None:
        while self._files:
            self._files.pop().unlink(missing_ok=True)
        while self._folders:
            with suppress(OSError):  # Someone else has put a file there.
                self._folders.pop().rmdir()
