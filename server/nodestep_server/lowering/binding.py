"""What kernel choice decides for one node, and the registry of the functions that decide it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from nodestep_server.model.graph import Array, Node, Tensor


class Unsupported(Exception):  # noqa: N818 - reads as a verdict at the call site
    """No kernel can run this node. The text says why, without naming the node."""


@dataclass(frozen=True, eq=False)
class Prepared:
    """A constant that the host works out for a kernel: multipliers, a table, packed weights."""

    data: Array
    origin: Tensor | None = None
    """The weight that it stands in for, so that damage to it is reported under that name."""
    alignment: int = 4


def origin_of(operand: Tensor | Prepared | None) -> Tensor | None:
    return operand.origin if isinstance(operand, Prepared) else operand


@dataclass(frozen=True)
class Params:
    """A value of one of the structs in runtime_c/kernels/params/."""

    struct: str
    fields: Mapping[str, Any]
    """Nested structs are mappings and arrays are lists. Fields left out are zero."""


@dataclass(frozen=True)
class Binding:
    kernel: str | None
    """The name given to NS_KERNEL, as "set/name". None makes a node that does nothing."""
    inputs: Sequence[Tensor | Prepared | None] = ()
    """The kernel's inputs. Its outputs are always the node's."""
    params: Params | bytes = b""
    scratch_bytes: int = 0
    alignment: int = 4
    """What the kernel assumes of its tensors and its scratch, beyond their element size."""
    alias_of: Tensor | None = None
    """Makes the node's one output another name for this tensor's bytes."""
    updates: Sequence[Tensor] = field(default_factory=tuple)
    """The state tensors that the kernel writes."""
    reads_quantization: bool = False
    """Keeps per-channel scales in the image, for a kernel that calls ns_quantization_of."""
    problem: str = ""
    """Why no kernel can run the node. A placeholder then stands in, in a partial session."""


Lowering = Callable[[Node], Binding]

LOWERINGS: dict[tuple[str, str], Lowering] = {}

ANY_TYPE = "any"


@dataclass(frozen=True)
class Support:
    """An operator's row in docs/reference/operators.md."""

    types: tuple[str, ...]
    note: str


SUPPORT: dict[tuple[str, str], Support] = {}


def lowers(
    model_format: str, *ops: str, types: str = ANY_TYPE, note: str = ""
) -> Callable[[Lowering], Lowering]:
    """Registers the function that binds these operators to a reference kernel.

    `types` lists the types of the data operand, as in "float32 int8", and `note` states a limit.
    Both are for the documentation and the tests: the function itself refuses what it cannot bind.
    """

    def register(lowering: Lowering) -> Lowering:
        for op in ops:
            LOWERINGS[model_format, op] = lowering
            SUPPORT[model_format, op] = Support(tuple(types.split()), note)
        return lowering

    return register
