"""Makes a graph of the kernel calls in a trial pass."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from nodestep_proto.errors import ModelError, UsageError
from nodestep_proto.model_files.tvm import VM_FORMAT
from nodestep_server import limits
from nodestep_server.backends.engines.drivers.base import Layout
from nodestep_server.backends.engines.drivers.tvm_listing import Listing, Parameter
from nodestep_server.backends.engines.process import EngineError, EngineHangError
from nodestep_server.backends.engines.tvm_vm.machine import LoadedLibrary
from nodestep_server.model.graph import Graph, Node, Tensor

_Shape = tuple[int, ...]


def discover_graph(library: LoadedLibrary, shapes: Mapping[str, _Shape]) -> Graph:
    """A tensor's position in the graph is the driver's number for it."""
    notes: list[str] = []
    try:
        inputs = _fix_inputs(library.ask("parameters"), shapes, notes)
        limits.require("arena_bytes", sum(each.nbytes for each in inputs), "inputs take {} bytes")
        listing = _trial(library, inputs)
    except EngineError as error:
        raise ModelError("\n".join([f"tvm cannot run {library.name}: {error}", *notes])) from error
    if not listing.calls:
        raise ModelError(f"{library.name} calls no kernels")

    tensors = dict(enumerate(inputs))
    for count, (number, value) in enumerate(listing.constants.items()):
        tensors[number] = _tensor(f"constant{count}", (value.dtype, value.shape))
        tensors[number].data = value
    nodes, seen = [], Counter[str]()
    for call in listing.calls:
        seen[call.function] += 1
        name = call.function + (f".{seen[call.function]}" if seen[call.function] > 1 else "")
        for index, number in enumerate(call.outputs):
            label = f"{name}:{index}" if len(call.outputs) > 1 else name
            tensors[number] = _tensor(label, call.output_layouts[index])
        node = Node(
            name,
            call.function,
            [tensors[each] for each in call.inputs],
            [tensors[each] for each in call.outputs],
        )
        for index, shape in enumerate(call.input_shapes):
            if shape != tensors[call.inputs[index]].shape:
                node.attrs[f"input_{index}_viewed_as"] = list(shape)
        nodes.append(node)
    ordered = [tensors[number] for number in range(len(tensors))]
    kept = sum(each.nbytes for each in ordered if not each.is_constant)
    limits.require("arena_bytes", kept, "the engine would have to keep {} bytes of tensors")
    outputs = [tensors[each] for each in listing.outputs]
    return Graph(VM_FORMAT, ordered, nodes, inputs, outputs, notes)


def _trial(library: LoadedLibrary, inputs: Sequence[Tensor]) -> Listing:
    def filled_with(value: int) -> Listing:
        values = [np.full(each.shape, value, each.dtype) for each in inputs]
        listing: Listing = library.ask_for_pass("list_calls", values)
        return listing

    try:
        return filled_with(0)
    except EngineHangError:
        raise
    except EngineError:  # It may divide by zero, for one.
        return filled_with(1)


def _tensor(name: str, layout: Layout) -> Tensor:
    dtype, shape = layout
    if dtype.kind not in "biuf":
        raise ModelError(f"the tensor {name!r} is {dtype}, which nodestep cannot hold")
    return Tensor(name, shape, dtype)


def _fix_inputs(
    parameters: Sequence[Parameter], shapes: Mapping[str, _Shape], notes: list[str]
) -> list[Tensor]:
    names = [each.name for each in parameters]
    if unknown := [name for name in shapes if name not in names]:
        raise UsageError(f"a shape is given for {unknown[0]!r}, but the inputs are {names}")
    shared: dict[str, int] = {}
    for each in parameters:
        if each.name in shapes and each.sizes is not None:
            _bind(each.name, each.sizes, shapes[each.name], shared)
    inputs = []
    for name, dtype, sizes in parameters:
        if name in shapes:
            shape = shapes[name]
        elif sizes is None:
            raise UsageError(f"the input {name!r} has no stated rank: give --shape {name}=SIZES")
        else:
            shape = tuple(n if isinstance(n, int) else shared.get(n or "", 1) for n in sizes)
            if any(not isinstance(size, int) and size not in shared for size in sizes):
                notes.append(
                    f"the input {name!r} is {_spell(sizes)}, and was given the shape {list(shape)} "
                    "(--shape or shapes= sets another)"
                )
        if dtype not in np.sctypeDict:
            raise ModelError(f"the input {name!r} is {dtype}, which nodestep cannot hold")
        inputs.append(_tensor(name, (np.dtype(dtype), shape)))
    return inputs


def _bind(
    name: str, sizes: Sequence[int | str | None], shape: _Shape, shared: dict[str, int]
) -> None:
    if len(sizes) != len(shape) or any(
        isinstance(size, int) and size != given for size, given in zip(sizes, shape, strict=True)
    ):
        raise UsageError(f"the input {name!r} is {_spell(sizes)}, so it cannot be {list(shape)}")
    for size, given in zip(sizes, shape, strict=True):
        if isinstance(size, str) and shared.setdefault(size, given) != given:
            raise UsageError(
                f"the input {name!r} cannot be {list(shape)}: its size {given} must equal "
                f"another, which is given as {shared[size]}"
            )


def _spell(sizes: Sequence[int | str | None]) -> str:
    return f"[{', '.join(str(size) if isinstance(size, int) else 'N' for size in sizes)}]"
