"""Gives an input its shape: the model's own, the user's, or a batch of one. Else it is unknown."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence

import onnx

from nodestep_proto.errors import UsageError
from nodestep_server.model.graph import Tensor
from nodestep_server.model.importers.onnx.tensors import NodeError, dtype_of, text

Dimension = int | str
"""A size, or the name of a dynamic one. That name may be empty."""


def declared_shape(info: onnx.ValueInfoProto) -> list[Dimension] | None:
    if not info.type.tensor_type.HasField("shape"):
        return None
    return [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else text(dim.dim_param)
        for dim in info.type.tensor_type.shape.dim
    ]


class Inputs:
    def __init__(
        self, infos: Sequence[onnx.ValueInfoProto], shapes: Mapping[str, tuple[int, ...]]
    ) -> None:
        self.notes: list[str] = []
        self._sizes_by_name: dict[str, set[int]] = defaultdict(set)
        declared = {text(info.name): declared_shape(info) for info in infos}
        for name, shape in shapes.items():
            if name not in declared:
                known = ", ".join(map(repr, declared))
                raise UsageError(f"a shape is given for {name!r}, but the inputs are {known}")
            self._accept(name, declared[name], shape)
        self.tensors = [self._fix(info, shapes.get(text(info.name))) for info in infos]

    def size_of(self, dimension: Dimension) -> int | None:
        """A named dimension has the size that the inputs agree on."""
        if isinstance(dimension, int):
            return dimension
        sizes = self._sizes_by_name[dimension]
        return next(iter(sizes)) if len(sizes) == 1 else None

    def _accept(self, name: str, declared: list[Dimension] | None, given: Sequence[int]) -> None:
        if not all(0 < size < 2**31 for size in given):
            raise UsageError(f"the shape {list(given)} of {name!r} has a size out of range")
        if declared is None:
            return
        pairs = list(zip(declared, given, strict=False))
        if len(declared) != len(given) or any(isinstance(a, int) and a != b for a, b in pairs):
            raise UsageError(
                f"input {name!r} is {_spell(declared)}, so it cannot take the shape {list(given)}"
            )
        for dimension, size in pairs:
            self._remember(dimension, size)

    def _remember(self, dimension: Dimension, size: int) -> None:
        # Converters write "?" for any dimension that they do not know.
        if isinstance(dimension, str) and dimension not in ("", "?"):
            self._sizes_by_name[dimension].add(size)

    def _fix(self, info: onnx.ValueInfoProto, given: tuple[int, ...] | None) -> Tensor:
        name = text(info.name)
        tensor = Tensor(name, given, None)
        try:
            if not info.type.HasField("tensor_type"):
                raise NodeError(f"{name!r} is not a tensor; only tensors are supported")
            tensor.known_dtype = dtype_of(info.type.tensor_type.elem_type, name)
            if given is None:
                tensor.known_shape = self._assume(name, declared_shape(info))
        except NodeError as error:
            tensor.problem = f"input {error}"
        return tensor

    def _assume(self, name: str, declared: list[Dimension] | None) -> tuple[int, ...]:
        if declared is None:
            option = shlex.quote(f"{name}=SIZES")
            raise NodeError(f"{name!r} has no shape: give one with --shape {option}")
        sizes = [self.size_of(dimension) for dimension in declared]
        if sizes and sizes[0] is None:
            sizes[0] = 1
            self.notes.append(
                f"input {name!r} is {_spell(declared)}; its batch size is set to 1 "
                "(--shape or shapes= sets another)"
            )
        if None in sizes:
            example = ",".join("N" if size is None else str(size) for size in sizes)
            option = shlex.quote(f"{name}={example}")
            raise NodeError(
                f"{name!r} has the dynamic shape {_spell(declared)}: fix it with "
                f"--shape {option} (shapes= in Python), with a size for each N"
            )
        return tuple(size or 0 for size in sizes)


def _spell(shape: Sequence[Dimension]) -> str:
    return f"[{', '.join(str(dimension) or '?' for dimension in shape)}]"
