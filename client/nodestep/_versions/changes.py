"""What differs between two versions of a model: in their files, and in their results."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal

import numpy as np

from nodestep._compare.results import Deviation
from nodestep._compare.tally import DeviationSums
from nodestep._inputs.samples import Sample
from nodestep._model import Array, Model, Node, TensorInfo
from nodestep._ranking.float_model import Weights, read_weights, real_values
from nodestep._ranking.pairing import Pair, converts
from nodestep._reports import cells
from nodestep._rpc.events import report_progress
from nodestep._session import Session, borrows_sessions
from nodestep._versions.pairing import VersionPairing
from nodestep_proto.support.rounding import Rules, differing, distance


@dataclass(frozen=True)
class Change:
    kind: Literal["added", "removed", "changed"]
    node: Node | None
    other: Node | None
    """The node of the model that is compared against."""
    details: tuple[str, ...] = ()


@dataclass(frozen=True)
class LayerResult:
    node: Node
    other: Node
    differs: bool
    deviation: Deviation | None
    """In real values."""


@dataclass(frozen=True)
class Differences:
    model: Model
    against: Model
    samples: int
    changes: tuple[Change, ...]
    interface: tuple[str, ...]
    """The changes to the graph's inputs and outputs, and to the weights of its nested nodes."""
    layers: tuple[LayerResult, ...]
    uncompared: tuple[Node, ...]
    """Paired nodes whose results have different shapes or orders."""
    differing_outputs: tuple[int, ...]

    @property
    def first_differing(self) -> Node | None:
        return next((each.node for each in self.layers if each.differs), None)

    @property
    def found(self) -> bool:
        return bool(
            self.changes or self.interface or self.first_differing or self.differing_outputs
        )


@borrows_sessions
def compare_versions(ours: Session, theirs: Session, samples: Sequence[Sample]) -> Differences:
    weights = read_weights(ours), read_weights(theirs)
    pairing = VersionPairing(ours.model, theirs.model, weights)
    changes = [Change("removed", None, each) for each in pairing.removed]
    for node in ours.nodes:
        if node in pairing.added:
            changes.append(Change("added", node, None))
        elif (other := pairing.nodes.get(node.index)) and (
            details := tuple(_details(pairing, weights, node, other))
        ):
            changes.append(Change("changed", node, other, details))

    sums = {pair: DeviationSums() for pair in pairing.pairs}
    parted: set[Pair] = set()
    outputs: set[int] = set()
    for done, sample in enumerate(samples, 1):
        found, expected = _run_both(ours, theirs, pairing, sample.inputs)
        for pair, total in sums.items():
            a, b = found[pair.stored.index], pair.to_ours(expected[pair.real.index])
            total.add(a, b)
            if _differ(pair.stored, a, b):
                parted.add(pair)
        for position, (one, other_one) in enumerate(
            zip(ours.outputs, theirs.outputs, strict=False)
        ):
            if one.index in found and other_one.index in expected:
                a, b = found[one.index], expected[other_one.index]
                if a.size != b.size or _differ(one, a, pairing.align(one, other_one).to_ours(b)):
                    outputs.add(position)
        report_progress("comparing the models", done, len(samples))
    layers = [
        LayerResult(pair.node, pairing.nodes[pair.node.index], pair in parted, total.result())
        for pair, total in sums.items()
    ]
    return Differences(
        ours.model,
        theirs.model,
        len(samples),
        tuple(changes),
        (*_interface(pairing), *_nested_weight_changes(pairing, weights)),
        tuple(layers),
        tuple(node for node in pairing.unpaired if node.index in pairing.nodes),
        tuple(sorted(outputs)),
    )


def _details(
    pairing: VersionPairing, weights: tuple[Weights, Weights], node: Node, other: Node
) -> Iterator[str]:
    """Each reads from the other model's value to ours."""
    if converts(node):  # Its scale is reported with the layer whose result it converts.
        return
    same_format = pairing.ours.model.format == pairing.theirs.model.format
    if pairing.is_rewired(node):
        yield "it reads other nodes"
    if same_format:
        if node.op != other.op:
            yield f"operator: {other.op} to {node.op}"
        for name in sorted({*node.attributes, *other.attributes}):
            if (new := node.attributes.get(name)) != (old := other.attributes.get(name)):
                yield f"{name}: {cells.attribute(old)} to {cells.attribute(new)}"
    constants = [
        {
            position: (source, held[source.index])
            for position, tensor in enumerate(one.inputs)
            if tensor and (source := layers.source(tensor)).index in held
        }
        for one, layers, held in zip(
            (node, other), (pairing.ours, pairing.theirs), weights, strict=True
        )
    ]
    if same_format or node.traits.weighs_values:
        for position in sorted({*constants[0], *constants[1]}):
            ours, theirs = (each.get(position) for each in constants)
            label = f"weights in{position} {(ours or theirs or constants[0][0])[0].name!r}"
            yield from (f"{label}: {each}" for each in _weight_changes(ours, theirs, same_format))
    for position, (a, b) in enumerate(zip_longest(node.outputs, other.outputs)):
        a, b = a and pairing.ours.stored(a), b and pairing.theirs.stored(b)
        yield from (f"output {position}: {each}" for each in _tensor_changes(a, b, same_format))


def _tensor_changes(
    ours: TensorInfo | None, theirs: TensorInfo | None, same_format: bool
) -> Iterator[str]:
    if ours is None or theirs is None:
        yield "removed" if ours is None else "added"
        return
    # The formats order their axes differently.
    shapes = [
        each.shape if same_format else sorted(size for size in each.shape if size != 1)
        for each in (ours, theirs)
    ]
    if shapes[0] != shapes[1] or ours.dtype != theirs.dtype:
        yield f"{theirs} to {ours}"
    a, b = ours.quantization, theirs.quantization
    if (a and (a.scales, a.zero_points)) != (b and (b.scales, b.zero_points)):
        old, new = (cells.quantization(each) or "no scale" for each in (theirs, ours))
        yield f"{old} to {new}" if old != new else f"other scales or zero points ({new})"


def _weight_changes(
    ours: tuple[TensorInfo, Array] | None,
    theirs: tuple[TensorInfo, Array] | None,
    same_format: bool,
) -> Iterator[str]:
    yield from _tensor_changes(ours and ours[0], theirs and theirs[0], same_format)
    if not ours or not theirs or ours[1].size != theirs[1].size:
        return
    if ours[1].dtype == theirs[1].dtype and ours[1].tobytes() == theirs[1].tobytes():
        return
    a, b = (real_values(*each).ravel() for each in (ours, theirs))
    if not same_format:
        a, b = np.sort(a), np.sort(b)
    if (changed := differing(a, b)).any():
        most = distance(a, b)[changed].max()
        yield f"{changed.sum():,} of {a.size:,} values differ, by up to {most:.3g}"


def _interface(pairing: VersionPairing) -> Iterator[str]:
    ours, theirs = pairing.ours.model, pairing.theirs.model
    same_format = ours.format == theirs.format
    for position, each in enumerate(pairing.inputs):
        for change in _tensor_changes(each.stored, each.real, same_format):
            yield f"input {position}: {change}"
    for position, (a, b) in enumerate(zip_longest(ours.outputs, theirs.outputs)):
        yield from (f"output {position}: {each}" for each in _tensor_changes(a, b, same_format))


def _nested_weight_changes(
    pairing: VersionPairing, weights: tuple[Weights, Weights]
) -> Iterator[str]:
    """A loop's or a branch's nodes are not listed, so their weights are paired in order."""
    models = pairing.ours.model, pairing.theirs.model
    if models[0].format != models[1].format:
        return
    ours, theirs = (
        [(each, held[each.index]) for each in nested_tensors(model) if each.index in held]
        for model, held in zip(models, weights, strict=True)
    )
    if len(ours) != len(theirs):
        yield f"number of nested weights: {len(theirs):,} to {len(ours):,}"
        return
    for a, b in zip(ours, theirs, strict=True):
        yield from (f"nested weights {a[0].name!r}: {each}" for each in _weight_changes(a, b, True))


def nested_tensors(model: Model) -> list[TensorInfo]:
    """Those that no listed node reads or writes."""
    listed = {each.index for node in model.nodes for each in (*node.inputs, *node.outputs) if each}
    return [each for each in model.tensors if each.index not in listed and each.kind != "input"]


def _run_both(
    ours: Session, theirs: Session, pairing: VersionPairing, inputs: Sequence[Array]
) -> tuple[dict[int, Array], dict[int, Array]]:
    """Every node's real values, by the tensor's index. Both get the same real inputs."""
    given = {}
    for each, value in zip(pairing.inputs, inputs, strict=True):
        if (each.stored.dtype, each.stored.quantization) != (
            each.real.dtype,
            each.real.quantization,
        ):
            value = real_values(each.stored, value)
            if each.real.quantization:
                value = each.real.quantization.quantize(value, each.real.dtype)
        given[each.real.index] = each.to_theirs(value)
    return _traced(ours, inputs), _traced(theirs, [given[each.index] for each in theirs.inputs])


def _traced(session: Session, inputs: Sequence[Array]) -> dict[int, Array]:
    if session.model.has_state:
        session.reset_state()
    return {
        tensor.index: real_values(tensor, value)
        for node, outputs in session.trace(list(inputs))
        for tensor, value in zip(node.outputs, outputs, strict=True)
    }


def _differ(tensor: TensorInfo, found: Array, expected: Array) -> bool:
    """Floats may round apart, since the two models need not get the same kernels."""
    allowed = Rules().float_limit(tensor, expected) if tensor.dtype.kind == "f" else 0
    return not distance(found, expected)[differing(found, expected)].max(initial=0) <= allowed
