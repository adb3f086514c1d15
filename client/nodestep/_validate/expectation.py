"""What a model's outputs are held against: given values, another side, or the float model."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from nodestep._compare.against import Against, shares_user_kernels
from nodestep._compare.live import Live
from nodestep._compare.sides import Side
from nodestep._inputs.carrying import Carry
from nodestep._lab.lab import Lab
from nodestep._model import Array
from nodestep._ranking.float_model import FloatModel
from nodestep._session import Session
from nodestep._validate.running import Loaded, Runner
from nodestep_proto.errors import UsageError


@dataclass(frozen=True)
class Expectation:
    name: str
    outputs: Callable[[Sequence[Loaded]], Iterable[Sequence[Array]]]
    """What each sample of a batch should give."""
    is_float_model: bool = False
    """Its outputs are then real values, and differing from them is no fault."""
    runs_model: bool = True
    """It must then not work while the target does, whose times it could disturb."""


def of_values(name: str, read: Callable[[Sequence[int]], Iterable[Sequence[Array]]]) -> Expectation:
    return Expectation(name, lambda batch: read([each.number for each in batch]), runs_model=False)


def of_side(other: Side, carry: Carry | None = None) -> Expectation:
    """With `carry`, the side follows a stream."""
    if isinstance(other, Live) and not any(node.problem for node in other.nodes):
        start = other.start if carry is None else None
        run = Runner(other.session, carry=carry, start=start, other=other.name)
        return Expectation(other.name, lambda batch: (each.outputs for each in run(batch)))
    if carry is not None and not isinstance(other, Live):
        raise UsageError(
            f"{other.name} has one pass, so it cannot follow a stream: give each frame's outputs "
            "with --expected, or compare against reference, an engine or a target"
        )
    return Expectation(other.name, lambda batch: (other.run(each.inputs) for each in batch))


def of_float_model(real: FloatModel, carry: Carry | None = None) -> Expectation:
    if carry:
        raise UsageError("--carry cannot go with a float model: give its outputs with --expected")
    session, name = real.session, real.session.model.name
    if len(real.outputs) != len(real.quantized.outputs):
        lists = (", ".join(map(str, each.outputs)) for each in (session, real.quantized))
        raise UsageError(
            f"{name} is not the float form of {real.quantized.name}: their outputs are "
            + " and ".join(lists)
        )
    run = Runner(session, carry=None if carry is None else Carry(session.model), other=name)

    def outputs(batch: Sequence[Loaded]) -> Iterator[list[Array]]:
        fed = [each._replace(inputs=real.inputs_for(each.inputs, each.unrounded)) for each in batch]
        for each in run(fed):
            yield real.as_our_outputs(each.outputs)

    return Expectation(name, outputs, is_float_model=True)


def require_own_kernels(session: Session | Lab, against: Against, other: Side) -> None:
    if shares_user_kernels(session, other):
        raise UsageError(
            f"{against} runs your kernels too, so it would agree with any fault in them. "
            "Leave out --against, or use compare, which also asks the referee."
        )
