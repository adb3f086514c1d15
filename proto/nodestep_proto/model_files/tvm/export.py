"""Whatever TVM exported, as one thing: a library, a tvmc package or a Model Library Format tar."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import Any

from nodestep_proto.errors import ModelError
from nodestep_proto.model_files import tvm
from nodestep_proto.model_files.tvm.archive import read_archive
from nodestep_proto.model_files.tvm.blob import AHEAD_OF_TIME, BYTECODE, Factory, read_blob
from nodestep_proto.model_files.tvm.elf import Binary, read_binary
from nodestep_proto.model_files.tvm.params import Array, read_params

_FORMAT_VERSIONS = range(5, 8)


@dataclass(frozen=True, eq=False)
class Export:
    graph: str | bytes | None = None
    params: Mapping[str, Array] = field(default_factory=dict)
    module_name: str = "default"
    binaries: tuple[Binary, ...] = ()
    """One shared library, or object files."""
    sources: tuple[bytes, ...] = ()
    headers: Mapping[str, bytes] = field(default_factory=dict)
    workspaces: Mapping[str, int] = field(default_factory=dict)
    """Bytes by function, where the export states them."""
    is_for_vm: bool = False
    """Whether it is for the virtual machine of today's TVM. Nothing else is read then."""


def read_export(data: bytes, archive_limit: int) -> Export:
    if data.startswith(tvm.ELF_MAGIC):
        return _from_binaries([read_binary(data, "the library")])
    if tvm.is_archive(data):
        files = read_archive(data, archive_limit)
        if "metadata.json" in files:
            return _from_model_library(files)
        if "mod.json" in files:
            return _from_tvmc_package(files, archive_limit)
        if "lib.so" in files or any(name.endswith(".ro") for name in files):
            raise ModelError(BYTECODE)
        return _from_code(files)
    if data.startswith(tvm.BYTECODE_MAGIC):
        raise ModelError(BYTECODE)
    if data.startswith(tvm.PARAMS_MAGIC):
        raise ModelError("these are TVM parameters: give them as --params, beside a graph.json")
    if data.startswith((tvm.MACH_O_MAGIC, b"MZ")):
        raise ModelError("this library is for macOS or Windows: export one for Linux")
    raise ModelError("this is neither an ELF library nor a tar archive, or it is truncated")


def _from_binaries(binaries: list[Binary]) -> Export:
    factory = Factory()
    for binary in binaries:
        if any(name.startswith("__tvm_ffi") for name in binary.symbols):
            return Export(is_for_vm=True)
        if binary.blob is not None:
            factory = read_blob(binary.blob)
    code = tuple(each for each in binaries if each.functions or each.blob is None)
    return Export(factory.graph, factory.params, factory.module_name, code)


def _from_code(files: Mapping[str, bytes]) -> Export:
    def ending(*suffixes: str) -> dict[str, bytes]:
        return {name: files[name] for name in sorted(files) if name.endswith(suffixes)}

    objects = [read_binary(data, name) for name, data in ending(".o").items()]
    # Operators are called by name, so the registry of TVM's C runtime is not needed.
    sources = tuple(
        data
        for data in ending(".c", ".cc", ".cpp").values()
        if b"TVMSystemLibEntryPoint" not in data or b"DLTensor" in data
    )
    if not objects and not sources:
        raise ModelError(
            "the archive has no operators: expected a tvmc package or the Model Library Format"
        )
    headers = {PurePosixPath(name).name: data for name, data in ending(".h").items()}
    return replace(_from_binaries(objects), sources=sources, headers=headers)


def _from_tvmc_package(files: Mapping[str, bytes], archive_limit: int) -> Export:
    if "mod.so" in files:
        code = _from_binaries([read_binary(files["mod.so"], "mod.so")])
    else:
        code = _from_code(read_archive(_member(files, "mod.so", "mod.tar"), archive_limit))
    params = read_params(_member(files, "mod.params"), "mod.params")
    return replace(code, graph=files["mod.json"], params=params)


def _from_model_library(files: Mapping[str, bytes]) -> Export:
    try:
        name, module = _only_module(json.loads(files["metadata.json"]))
        if "graph" not in module["executors"]:
            raise ModelError(AHEAD_OF_TIME)
        functions = module.get("memory", {}).get("functions", {}).get("operator_functions", [])
        workspaces = {
            each["function_name"]: max(
                [0, *(int(pool["workspace_size_bytes"]) for pool in each["workspace"])]
            )
            for each in functions
        }
    except (ArithmeticError, AttributeError, KeyError, RecursionError, TypeError, ValueError) as e:
        raise ModelError(f"the archive's metadata.json is damaged: {e!r}") from None
    graphs = "executor-config/graph"
    graph = _member(files, f"{graphs}/{name}.graph", f"{graphs}/graph.json")
    params_file = f"parameters/{name}.params"
    return replace(
        _from_code({path: data for path, data in files.items() if path.startswith("codegen/")}),
        graph=graph,
        params=read_params(_member(files, params_file), params_file),
        module_name=name,
        workspaces=workspaces,
    )


def _only_module(metadata: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    if metadata["version"] not in _FORMAT_VERSIONS:
        raise ModelError(
            f"this is version {metadata['version']!r} of the Model Library Format; versions "
            f"{_FORMAT_VERSIONS[0]} to {_FORMAT_VERSIONS[-1]} are read"
        )
    modules = metadata["modules"] if "modules" in metadata else {metadata["model_name"]: metadata}
    if len(modules) != 1:
        raise ModelError(f"the archive holds the models {list(modules)}: export one of them alone")
    ((name, module),) = modules.items()
    return name, module


def _member(files: Mapping[str, bytes], *names: str) -> bytes:
    for name in names:
        if name in files:
            return files[name]
    raise ModelError(f"the archive lacks {' or '.join(names)}")
