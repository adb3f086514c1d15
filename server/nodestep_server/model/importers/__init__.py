"""From a model's files to a Graph. A format is one entry of _FORMATS."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from nodestep_proto.errors import ModelError, UsageError
from nodestep_proto.model_files.onnx import is_onnx
from nodestep_proto.model_files.tvm import LIB_LABEL, PARAMS_LABEL, VM_FORMAT, is_tvm_file
from nodestep_proto.support.extras import require_module
from nodestep_server.model.bundle import Bundle
from nodestep_server.model.graph import Graph
from nodestep_server.model.options import ModelOptions


class _Format(NamedTuple):
    name: str
    recognises: Callable[[Bundle], bool]
    load: Callable[[Bundle, ModelOptions], Graph]
    takes: tuple[str, ...] = ()
    """Which of the options that depend on the format it honours."""


def _is_tflite(bundle: Bundle) -> bool:
    return bundle.main[4:8] == b"TFL3" or bundle.name.lower().endswith(".tflite")


def _load_tflite(bundle: Bundle, options: ModelOptions) -> Graph:
    from nodestep_server.model.importers.tflite import import_tflite

    return import_tflite(bundle.main, options.signature, options.shapes)


def _is_tvm(bundle: Bundle) -> bool:
    return is_tvm_file(bundle.name, bundle.main)


def _load_tvm(bundle: Bundle, options: ModelOptions) -> Graph:
    from nodestep_server.model.importers.tvm import import_tvm

    graph = import_tvm(bundle)
    takes = _TVM_VM_OPTIONS if graph.format == VM_FORMAT else _TVM_GRAPH_OPTIONS
    _refuse_foreign_options(graph.format, takes, bundle, options)
    return graph


def _is_onnx(bundle: Bundle) -> bool:
    return is_onnx(bundle.name, bundle.main)


def _load_onnx(bundle: Bundle, options: ModelOptions) -> Graph:
    require_module("onnx", "to read an ONNX model, the server", ModelError)
    from nodestep_server.model.importers.onnx import import_onnx

    return import_onnx(bundle, options)


_TVM_GRAPH_OPTIONS = ("--params", "--lib", "--workspace-bytes")
_TVM_VM_OPTIONS = ("--signature", "--shape")

_FORMATS = [
    _Format("tflite", _is_tflite, _load_tflite, ("--signature", "--shape")),
    _Format("tvm", _is_tvm, _load_tvm, _TVM_GRAPH_OPTIONS + _TVM_VM_OPTIONS),
    _Format("onnx", _is_onnx, _load_onnx, ("--shape",)),
]

FORMAT_NAMES = [model_format.name for model_format in _FORMATS]


def import_model(bundle: Bundle, options: ModelOptions) -> Graph:
    if not bundle.main:
        raise ModelError(f"{bundle.name} is empty")
    if bundle.main.startswith(b"version https://git-lfs"):
        raise ModelError(f"{bundle.name} is a Git LFS pointer, not a model: run `git lfs pull`")
    for model_format in _FORMATS:
        if model_format.recognises(bundle):
            _refuse_foreign_options(model_format.name, model_format.takes, bundle, options)
            try:
                return model_format.load(bundle, options)
            except ModelError as error:
                raise ModelError(f"{bundle.name}: {error}", error.node) from error
    raise ModelError(
        f"{bundle.name} is not a model in a format that nodestep reads ({', '.join(FORMAT_NAMES)})"
    )


def _refuse_foreign_options(
    name: str, takes: tuple[str, ...], bundle: Bundle, options: ModelOptions
) -> None:
    given = {
        "--shape": options.shapes,
        "--signature": options.signature,
        "--params": bundle.labelled(PARAMS_LABEL),
        "--lib": bundle.labelled(LIB_LABEL),
        "--workspace-bytes": options.workspace_bytes is not None,
    }
    for option, value in given.items():
        if value and option not in takes:
            raise UsageError(f"{option} does not apply to {bundle.name}, a {name} model")
