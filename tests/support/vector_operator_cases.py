"""As vector_cases, for the operators that are not weighted sums or pools."""

from __future__ import annotations

import numpy as np

from support.onnx_models import ints
from support.tflite_cases import RandomModel, random_values
from support.tflite_stateful_cases import lstm
from support.vector_cases import WIDTHS, RandomOnnx, of_onnx, of_tflite

PROBABILITY = {"scale": 1 / 256, "zero_point": -128}


def _fixed(model: RandomModel, encoding: dict) -> dict:
    return encoding if model.dtype == np.int8 else {}


def _move(model: RandomModel, op: str, shape, others, output_shape, **options) -> None:
    encoding = model.encoding()
    inputs = [model.input(shape, encoding), *map(model.integers, others)]
    model.node(op, inputs, output_shape, encoding, **options)


def activations(model: RandomModel) -> None:
    shape = [model.pick(1, 1, 9), model.pick(*WIDTHS, 300)]
    x = model.input(shape, model.encoding())
    model.node("LOGISTIC", [x], shape, _fixed(model, PROBABILITY))
    model.node("LEAKY_RELU", [x], shape, model.encoding(), alpha=model.pick(0.2, -1.5))
    model.node("GELU", [x], shape, model.encoding(), approximate=model.pick(True, False))
    for op in ("HARD_SWISH", "ELU", "EXP", "ABS"):
        model.node(op, [x], shape, model.encoding())


def conversions(model: RandomModel) -> None:
    shape = [model.pick(1, 9), model.pick(*WIDTHS)]
    dtype, lowest = model.pick(("int8", -128), ("uint8", 0))
    zero_point = lowest + model.pick(0, 255, model.between(0, 255))
    stored = {"dtype": dtype, "scale": model.scale(), "zero_point": zero_point}
    model.node("QUANTIZE", [model.input(shape, {})], shape, stored)
    model.node("DEQUANTIZE", [model.input(shape, stored)], shape, {})


def whole_ranges(model: RandomModel) -> None:
    """From subnormal inputs to results that vanish or overflow, and ties of every step."""
    sizes = np.concatenate([np.geomspace(1e-44, 3e38, 2000), np.linspace(0, 110, 4000), [np.inf]])
    values = np.float32([*sizes, *-sizes, np.nan])
    x = model.builder.constant("x", values)
    for op in ("EXP", "LOGISTIC", "TANH", "ELU", "HARD_SWISH", "RSQRT", "SQUARE"):
        model.node(op, [x], values.shape, {})
    stored = {"dtype": np.int8, "scale": 0.25, "zero_point": 3}
    ties = np.arange(-300, 300, dtype=np.float32) / 8
    near = np.concatenate([values, ties, np.nextafter(ties, 0), np.nextafter(ties, 2 * ties)])
    model.node("QUANTIZE", [model.builder.constant("near ties", near)], near.shape, stored)
    masked = np.float32(model.rng.choice([0, 0, 0, -95, -1e9, -np.inf], (9, 37)))
    masked += model.rng.normal(0, 9, masked.shape)
    model.node("SOFTMAX", [model.builder.constant("masked", masked)], masked.shape, {}, beta=1.0)
    ties = model.rng.choice(np.float32([-np.inf, -1, -0.0, 0, np.nan]), (200, 3))
    for op, dtype in ("REDUCE_MAX", np.float32), ("ARG_MAX", np.int64), ("ARG_MIN", np.int64):
        for values, axis in (ties, 1), (ties.T.copy(), 0):
            inputs = [model.builder.constant("ties", values), model.integers([axis])]
            model.node(op, inputs, [200], {"dtype": dtype})
    activations(model)  # The runner makes a pass for each set of inputs.


def softmax(model: RandomModel) -> None:
    """The longest rows have sums so large that every int8 probability is zero."""
    shape = model.pick(*[[model.pick(1, 3, 17, 40), model.pick(*WIDTHS)]] * 5, [2, 1100], [1, 9000])
    x = model.input(shape, model.encoding(model.scale() * model.pick(0.02, 1, 1, 10)))
    model.node("SOFTMAX", [x], shape, _fixed(model, PROBABILITY), beta=model.pick(1.0, 0.3, 2.0))


def sums(model: RandomModel) -> None:
    shape = [model.pick(1, 2, 19), model.pick(1, 3, 6), model.between(1, 7), model.pick(*WIDTHS)]
    axes = model.pick([1, 2], [1, 2], [3], [3], [0], [2], [0, 1, 2, 3])
    reduced = np.zeros(shape).sum(tuple(axes)).shape
    inputs = [model.input(shape, model.encoding()), model.integers(axes)]
    # A single sum may cancel, and then has no peak to measure its rounding by.
    op = model.pick("MEAN", "SUM" if reduced else "MEAN")
    model.node(op, inputs, reduced, model.encoding(), keep_dims=False)


def extremes(model: RandomModel) -> None:
    shape = [model.pick(1, 2, 19), model.pick(1, 3, 6), model.pick(*WIDTHS, 300)]
    axis, encoding = model.pick(0, 1, 2, 2), model.encoding()
    inputs, kept = [model.input(shape, encoding), model.integers([axis])], np.delete(shape, axis)
    model.node(model.pick("REDUCE_MAX", "REDUCE_MIN"), inputs, kept, encoding, keep_dims=False)
    model.node(model.pick("ARG_MAX", "ARG_MIN"), inputs, kept, {"dtype": np.int32})


def broadcasts(model: RandomModel) -> None:
    """Each input repeats along any of the axes."""
    full = [model.between(1, 3), model.between(1, 3), model.pick(1, 4, 70), model.pick(*WIDTHS)]
    shapes = [[model.pick(size, size, 1) for size in full][model.between(0, 1) :] for _ in range(3)]
    encoding = model.encoding()
    a, b = (model.input(shape, encoding) for shape in shapes[:2])
    op = model.pick("ADD", "SUB", "MUL")
    model.node(op, [a, b], np.broadcast_shapes(*shapes[:2]), model.encoding())
    model.node(model.pick("MAXIMUM", "MINIMUM"), [a, b], np.broadcast_shapes(*shapes[:2]), encoding)
    condition = model.input(shapes[2], {"dtype": np.bool_})
    model.node("SELECT_V2", [condition, a, b], np.broadcast_shapes(*shapes), encoding)


def every_pair(model: RandomModel) -> None:
    """All 65,536 sums and products of two int8 values, so that none next to a tie is missed."""
    column = np.arange(-128, 128, dtype=np.int8).reshape(256, 1)
    scales = model.scale() * np.array([1, model.pick(1, 0.5, model.rng.uniform(0.01, 3))])
    a = model.builder.constant("a", column, **model.encoding(scales[0]))
    b = model.builder.constant("b", column.T.copy(), **model.encoding(scales[1]))
    output = model.encoding(scales.max() * model.pick(2, 0.1, *model.rng.uniform(0.25, 2.5, 4)))
    model.node(model.pick("ADD", "SUB"), [a, b], [256, 256], output)
    output = model.encoding(scales.prod() * model.pick(64, 0.7, *model.rng.uniform(1, 200, 3)))
    activation = model.pick("NONE", "RELU")
    model.node("MUL", [a, b], [256, 256], output, fused_activation_function=activation)
    if not model.builder.inputs:
        activations(model)  # The runner makes a pass for each set of inputs.


def pieces(model: RandomModel) -> None:
    rows, encoding = model.pick(1, 2, 5, 150), model.encoding()
    widths = [model.pick(*WIDTHS, 2100 if rows < 9 else 130) for _ in range(model.between(2, 3))]
    inputs = [model.input([rows, width], encoding) for width in widths]
    model.node("CONCATENATION", inputs, [rows, sum(widths)], encoding, axis=1)
    inputs = [model.integers(1), model.input([rows, 2 * widths[0]], encoding)]
    model.node("SPLIT", inputs, [rows, widths[0]], encoding, outputs=2, num_splits=2)


def views(model: RandomModel) -> None:
    shape = [model.pick(1, 2), model.pick(*WIDTHS[:13]), model.pick(1, 1, 3), model.pick(*WIDTHS)]
    order = model.rng.permutation(4)
    _move(model, "TRANSPOSE", shape, [order], [shape[axis] for axis in order])
    sizes = [model.between(1, size) for size in shape]
    starts = [model.between(0, size - taken) for size, taken in zip(shape, sizes, strict=True)]
    _move(model, "SLICE", shape, [starts, sizes], sizes)
    _move(model, "REVERSE_V2", shape, [[model.between(0, 3)]], shape)
    _move(model, "BROADCAST_TO", [model.pick(size, 1) for size in shape], [shape], shape)


def pad(model: RandomModel) -> None:
    shape, encoding = [*model.shape(model.between(0, 3)), model.pick(*WIDTHS)], model.encoding()
    amounts = np.array([model.pick([0, 0], model.rng.integers(0, 4, 2)) for _ in shape])
    padded = (shape + amounts.sum(axis=1)).tolist()
    _move(model, "PAD", shape, [amounts], padded)
    value = model.builder.constant("value", random_values(model.rng, [1], model.dtype), **encoding)
    inputs = [model.input(shape, encoding), model.integers(amounts), value]
    model.node("PADV2", inputs, padded, encoding)


def resize(model: RandomModel) -> None:
    batches, channels = model.between(1, 2), model.pick(*WIDTHS[:14])
    before = [model.between(1, 7), model.between(1, 7)]
    after = [model.pick(2 * size, model.between(1, 15)) for size in before]
    option = model.pick("align_corners", "half_pixel_centers", None)
    options = {"align_corners": False, **({option: True} if option else {})}
    for op in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"):
        shapes = [batches, *before, channels], [batches, *after, channels]
        _move(model, op, shapes[0], [after], shapes[1], **options)


def wide_lstm(model: RandomModel) -> None:
    lstm(model, [*model.shape(2), model.between(1, 9), model.pick(*WIDTHS[:14])])


def large_operators(model: RandomModel) -> None:
    """Enough work for threads."""
    image, small = [1, 67, 63, 21], [1, 30, 29, 21]
    x = model.input(image, model.encoding())
    model.node("SOFTMAX", [x], image, _fixed(model, PROBABILITY), beta=1.0)
    model.node("HARD_SWISH", [x], image, model.encoding())
    model.node("MUL", [x, model.input([67, 1, 21], model.encoding())], image, model.encoding())
    for axes, shape in ([1, 2], [1, 21]), ([3], image[:3]):
        model.node("MEAN", [x, model.integers(axes)], shape, model.encoding(), keep_dims=False)
    model.node("ARG_MAX", [x, model.integers(3)], image[:3], {"dtype": np.int32})
    for op in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"):
        _move(model, op, small, [image[1:3]], image, align_corners=True)


def functions(model: RandomOnnx) -> None:
    x = model.input([model.pick(1, 9), model.pick(*WIDTHS)])
    for op in ("Neg", "Sqrt", "Reciprocal", "Tanh", "Erf", "HardSigmoid"):
        model.node(op, x)
    zero_point = model.pick(None, np.int8(-100), np.uint8(200))
    stored = model.node("QuantizeLinear", x, np.float32(0.01), zero_point)
    model.node("DequantizeLinear", stored, np.float32(0.03), zero_point)


def normalizations(model: RandomOnnx) -> None:
    shape = [model.pick(1, 2), model.pick(1, 3, 20), model.pick(*WIDTHS[3:], 300)]
    x = model.input(shape)
    model.node("Softmax", x, axis=model.pick(0, 1, 2))
    bias = model.pick(model.random(shape[2]), None)
    model.node("LayerNormalization", x, model.random(shape[2]), bias, outputs=model.pick(1, 3))
    model.node("InstanceNormalization", x, *model.random(2, shape[1]))


def planes(model: RandomOnnx) -> None:
    """Channels first, and elements of two and eight bytes."""
    x = model.input([1, 3, model.pick(1, 4), model.pick(*WIDTHS[:12])])
    scales = np.float32([1, 1, model.pick(1, 2, 3), model.pick(1, 2, 2.5)])
    model.node("Resize", x, None, scales, mode=model.pick("nearest", "linear"))
    dtype = model.pick(np.int16, np.int64)
    x = model.input([17, model.pick(*WIDTHS)], dtype)
    model.node("Transpose", x)
    model.node("Pad", x, ints(1, 2, 0, 3), dtype(-259))


def large_rows(model: RandomOnnx) -> None:
    x = model.input([2, 67, 531])
    model.node("Softmax", x, axis=1)
    model.node("LayerNormalization", x, *model.random(2, 531))
    model.node("QuantizeLinear", x, np.float32(0.01))


_NODES = {
    activations: 8,
    softmax: 40,
    sums: 40,
    extremes: 30,
    broadcasts: 40,
    pieces: 15,
    views: 25,
    pad: 15,
    resize: 20,
    large_operators: 1,
}
_ONNX_NODES = {functions: 10, normalizations: 15, planes: 12, large_rows: 1}

MODELS = {
    **{
        f"{case.__name__}-{dtype}": of_tflite(case, dtype, nodes)
        for case, nodes in _NODES.items()
        for dtype in ("int8", "float32")
    },
    "conversions-float32": of_tflite(conversions, "float32", 20),
    "whole_ranges-float32": of_tflite(whole_ranges, "float32", 1),
    "lstm-float32": of_tflite(wide_lstm, "float32", 15),
    "large_every_pair-int8": of_tflite(every_pair, "int8", 30),
    **{case.__name__: of_onnx(case, nodes) for case, nodes in _ONNX_NODES.items()},
}
