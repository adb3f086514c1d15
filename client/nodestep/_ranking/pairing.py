"""Finds, for each layer of a quantized model, the float model's tensor that it stands for."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nodestep._model import Array, Model, Node, TensorInfo
from nodestep_proto.errors import UsageError

_Kind = Callable[[Node], bool]


def _of_family(*families: str) -> _Kind:
    return lambda node: node.traits.family in families


def _is_fusable(node: Node) -> bool:
    return node.traits.fusable


converts = _of_family("quantize", "dequantize")
_is_normalization = _of_family("batch_normalization")


@dataclass(frozen=True, eq=False)
class Partners:
    stored: TensorInfo
    real: TensorInfo
    order: Array
    """For each of our elements, its flat index in the float model's tensor."""

    def to_ours(self, value: Array) -> Array:
        return np.asarray(value.ravel()[self.order].reshape(self.stored.shape))

    def to_theirs(self, value: Array) -> Array:
        moved = np.empty(value.size, self.real.dtype)
        moved[self.order] = value.ravel()
        return moved.reshape(self.real.shape)


@dataclass(frozen=True, eq=False)
class Pair(Partners):
    """`stored` is a layer's result as later layers read it: after a quantize node, if any."""

    node: Node
    by: str


class Layers:
    """A model without its quantize and dequantize nodes."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.readers: dict[int, list[Node]] = defaultdict(list)
        for node in model.nodes:
            for tensor in dict.fromkeys(filter(None, node.inputs)):
                self.readers[tensor.index].append(node)
        self.nodes = [node for node in model.nodes if not converts(node) and self.sources(node)]

    def source(self, tensor: TensorInfo) -> TensorInfo:
        while tensor.producer is not None:
            producer = self.model.nodes[tensor.producer]
            if not converts(producer) or not producer.inputs[0]:
                break
            tensor = producer.inputs[0]
        return tensor

    def sources(self, node: Node) -> list[TensorInfo]:
        found = (self.source(tensor) for tensor in node.inputs if tensor)
        return [tensor for tensor in found if tensor.kind in ("input", "activation")]

    def only_reader(self, tensor: TensorInfo, kind: _Kind) -> Node | None:
        readers = self.readers[tensor.index]
        return readers[0] if len(readers) == 1 and kind(readers[0]) else None

    def stored(self, tensor: TensorInfo) -> TensorInfo:
        quantizer = (
            None if tensor.quantization else self.only_reader(tensor, _of_family("quantize"))
        )
        return quantizer.outputs[0] if quantizer else tensor


class Pairing:
    _relation = "the float form"

    def __init__(self, quantized: Model, real: Model) -> None:
        self.ours, self.theirs = Layers(quantized), Layers(real)
        self._formats = quantized.format, real.format
        self.inputs = self._pair_inputs()
        self._partners = {each.stored.index: each for each in self.inputs}
        self._taken: set[int] = set()
        self._named: dict[str, list[TensorInfo]] = defaultdict(list)
        for tensor in (each for node in self.theirs.nodes for each in node.outputs):
            self._named[tensor.name].append(tensor)

        self._prepare()
        self.pairs: list[Pair] = []
        self.unpaired: list[Node] = []
        for node in self.ours.nodes:
            pairs = [self._pair(node, output) for output in range(len(node.outputs))]
            self.pairs += filter(None, pairs)
            if not all(pairs):
                self.unpaired.append(node)
        used = {pair.real.producer for pair in self.pairs} | self._taken
        self.unpaired_real = [node for node in self.theirs.nodes if node.index not in used]

    def align(self, ours: TensorInfo, theirs: TensorInfo) -> Partners:
        return Partners(ours, theirs, self._image_order(ours, theirs))

    def _prepare(self) -> None:
        """For a subclass, once the inputs are paired."""

    def _has_usable_type(self, theirs: TensorInfo) -> bool:
        return theirs.dtype.kind == "f"

    def _fits(self, ours: TensorInfo, theirs: TensorInfo) -> bool:
        shapes = [_dimensions(each) for each in (ours.shape, theirs.shape)]
        moved = _dimensions(_moved(theirs.shape, self._formats[::-1]))
        return self._has_usable_type(theirs) and shapes[0] in (shapes[1], moved)

    def _pair_inputs(self) -> list[Partners]:
        ours, theirs = self.ours.model, self.theirs.model
        by_name = {tensor.name: tensor for tensor in theirs.inputs}
        named = len(by_name) == len(ours.inputs) and all(t.name in by_name for t in ours.inputs)
        partners = [by_name[each.name] for each in ours.inputs] if named else theirs.inputs
        pairs = list(zip(ours.inputs, partners, strict=False))
        if len(ours.inputs) != len(theirs.inputs) or not all(
            self._fits(a, b) or str(a) == str(b) for a, b in pairs
        ):
            lists = (", ".join(map(str, model.inputs)) for model in (ours, theirs))
            raise UsageError(
                f"{theirs.name} is not {self._relation} of {ours.name}: their inputs are "
                + " and ".join(lists)
            )
        return [self.align(a, b) for a, b in pairs]

    def _find(self, node: Node, output: int) -> tuple[str, TensorInfo | None]:
        """How the output's partner was found, and the partner."""
        tensor = node.outputs[output]
        namesakes = [each for each in self._named.get(tensor.name, ()) if self._fits(tensor, each)]
        if tensor.name and len(namesakes) == 1:
            return "name", namesakes[0]
        return "structure", self._by_structure(node, output)

    def _pair(self, node: Node, output: int) -> Pair | None:
        tensor, (by, real) = node.outputs[output], self._find(node, output)
        if real is None or (order := self._order(node, tensor, real)) is None:
            return None
        if output == len(node.outputs) - 1:
            self._take(node, real)
        pair = self._partners[tensor.index] = Pair(self.ours.stored(tensor), real, order, node, by)
        return pair

    def _take(self, node: Node, real: TensorInfo) -> None:
        """The producer of `real`, and the nodes before it that `node` has fused with it."""
        while real.producer is not None:
            other = self.theirs.model.nodes[real.producer]
            self._taken.add(other.index)
            if not other.traits.fusable or node.traits.fusable or not self.theirs.sources(other):
                return
            real = self.theirs.sources(other)[0]

    def _image_order(self, ours: TensorInfo, theirs: TensorInfo) -> Array:
        places = np.arange(math.prod(theirs.shape)).reshape(theirs.shape)
        is_moved = places.ndim == 4 and _moved(theirs.shape, self._formats[::-1]) == ours.shape
        return (places.transpose(_axes(self._formats[::-1])) if is_moved else places).ravel()

    def _order(self, node: Node, ours: TensorInfo, theirs: TensorInfo) -> Array | None:
        """Between the formats, a flattened image keeps the order that it had as an image."""
        if node.traits.family == "matrix_product":
            reshapes = [
                side.only_reader(tensor, _of_family("reshape"))
                for side, tensor in ((self.ours, ours), (self.theirs, theirs))
            ]
            if reshapes[0] and reshapes[1]:
                return self._image_order(reshapes[0].outputs[0], reshapes[1].outputs[0])
            return self._image_order(ours, theirs)
        sources = [self._partners.get(tensor.index) for tensor in self.ours.sources(node)]
        orders = [each.order for each in sources if each]
        shuffled = any((np.diff(order) != 1).any() for order in orders)
        if len(ours.shape) == 4 or not shuffled or node.traits.family == "average":
            return self._image_order(ours, theirs)
        same = all(np.array_equal(order, orders[0]) for order in orders)
        return orders[0] if same and orders[0].size == math.prod(ours.shape) else None

    def _by_structure(self, node: Node, output: int) -> TensorInfo | None:
        """The first free node of that kind and shape which reads the partners of our inputs."""
        sources = [self._partners.get(tensor.index) for tensor in self.ours.sources(node)]
        wanted = sorted(each.real.index for each in sources if each)
        if len(wanted) != len(sources):
            return None
        tensor = node.outputs[output]
        for other in self.theirs.readers[wanted[0]]:
            if (
                other.index not in self._taken
                and other.traits.family == node.traits.family
                and len(other.outputs) == len(node.outputs)
                and sorted(each.index for each in self.theirs.sources(other)) == wanted
                and self._fits(tensor, other.outputs[output])
            ):
                return self._with_fused(self.ours.stored(tensor), other.outputs[output])
        return None

    def _with_fused(self, ours: TensorInfo, real: TensorInfo) -> TensorInfo:
        """Quantizers fold into a layer what the float model has as nodes after it."""
        following = self.ours.only_reader(ours, _of_family("dequantize"))
        kept = self.ours.only_reader(following.outputs[0] if following else ours, _is_fusable)
        while (reader := self.theirs.only_reader(real, _is_fusable)) and not (
            kept and _is_normalization(kept) == _is_normalization(reader)
        ):
            real = reader.outputs[0]
        return real


def _dimensions(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]


def _axes(formats: tuple[str, ...]) -> tuple[int, ...]:
    """TFLite's images are NHWC, and ONNX's NCHW."""
    moves = {("tflite", "onnx"): (0, 3, 1, 2), ("onnx", "tflite"): (0, 2, 3, 1)}
    return moves.get((formats[0], formats[1]), (0, 1, 2, 3))


def _moved(shape: tuple[int, ...], formats: tuple[str, ...]) -> tuple[int, ...]:
    return tuple(shape[axis] for axis in _axes(formats)) if len(shape) == 4 else shape
