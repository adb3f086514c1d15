"""Pairs the nodes of two versions of a model, where either may have nodes that the other lacks."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace

from nodestep._model import Model, Node, TensorInfo
from nodestep._ranking.float_model import Weights
from nodestep._ranking.pairing import Layers, Pair, Pairing, converts


class VersionPairing(Pairing):
    """Layers are paired by equal weights, then by name, then by their place in the graph.

    Weights come first because converters number their names, and an added layer shifts those.
    """

    _relation = "another version"

    def __init__(self, ours: Model, theirs: Model, weights: tuple[Weights, Weights]) -> None:
        self._weights = weights
        self.nodes: dict[int, Node] = {}
        """Their node, by the index of ours."""
        self._used: set[int] = set()
        self._fused: set[int] = set()
        """Our nodes that the other format has as a part of the layer before them."""
        super().__init__(ours, theirs)
        self._pair_converters()
        self._used |= self._taken if ours.format != theirs.format else set()
        known = {*self.nodes, *self._fused}
        self.added = [each for each in _all(self.ours) if each.index not in known]
        self.removed = [each for each in _all(self.theirs) if each.index not in self._used]

    def _prepare(self) -> None:
        self._pair_unique(self._weights_key)
        self._pair_unique(lambda _, node: node.outputs[0].name if node.outputs else None)
        for node in self.ours.nodes:
            if node.index not in self.nodes and (other := self._by_place(node)):
                self._join(node, other)

    def _has_usable_type(self, theirs: TensorInfo) -> bool:
        return True

    def _find(self, node: Node, output: int) -> tuple[str, TensorInfo | None]:
        other = self.nodes.get(node.index)
        if other is None or output >= len(other.outputs):
            return "", None
        ours, theirs = node.outputs[output], other.outputs[output]
        if self._formats[0] != self._formats[1]:
            fused = self._with_fused(self.ours.stored(ours), theirs)
            theirs = theirs if fused.producer in self._used else fused
        return "version", self.theirs.stored(theirs) if self._fits(ours, theirs) else None

    def _pair(self, node: Node, output: int) -> Pair | None:
        pair = super()._pair(node, output)
        while pair and self._formats[0] != self._formats[1]:
            reader = self.ours.only_reader(pair.stored, lambda each: each.traits.fusable)
            if reader is None or reader.index in self.nodes:
                break
            self._fused.add(reader.index)
            pair = replace(pair, stored=self.ours.stored(reader.outputs[0]))
        return pair

    def _take(self, node: Node, real: TensorInfo) -> None:
        super()._take(node, self.theirs.source(real))

    def is_rewired(self, node: Node) -> bool:
        """Whether it reads other layers than its partner does, added and removed ones aside."""
        theirs = self.theirs.sources(self.nodes[node.index])
        return self._origins(node) != [self._their_origin(each) for each in theirs]

    def _join(self, node: Node, other: Node) -> None:
        self.nodes[node.index] = other
        self._used.add(other.index)

    def _pair_unique(self, key: Callable[[int, Node], Hashable]) -> None:
        found: dict[Hashable, tuple[list[Node], list[Node]]] = defaultdict(lambda: ([], []))
        for side, (layers, taken) in enumerate(
            ((self.ours, self.nodes), (self.theirs, self._used))
        ):
            for node in layers.nodes:
                if node.index not in taken and (value := key(side, node)):
                    found[node.traits.family, value][side].append(node)
        for ours, theirs in found.values():
            if len(ours) == len(theirs) == 1:
                self._join(ours[0], theirs[0])

    def _weights_key(self, side: int, node: Node) -> bytes | None:
        """A shape or an axis is a weight too, but says nothing of which layer this is."""
        if not node.traits.weighs_values:
            return None
        layers, weights = (self.ours, self.theirs)[side], self._weights[side]
        indices = [layers.source(each).index for each in node.inputs if each]
        held = [weights[index].tobytes() for index in indices if index in weights]
        return hashlib.sha256(b"".join(held)).digest() if held else None

    def _by_place(self, node: Node) -> Node | None:
        origins = self._origins(node)
        candidates = (
            other
            for other in self.theirs.nodes
            if other.index not in self._used
            and other.traits.family == node.traits.family
            and [self._their_origin(each) for each in self.theirs.sources(other)] == origins
        )

        def differences(other: Node) -> tuple[bool, bool]:
            shapes = [[each.known_shape for each in one.outputs] for one in (node, other)]
            return shapes[0] != shapes[1], node.attributes != other.attributes

        return min(candidates, key=differences, default=None)

    def _origins(self, node: Node) -> list[int]:
        return list(map(self._origin, self.ours.sources(node)))

    def _origin(self, tensor: TensorInfo) -> int:
        """Their tensor for the nearest paired one that ours comes from, or -1."""
        while tensor.producer is not None and tensor.producer not in self.nodes:
            if not (sources := self.ours.sources(self.ours.model.nodes[tensor.producer])):
                return -1
            tensor = sources[0]
        if tensor.producer is None:
            return next((each.real.index for each in self.inputs if each.stored == tensor), -1)
        position = self.ours.model.nodes[tensor.producer].outputs.index(tensor)
        outputs = self.nodes[tensor.producer].outputs
        return outputs[position].index if position < len(outputs) else -1

    def _their_origin(self, tensor: TensorInfo) -> int:
        while tensor.producer is not None and tensor.producer not in self._used:
            if not (sources := self.theirs.sources(self.theirs.model.nodes[tensor.producer])):
                return -1
            tensor = sources[0]
        return tensor.index

    def _pair_converters(self) -> None:
        free: dict[tuple[str, int], list[Node]] = defaultdict(list)
        for other in _converters(self.theirs):
            free[other.traits.family, self._their_origin(self.theirs.sources(other)[0])].append(
                other
            )
        for node in _converters(self.ours):
            if others := free[node.traits.family, self._origins(node)[0]]:
                self._join(node, others.pop(0))


def _all(layers: Layers) -> Iterator[Node]:
    """Nodes that only make constants are left out: what they make is compared as a weight."""
    return (node for node in layers.model.nodes if layers.sources(node))


def _converters(layers: Layers) -> Iterator[Node]:
    return filter(converts, _all(layers))
