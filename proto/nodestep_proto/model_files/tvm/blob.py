"""The modules that export_library packs into a library: the graph and its weights among them."""

from __future__ import annotations

from dataclasses import dataclass, field

from nodestep_proto.errors import ModelError
from nodestep_proto.model_files.tvm.params import Array, read_tensors
from nodestep_proto.model_files.tvm.stream import Reader

REBUILD = "Build it with relay.build and the graph executor"
BYTECODE = (
    "this is bytecode for TVM's virtual machine (VM) of an old release. Compile the model with "
    "today's apache-tvm, and give what tvm.compile(...).export_library wrote"
)
AHEAD_OF_TIME = f"this was built for TVM's AOT executor, which has no graph. {REBUILD}"

_GPUS = ("cuda", "opencl", "vulkan", "metal", "hip", "hsaco", "rocm", "webgpu")


@dataclass(frozen=True, eq=False)
class Factory:
    """What a library holds besides code. One of operators alone has none of it."""

    graph: str | None = None
    params: dict[str, Array] = field(default_factory=dict)
    module_name: str = "default"


def read_blob(blob: memoryview) -> Factory:
    outer = Reader(blob, "the library's embedded model")
    reader = Reader(outer.take(outer.count()), outer.what)
    factory = Factory()
    for _ in range(reader.count()):
        key = reader.text()
        if key in ("GraphExecutorFactory", "GraphRuntimeFactory"):
            graph, count = reader.text(), reader.count()
            factory = Factory(graph, read_tensors(reader, reader.texts(), count), reader.text())
        elif key in ("const_loader", "metadata"):
            _skip_constants(reader)
        elif key == "_import_tree":
            break
        elif key != "_lib":
            raise ModelError(_refusal(key))
    return factory


def _skip_constants(reader: Reader) -> None:
    names = reader.texts()
    read_tensors(reader, names, reader.count())
    functions = reader.texts()
    if any(reader.texts() for _ in range(reader.count())):
        raise ModelError(
            f"{functions[:3]} come from an external code generator, whose runtime is part of TVM"
        )


def _refusal(key: str) -> str:
    if key in _GPUS:
        return f"this is a GPU build ({key}); only CPU builds run"
    if key.endswith("Executable"):
        return BYTECODE
    if key.startswith("Aot"):
        return AHEAD_OF_TIME
    return f"the library holds a {key[:80]!r} module, which only TVM's own runtime can run"
