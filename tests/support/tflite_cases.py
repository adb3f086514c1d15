"""Models made of many unrelated nodes with random shapes, options and quantization."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from support.tflite_builder import ModelBuilder

ACTIVATIONS = ("NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1")


def random_values(rng: np.random.Generator, shape: Sequence[int], dtype: Any) -> np.ndarray:
    if np.dtype(dtype).kind == "f":
        return np.asarray(rng.normal(0, 2, shape), dtype)
    low, high = extremes_of(dtype)
    return np.asarray(rng.integers(low, high + 1, shape, dtype))


def extremes_of(dtype: Any) -> tuple[int, int]:
    """Wide integers stay small enough for their products not to overflow."""
    dtype = np.dtype(dtype)
    if dtype.kind in "fb":
        return (-8, 8) if dtype.kind == "f" else (0, 1)
    limits = np.iinfo(dtype)
    if dtype.itemsize > 2:
        return max(limits.min, -20_000), 20_000
    return limits.min, limits.max


def varied_inputs(rng: np.random.Generator, shape: Sequence[int], dtype: Any) -> list[np.ndarray]:
    """Noise, then the extremes: all low, all high, and a mix of the two."""
    low, high = extremes_of(dtype)
    extremes = [np.full(shape, low), np.full(shape, high), rng.choice([low, high], shape)]
    return [random_values(rng, shape, dtype), *(np.asarray(x, dtype) for x in extremes)]


class RandomModel:
    """Each node has its own inputs, so that a wrong one hides no other."""

    def __init__(self, seed: int, dtype: Any) -> None:
        self.rng = np.random.default_rng(seed)
        self.dtype = np.dtype(dtype)
        self.builder = ModelBuilder()
        self.domains: dict[int, Callable[[np.ndarray], np.ndarray]] = {}
        """For an input that cannot take every value, what makes a value valid."""

    def build(self) -> bytes:
        return self.builder.build([out for node in self.builder.nodes for out in node.outputs])

    def input_sets(self) -> list[Sequence[np.ndarray]]:
        def values(index: int) -> list[np.ndarray]:
            spec, valid = self.builder.tensors[index], self.domains.get(index, np.asarray)
            varied = varied_inputs(self.rng, spec.shape, spec.dtype)
            return [np.asarray(valid(value), spec.dtype) for value in varied]

        return list(zip(*map(values, self.builder.inputs), strict=True))

    def between(self, low: int, high: int) -> int:
        return int(self.rng.integers(low, high + 1))

    def pick(self, *choices: Any) -> Any:
        return choices[self.rng.integers(len(choices))]

    def shape(self, rank: int) -> list[int]:
        return [self.between(1, 4) for _ in range(rank)]

    def length(self, usual_limit: int) -> int:
        """A number of channels or pixels."""
        return self.between(1, usual_limit)

    def values(self, shape: Sequence[int], dtype: Any) -> np.ndarray:
        """For weights and other constants."""
        return random_values(self.rng, shape, dtype)

    def scale(self) -> float:
        """Powers of two make exact ties common, and ties tell rounding rules apart."""
        exponent = self.rng.uniform(-7, -3)
        return 2.0 ** self.pick(exponent, exponent, round(exponent))

    def encoding(self, scale: float | None = None) -> dict[str, Any]:
        """`scale` is that of an int8. An int16 covers the same real numbers, in finer steps."""
        if self.dtype == np.int16:
            return {"scale": (scale or self.scale()) / 256}
        if self.dtype != np.int8:
            return {}
        zero_point = self.pick(-128, 0, 127, *(self.between(-100, 100) for _ in range(4)))
        return {"scale": scale or self.scale(), "zero_point": zero_point}

    def input(self, shape: Sequence[int], encoding: dict[str, Any], domain: Any = None) -> int:
        """`encoding` may name another `dtype`, here and for a node's outputs."""
        name = f"x{len(self.builder.tensors)}"
        index = self.builder.input(name, shape, **{"dtype": self.dtype, **encoding})
        if domain:
            self.domains[index] = domain
        return index

    def integers(self, values: Any) -> int:
        return self.builder.constant("integers", np.asarray(values, np.int32))

    def node(
        self,
        op: str,
        inputs: Sequence[int | None],
        shape: Sequence[int],
        encoding: dict[str, Any],
        outputs: int = 1,
        **options: Any,
    ) -> None:
        # The name describes the case in a failure's message.
        name = f"{[self.builder.tensors[i].shape for i in inputs if i is not None]} {options}"
        encoding = {"dtype": self.dtype, **encoding}
        results = [self.builder.tensor(name, shape, **encoding) for _ in range(outputs)]
        self.builder.node(op, inputs, results, **options)

    def window(self, dilated: bool) -> tuple[list[int], list[int], list[int], dict[str, Any]]:
        """The heights and widths of an input, a window and an output, and the options."""
        options: dict[str, Any] = {"padding": self.pick("SAME", "VALID")}
        inputs, sizes, outputs = [], [], []
        for axis in "hw":
            size, stride = self.between(1, 4), self.between(1, 3)
            dilation = self.between(1, 3) if dilated else 1
            lost = (size - 1) * dilation if options["padding"] == "VALID" else 0
            inputs.append(lost + self.between(1, 9))
            sizes.append(size)
            outputs.append(math.ceil((inputs[-1] - lost) / stride))
            options[f"stride_{axis}"] = stride
            if dilated:
                options[f"dilation_{axis}_factor"] = dilation
        return inputs, sizes, outputs, options

    def weighted(
        self,
        op: str,
        shapes: tuple[Sequence[int], Sequence[int], Sequence[int]],
        axis: int,
        **options: Any,
    ) -> None:
        """`shapes` are those of the input, the weights and the output."""
        input_shape, weight_shape, output_shape = shapes
        channels = weight_shape[axis]
        encoding = self.encoding()
        is_quantized = self.dtype.kind == "i"
        values = self.values(weight_shape, np.int8 if is_quantized else self.dtype)
        if is_quantized:
            scales = np.array([self.scale() / 16 for _ in range(self.pick(1, channels))])
            weights = self.builder.constant("weights", values, scale=scales, axis=axis)
            offsets = self.rng.integers(-5000, 5000, channels, np.int32)
            if self.dtype == np.int16:
                narrow = op in ("CONV_2D", "FULLY_CONNECTED") and self.pick(True, False, False)
                offsets = (offsets * 255).astype(np.int32 if narrow else np.int64)
            bias = self.builder.constant("bias", offsets, scale=scales * encoding["scale"])
            # About wide enough for the sums, so that few outputs saturate.
            spread = 2 ** round(math.log2(128 * math.sqrt(values.size / channels)))
            spread *= 256 if self.dtype == np.int16 else 1
            output_encoding = self.encoding(encoding["scale"] * scales.max() * spread)
            if self.pick(True, False):
                output_encoding["scale"] *= self.rng.uniform(0.5, 2)
        else:
            weights = self.builder.constant("weights", values)
            bias = self.builder.constant("bias", self.values([channels], self.dtype))
            output_encoding = {}
        inputs = [self.input(input_shape, encoding), weights, *self.pick([bias], [bias], [])]
        if op == "TRANSPOSE_CONV":
            inputs[:2] = self.integers(output_shape), weights, inputs[0]
        options["fused_activation_function"] = self.pick(*ACTIVATIONS)
        self.node(op, inputs, output_shape, output_encoding, **options)


def conv(model: RandomModel) -> None:
    before, size, after, options = model.window(dilated=True)
    batches, groups, depth = model.between(1, 2), model.pick(1, 1, 2, 3), model.length(9)
    channels = groups * model.length(5)
    shapes = (
        [batches, *before, groups * depth],
        [channels, *size, depth],
        [batches, *after, channels],
    )
    model.weighted("CONV_2D", shapes, 0, **options)


def depthwise(model: RandomModel) -> None:
    before, size, after, options = model.window(dilated=True)
    batches, depth, multiplier = model.between(1, 2), model.length(9), model.pick(1, 1, 2, 3)
    channels = depth * multiplier
    shapes = [batches, *before, depth], [1, *size, channels], [batches, *after, channels]
    model.weighted("DEPTHWISE_CONV_2D", shapes, 3, depth_multiplier=multiplier, **options)


def fully_connected(model: RandomModel) -> None:
    rows, depth, units = (
        model.shape(model.between(1, 3)),
        model.length(70),
        model.length(20),
    )
    keep = model.pick(True, False)
    shapes = [*rows, depth], [units, depth], [*rows, units] if keep else [math.prod(rows), units]
    model.weighted("FULLY_CONNECTED", shapes, 0, keep_num_dims=keep)


def pool(model: RandomModel, op: str) -> None:
    before, size, after, options = model.window(dilated=False)
    batches, channels, encoding = model.between(1, 2), model.length(9), model.encoding()
    options.update(filter_height=size[0], filter_width=size[1])
    options["fused_activation_function"] = model.pick(*ACTIVATIONS)
    x = model.input([batches, *before, channels], encoding)
    model.node(op, [x], [batches, *after, channels], encoding, **options)


def broadcast_shapes(model: RandomModel, count: int = 2, rank: int = 4) -> list[list[int]]:
    full = model.shape(model.between(1, rank))

    def operand_shape() -> list[int]:
        trailing = full[model.between(0, len(full) - 1) :]
        return model.pick(full, [model.pick(size, size, 1) for size in trailing])

    return [operand_shape() for _ in range(count)]


def add(model: RandomModel) -> None:
    shapes = broadcast_shapes(model, rank=5)
    inputs = [model.input(shape, model.encoding()) for shape in shapes]
    options = {"fused_activation_function": model.pick(*ACTIVATIONS)}
    options = {} if model.dtype == np.int32 else options
    output_encoding = model.encoding(4 * model.scale())
    model.node("ADD", inputs, np.broadcast_shapes(*shapes), output_encoding, **options)


def softmax(model: RandomModel) -> None:
    shape = [*model.shape(model.between(0, 3)), model.pick(1, 2, 10, 12, 100, 300)]
    x = model.input(shape, model.encoding(2 ** model.rng.uniform(-10, 6)))
    encoding = {"scale": 1 / 256, "zero_point": -128} if model.dtype == np.int8 else {}
    if model.dtype == np.int16:
        encoding = {"scale": 2**-15}
    model.node("SOFTMAX", [x], shape, encoding, beta=model.pick(1.0, 1.0, 0.3, 2.5))


def reshape(model: RandomModel) -> None:
    shape, encoding = model.shape(model.between(1, 4)), model.encoding()
    values = model.values(shape, model.dtype)
    x = model.pick(model.input(shape, encoding), model.builder.constant("c", values, **encoding))
    wanted = model.builder.constant("shape", np.int32([-1, shape[0]]))
    model.node("RESHAPE", [x, wanted], [math.prod(shape[1:]), shape[0]], encoding)


def split(model: RandomModel) -> None:
    piece, pieces, encoding = (
        model.shape(model.between(1, 4)),
        model.between(1, 4),
        model.encoding(),
    )
    axis = model.between(-len(piece), len(piece) - 1)
    whole = list(piece)
    whole[axis] *= pieces
    inputs = [model.builder.constant("axis", np.int32(axis)), model.input(whole, encoding)]
    model.node("SPLIT", inputs, piece, encoding, outputs=pieces, num_splits=pieces)


CASES: dict[str, Callable[[RandomModel], None]] = {
    "ADD": add,
    "AVERAGE_POOL_2D": lambda model: pool(model, "AVERAGE_POOL_2D"),
    "CONV_2D": conv,
    "DEPTHWISE_CONV_2D": depthwise,
    "FULLY_CONNECTED": fully_connected,
    "MAX_POOL_2D": lambda model: pool(model, "MAX_POOL_2D"),
    "RESHAPE": reshape,
    "SOFTMAX": softmax,
    "SPLIT": split,
}
