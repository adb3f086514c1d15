"""A quantized model, described as roundings of the float model's tensors and weights."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace

import numpy as np

from nodestep._model import Array, Node, TensorInfo
from nodestep._ranking.float_model import FloatModel, Weights
from nodestep._ranking.pairing import Pair, converts
from nodestep._ranking.results import Range
from nodestep._rpc.data_sets import Grid, Roundings

UNROUNDED = Grid()


def range_of(grid: Grid) -> Range:
    (scale,), (zero,) = grid.scales, grid.zero_points
    return (grid.least - zero) * scale, (grid.greatest - zero) * scale


def grid_for(span: Range, least: int, greatest: int) -> Grid:
    """`span` includes zero."""
    scale = (span[1] - span[0]) / (greatest - least)
    return Grid(least, greatest, (scale,), (round(least - span[0] / scale),))


class Quantized:
    """Tensors go by their index in the float model."""

    def __init__(self, real: FloatModel, stored_weights: Weights) -> None:
        self._stored_weights = stored_weights
        self.real, pairing = real, real.pairing
        self.pairs, self._ours = pairing.pairs, pairing.ours
        self._writers = {t.index: node for node in real.quantized.nodes for t in node.outputs}
        partners = [*pairing.inputs, *self.pairs]
        self.stored = {each.real.index: self._ours.stored(each.stored) for each in partners}
        self._places = {self._ours.source(each.stored).index: each.real.index for each in partners}
        self.tensors = {
            index: _grid(tensor)
            for index, tensor in self.stored.items()
            if tensor.quantization
            and len(tensor.quantization.scales) == 1
            and tensor.dtype.itemsize <= 2
        }
        self.weights: dict[int, Grid] = {}
        """By the float model's node."""
        self.sharing = {index: [index] for index in self.tensors}
        """For each tensor with a range of its own: itself, and those that take its range over."""
        self._readers: dict[int, list[Pair]] = {index: [] for index in self.stored}
        for pair in self.pairs:
            self._add_weights(pair)
            self._share_range(pair)
            for source in self.sources(pair):
                self._readers[source].append(pair)

    @property
    def roundings(self) -> Roundings:
        return Roundings(self.tensors, self.weights)

    def sources(self, pair: Pair) -> list[int]:
        found = (self._places.get(tensor.index) for tensor in self._ours.sources(pair.node))
        return [index for index in found if index is not None]

    def float_nodes(self, pair: Pair) -> list[Node]:
        """In order. There are several where the quantizer has fused them."""
        theirs, nodes, tensor = self.real.pairing.theirs, list[Node](), pair.real
        while tensor.producer is not None:
            nodes.insert(0, theirs.model.nodes[tensor.producer])
            sources = theirs.sources(nodes[0])
            if not nodes[0].traits.fusable or not sources or sources[0].index in self.stored:
                break
            tensor = sources[0]
        return nodes

    def weights_of(self, pairs: Iterable[Pair]) -> dict[int, Grid]:
        nodes = (node.index for pair in pairs for node in self.float_nodes(pair))
        return {node: self.weights[node] for node in nodes if node in self.weights}

    def substituted(self, pair: Pair) -> Roundings:
        """The float layer in the place of the quantized one, its result handed on as it is."""
        return Roundings(
            dict.fromkeys(self.sharing.get(pair.real.index, ()), UNROUNDED),
            dict.fromkeys(self.weights_of([pair]), UNROUNDED),
        )

    def only_inputs(self) -> Roundings:
        """Nothing is rounded but the model's inputs."""
        inputs = {each.real.index for each in self.real.pairing.inputs}
        return Roundings(
            {index: UNROUNDED for index in self.tensors if index not in inputs},
            dict.fromkeys(self.weights, UNROUNDED),
        )

    def with_readers(self, pair: Pair) -> list[Pair]:
        """All that a converter must leave in float for this layer's result to stay a float."""
        tensors = self.sharing.get(pair.real.index, ())
        return [pair, *(reader for index in tensors for reader in self._readers[index])]

    def excluded(self, pairs: Collection[Pair]) -> Roundings:
        """As in a converter, a tensor stays rounded if a quantized layer writes or reads it."""
        real = self.real
        ends = [*real.pairing.inputs, *real.outputs]
        written = {each.real.index for each in (*pairs, *real.pairing.inputs)}
        written -= {each.real.index for each in ends if each.stored.quantization}
        floats = [k for k in written if all(reader in pairs for reader in self._readers[k])]
        return Roundings(
            dict.fromkeys(floats, UNROUNDED), dict.fromkeys(self.weights_of(pairs), UNROUNDED)
        )

    def _add_weights(self, pair: Pair) -> None:
        nodes = self.float_nodes(pair)
        operands = map(self._constant, filter(None, pair.node.inputs))
        weights = next((each for each in operands if each and len(each.shape) > 1), None)
        if weights and nodes and nodes[0].traits.weighs_values:
            grid = _within_used_bits(_grid(weights), self._stored_weights[weights.index])
            # Scales that include a folded normalization do not fit the float model's weights.
            if any(node.traits.family == "batch_normalization" for node in nodes):
                grid = Grid(grid.least, grid.greatest, per_channel=grid.per_channel)
            self.weights[nodes[0].index] = grid

    def _constant(self, tensor: TensorInfo) -> TensorInfo | None:
        """The quantized weights that `tensor` is, or is dequantized from."""
        node = self._writers.get(tensor.index)
        if node and converts(node) and not tensor.quantization:
            tensor = node.inputs[0] or tensor
        is_narrow = tensor.quantization and tensor.dtype.itemsize <= 2
        return tensor if tensor.kind == "weight" and is_narrow else None

    def _share_range(self, pair: Pair) -> None:
        traits, index = pair.node.traits, pair.real.index
        if index in self.sharing and (
            traits.moves_values or traits.fusable or traits.family == "average"
        ):
            alike = [k for k in self.sources(pair) if self.tensors.get(k) == self.tensors[index]]
            for group in self.sharing.values():
                if alike and alike[0] in group:
                    group += self.sharing.pop(index)
                    return


def _within_used_bits(grid: Grid, stored: Array) -> Grid:
    """Weights of 4 or 7 bits have a type of 8, and other scales would give them no more steps."""
    low, high = int(stored.min(initial=0)), int(stored.max(initial=2))
    # Symmetric weights of 7 bits reach 64 as well as -64.
    peak = max(-low, high) if grid.least < 0 else high + 1
    end = 2 ** (peak - 1).bit_length()
    return replace(grid, least=max(grid.least, -end), greatest=min(grid.greatest, end - 1))


def _grid(tensor: TensorInfo) -> Grid:
    assert tensor.quantization
    limits, given = np.iinfo(tensor.dtype), tensor.quantization
    return Grid(limits.min, limits.max, given.scales, given.zero_points, len(given.scales) > 1)
