"""The `tuned` set: rewrites a reference binding into one that gives the same integers, faster."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from nodestep_proto.generated import types_pb2 as types
from nodestep_server.lowering.binding import Binding
from nodestep_server.model.graph import Node


@dataclass(frozen=True)
class Machine:
    """What kernel choice needs to know of a target."""

    isas: tuple[str, ...] = ()
    """The folders of runtime_c/kernels/tuned/ whose kernels it can run, best first."""
    kernels: frozenset[str] | None = None
    """The kernels that it has. None for firmware that is yet to be built."""
    threads: int = 1

    @classmethod
    def of(cls, info: types.TargetInfo, threads: int = 1) -> Machine:
        isas = tuple(filter(None, info.facts.get("isa", "").split(",")))
        return cls(isas, frozenset(info.kernels) or None, threads)


Tuner = Callable[[Node, Binding, Machine], Binding | None]

_TUNERS: dict[tuple[str, str | None], list[Tuner]] = defaultdict(list)


def tunes(isa: str, *reference_kernels: str) -> Callable[[Tuner], Tuner]:
    """Registers a tuner. It returns None for a node that it cannot take."""

    def register(tuner: Tuner) -> Tuner:
        for kernel in reference_kernels:
            _TUNERS[isa, kernel].append(tuner)
        return tuner

    return register


def has_tuner(reference_kernel: str | None) -> bool:
    """On any machine."""
    return any(kernel == reference_kernel for _, kernel in list(_TUNERS))


def tune(node: Node, binding: Binding, machine: Machine) -> Binding:
    for isa in machine.isas:
        for tuner in _TUNERS.get((isa, binding.kernel), ()):
            tuned = tuner(node, binding, machine)
            if tuned and (machine.kernels is None or tuned.kernel in machine.kernels):
                return tuned
    return binding
