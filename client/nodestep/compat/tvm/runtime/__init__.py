"""As `tvm.runtime`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nodestep.compat.tvm import nd
from nodestep.compat.tvm._device import cpu
from nodestep.compat.tvm._module import Module
from nodestep.compat.tvm._report import Report
from nodestep.compat.tvm.nd import NDArray
from nodestep.compat.tvm.runtime import module, ndarray, profiler_vm, profiling, vm
from nodestep_proto.model_files.bundles import read_file
from nodestep_proto.model_files.tvm.params import read_params, write_params

__all__ = [
    "Module",
    "NDArray",
    "Report",
    "cpu",
    "load_module",
    "load_param_dict",
    "module",
    "ndarray",
    "profiler_vm",
    "profiling",
    "save_param_dict",
    "tensor",
    "vm",
]

tensor = nd.array


def load_module(path: str | os.PathLike[str]) -> Module:
    """Reads a library or an archive. Its code is not loaded into this process."""
    return Module(*read_file(os.fspath(path), "library"), path=Path(path).absolute())


def save_param_dict(params: Mapping[str, Any]) -> bytearray:
    return bytearray(write_params({name: nd.as_numpy(value) for name, value in params.items()}))


def load_param_dict(param_bytes: bytes | bytearray) -> dict[str, nd.NDArray]:
    return {name: nd.array(value) for name, value in read_params(bytes(param_bytes)).items()}
