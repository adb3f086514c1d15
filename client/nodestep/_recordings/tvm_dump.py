"""The folder that TVM's debugger dumps: the names in it, and its tensors under a dump's keys."""

from __future__ import annotations

from collections import Counter
from pathlib import Path

from nodestep._model import Array, Model
from nodestep_proto.errors import UsageError
from nodestep_proto.model_files.bundles import read_file
from nodestep_proto.model_files.tvm.params import read_params

FOLDER_PREFIX = "_tvmdbg_device_"
GRAPH_FILE = "_tvmdbg_graph_dump.json"
TENSORS_FILE = "output_tensors.params"
TRACE_FILE = "_tvmdbg_execution_trace.json"


def tensor_key(name: str, node: int, output: int) -> str:
    return f"{name}____topo-index:{node}____output-num:{output}"


def is_tvm_dump(path: Path) -> bool:
    return path.is_dir() or path.suffix == ".params"


def read_tvm_dump(model: Model, path: Path) -> dict[str, Array]:
    """`path` is the dump's root, its device folder or the file of tensors."""
    file = _tensors_file(path)
    tensors = read_params(read_file(file, "dump")[1], str(file))
    refusal = f"the graph of the TVM dump {path} does not correspond to that of {model.name}"
    repeats = Counter(node.name for node in model.nodes)
    arrays: dict[str, Array] = {}
    by_tensor: dict[int, Array] = {}
    for node in model.nodes:
        for k, tensor in enumerate(node.outputs):
            value = tensors.pop(tensor_key(node.name, node.index, k), None)
            # Up to TVM 0.8, keys have no index, so nodes of one name overwrite each other.
            if value is None and (old_key := f"{node.name}____{k}") in tensors:
                if repeats[node.name] > 1:
                    continue
                value = tensors.pop(old_key)
            if value is None:
                raise UsageError(f"{refusal}: it has no output {k} of {node}")
            arrays[f"{node.index}:{k}"] = by_tensor[tensor.index] = value
    if extra := [key for key in tensors if repeats[key.rpartition("____")[0]] < 2]:
        raise UsageError(f"{refusal}: nothing here matches its {extra[0]!r}")
    for role, listed in (("input", model.inputs), ("output", model.outputs)):
        for k, tensor in enumerate(listed):
            if tensor.index in by_tensor:
                arrays[f"{role}:{k}"] = by_tensor[tensor.index]
    return arrays


def _tensors_file(path: Path) -> Path:
    if not path.is_dir():
        return path
    found = [*path.glob(TENSORS_FILE)] or sorted(path.glob(f"{FOLDER_PREFIX}*/{TENSORS_FILE}"))
    if not found:
        raise UsageError(f"{path} is not a dump of TVM's debugger: it has no {TENSORS_FILE}")
    if len(found) > 1:
        folders = ", ".join(file.parent.name for file in found)
        raise UsageError(f"{path} has dumps of several devices: give one of {folders}")
    return found[0]
