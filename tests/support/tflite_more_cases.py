"""A random node for every stateless TFLite operator. Those of `tflite_cases` are the commonest."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from nodestep_server.lowering import load_lowerings
from nodestep_server.lowering.binding import ANY_TYPE, SUPPORT
from nodestep_server.lowering.operands import NUMBERS
from support import tflite_cases
from support.tflite_cases import ACTIVATIONS, RandomModel, broadcast_shapes
from support.tflite_litert_cases import TYPES_ONLY_IN_LITERT

Case = Callable[[RandomModel, str], None]

ALL_CASES: dict[str, Case] = {
    op: lambda model, op: tflite_cases.CASES[op](model) for op in tflite_cases.CASES
}
BOOL = {"dtype": np.bool_}
INDEX = {"dtype": np.int32}
COMPARISONS = "EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL"
_FURTHER_TYPES = {
    **dict.fromkeys([*COMPARISONS.split(), "MAXIMUM", "MINIMUM"], "int32 int64"),
    **dict.fromkeys(["CONCATENATION", "PAD", "PADV2", "RESIZE_NEAREST_NEIGHBOR"], "int16"),
    "CAST": "int16 int32 uint32 bool",
}


def listed_types(op: str) -> tuple[str, ...]:
    """The operator's types that TFLite Micro can judge."""
    load_lowerings("tflite")
    types = SUPPORT["tflite", op].types
    if types not in ((ANY_TYPE,), tuple(NUMBERS.split())):
        lacking = TYPES_ONLY_IN_LITERT.get(op, (None, ""))[1].split()
        return tuple(each for each in types if each not in lacking)
    return ("float32", "int8", *_FURTHER_TYPES.get(op, "").split())


def random_model(ops: Sequence[str], dtype: str, nodes_each: int, seed: int) -> RandomModel:
    model = RandomModel(seed, dtype)
    for op in ops:
        for _ in range(nodes_each):
            ALL_CASES[op](model, op)
    return model


def case(ops: str) -> Callable[[Case], Case]:
    def register(function: Case) -> Case:
        ALL_CASES.update(dict.fromkeys(ops.split(), function))
        return function

    return register


case("L2_POOL_2D")(tflite_cases.pool)


@case("SUB MUL DIV SQUARED_DIFFERENCE FLOOR_DIV FLOOR_MOD")
def arithmetic(model, op):
    shapes, encodings = broadcast_shapes(model), (model.encoding(), model.encoding())
    zero = encodings[1].get("zero_point", 0)

    def nonzero(value):
        return np.where(value == zero, zero + (1 if zero < 127 else -1), value)

    divides = op in ("DIV", "FLOOR_DIV", "FLOOR_MOD")
    inputs = [
        model.input(shapes[0], encodings[0]),
        model.input(shapes[1], encodings[1], nonzero if divides else None),
    ]
    output = model.encoding(4 * model.scale())
    if op == "DIV" and model.dtype == np.int32:
        # Dividing the lowest integer by -1 crashes TFLite Micro.
        model.domains[inputs[0]] = lambda x: np.maximum(x, 1 - 2**31)
    if op == "DIV" and model.dtype == np.int8:
        # TFLite Micro shifts by more than 31 bits when a quotient is small, so none is.
        output["scale"] = encodings[0]["scale"] / encodings[1]["scale"] / model.rng.uniform(1.1, 30)
        centre = encodings[0]["zero_point"]
        far = -128 if centre > 0 else 127
        model.domains[inputs[0]] = lambda x: np.where(abs(x.astype(int) - centre) < 33, far, x)
    options = {}
    if op in ("SUB", "MUL", "DIV"):
        options["fused_activation_function"] = model.pick(*ACTIVATIONS)
    model.node(op, inputs, np.broadcast_shapes(*shapes), output, **options)


@case("PRELU")
def prelu(model, op):
    shape = model.shape(4)
    slope_shape = [model.pick(size, 1) for size in shape[1:]]
    is_float = model.dtype == np.float32
    slopes = model.values(slope_shape, np.float32 if is_float else np.int8)
    encoding = {} if is_float else {"scale": model.scale(), "zero_point": model.between(-20, 20)}
    inputs = [model.input(shape, model.encoding()), model.builder.constant("a", slopes, **encoding)]
    model.node(op, inputs, shape, model.encoding())


@case("MAXIMUM MINIMUM LOGICAL_AND LOGICAL_OR")
def extreme(model, op):
    shapes, encoding = broadcast_shapes(model), model.encoding()
    inputs = [model.input(shape, encoding) for shape in shapes]
    model.node(op, inputs, np.broadcast_shapes(*shapes), encoding)


@case(COMPARISONS)
def comparison(model, op):
    shapes, shared = broadcast_shapes(model), model.encoding()
    other = model.pick(shared, model.encoding()) if model.dtype == np.int8 else shared
    inputs = [model.input(shapes[0], shared), model.input(shapes[1], other)]
    model.node(op, inputs, np.broadcast_shapes(*shapes), BOOL)


@case("SELECT_V2")
def select(model, op):
    shapes, encoding = broadcast_shapes(model, 3), model.encoding()
    inputs = map(model.input, shapes, (BOOL, encoding, encoding))
    model.node(op, list(inputs), np.broadcast_shapes(*shapes), encoding)


@case("ADD_N")
def add_n(model, op):
    shape, encoding = model.shape(model.between(1, 4)), model.encoding()
    inputs = [model.input(shape, encoding) for _ in range(model.between(2, 4))]
    model.node(op, inputs, shape, model.encoding(4 * model.scale()))


# The outputs whose encoding the operator fixes, as that of an int8 and the scale of an int16.
_FIXED_OUTPUTS = {
    "LOGISTIC": (1 / 256, -128),
    "TANH": (1 / 128, 0),
    "LOG_SOFTMAX": (1 / 16, 127),
    "L2_NORMALIZATION": (1 / 128, 0),
}


@case("ABS CEIL COS ELU EXP FLOOR HARD_SWISH LEAKY_RELU LOG LOGICAL_NOT NEG RELU RELU6 ROUND")
@case("RSQRT SIN SQRT SQUARE ZEROS_LIKE LOGISTIC TANH LOG_SOFTMAX L2_NORMALIZATION")
def unary(model, op):
    shape = [*model.shape(model.between(1, 3)), model.pick(1, 7, 100)]
    encoding = model.encoding(model.scale() * model.pick(1, 1, 4))
    output = encoding if op in ("RELU6", "ZEROS_LIKE") else model.pick(encoding, model.encoding())
    if op in _FIXED_OUTPUTS and encoding:
        output = dict(zip(("scale", "zero_point"), _FIXED_OUTPUTS[op], strict=True))
        output = {"scale": 2**-15} if model.dtype == np.int16 else output

    def in_domain(value):
        if op == "ROUND":
            return np.round(value * 4) / 4
        if op not in ("LOG", "SQRT", "RSQRT"):
            return value
        return np.maximum(value, encoding.get("zero_point", 0)) if encoding else abs(value) + 0.01

    options = {"alpha": model.pick(0.2, 0.01, 1.5, -0.3)} if op == "LEAKY_RELU" else {}
    if op == "L2_NORMALIZATION":
        options["fused_activation_function"] = "NONE"
    model.node(op, [model.input(shape, encoding, in_domain)], shape, output, **options)


def _any_encoding(model, dtype):
    if dtype == "float32":
        return {"dtype": dtype}
    zero_point = {"int8": model.between(-128, 127), "uint8": model.between(0, 255)}.get(dtype, 0)
    scale = model.scale() / (1 if np.dtype(dtype).itemsize == 1 else 256)
    return {"dtype": dtype, "scale": scale, "zero_point": zero_point}


@case("QUANTIZE DEQUANTIZE")
def quantize(model, op):
    targets = {"uint8": ["int8"], "int8": ["int8", "uint8", "int16", "int32"]}
    targets["int16"] = ["int8", "int16", "int32"]
    target = model.pick(*targets.get(model.dtype.name, ["int8", "int16"]))
    shape = [*model.shape(2), 50]

    def on_ties(value):
        """Whole 256ths fall on ties of the scales that are powers of two. TFLite Micro's result
        is undefined when the number of steps does not fit an int32."""
        return np.round(np.clip(value, -1000, 1000) * 256) / 256

    domain = on_ties if model.dtype == np.float32 else None
    x = model.input(shape, _any_encoding(model, model.dtype.name), domain)
    model.node(op, [x], shape, _any_encoding(model, target if op == "QUANTIZE" else "float32"))


@case("CAST")
def cast(model, op):
    shape, target = model.shape(3), model.pick("float32", "int32", "int16", "int8")
    model.node(op, [model.input(shape, {})], shape, {"dtype": target})


def _some_axes(model, rank):
    axes = model.rng.permutation(rank)[: model.between(1, rank)]
    return [int(axis) - model.pick(0, rank) for axis in axes]


# TFLite Micro starts from the last finite float, so it misses an infinity at that end.
_EXTREME_DOMAINS = {
    "REDUCE_MAX": lambda x: np.maximum(x, np.finfo(np.float32).min),
    "REDUCE_MIN": lambda x: np.minimum(x, np.finfo(np.float32).max),
}


@case("MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_ALL")
def reduce(model, op):
    shape = [model.length(7) for _ in range(model.between(1, 4))]
    axes, keep, encoding = _some_axes(model, len(shape)), model.pick(True, False), model.encoding()
    output = model.pick(encoding, model.encoding()) if op in ("MEAN", "SUM") else encoding
    reduced = np.zeros(shape).sum(tuple(axes), keepdims=keep).shape
    domain = _EXTREME_DOMAINS.get(op) if model.dtype == np.float32 else None
    inputs = [model.input(shape, encoding, domain), model.integers(axes)]
    model.node(op, inputs, reduced, output, keep_dims=keep)


@case("ARG_MAX ARG_MIN CUMSUM")
def along_axis(model, op):
    shape = model.shape(model.between(2, 4))
    axis = _some_axes(model, len(shape))[0]
    inputs = [model.input(shape, model.encoding()), model.integers([axis])]
    if op == "CUMSUM":
        options = {"exclusive": model.pick(True, False), "reverse": model.pick(True, False)}
        model.node(op, inputs, shape, model.encoding(4 * model.scale()), **options)
    else:
        model.node(op, inputs, np.delete(shape, axis), INDEX, output_type="INT32")


@case("TRANSPOSE_CONV")
def transpose_conv(model, op):
    after, size, before, options = model.window(dilated=False)
    batches, depth, channels = model.between(1, 2), model.length(6), model.length(4)
    shapes = [batches, *before, depth], [channels, *size, depth], [batches, *after, channels]
    model.weighted(op, shapes, 0, **options)


@case("BATCH_MATMUL")
def batch_matmul(model, op):
    batches = [shape[: model.pick(0, 3, 3)] for shape in broadcast_shapes(model, rank=3)]
    if len(batches[0]) != len(batches[1]) and all(batches):
        batches[1] = batches[0]
    rows, depth, columns = model.length(6), model.length(20), model.length(6)
    adjoints = {"adj_x": model.pick(True, False), "adj_y": model.pick(True, False)}
    matrices = (
        [rows, depth][:: -1 if adjoints["adj_x"] else 1],
        [depth, columns][:: -1 if adjoints["adj_y"] else 1],
    )
    inputs = [
        model.input([*b, *m], model.encoding()) for b, m in zip(batches, matrices, strict=True)
    ]
    shape = [*np.broadcast_shapes(*batches), rows, columns]
    model.node(op, inputs, shape, model.encoding(32 * model.scale()), **adjoints)


def _move(model, op, shape, others, output_shape, **options):
    """A node whose first input is the data, and whose other inputs are constant integers."""
    encoding = model.encoding()
    inputs = [model.input(shape, encoding), *map(model.integers, others)]
    model.node(op, inputs, output_shape, encoding, **options)


@case("SQUEEZE EXPAND_DIMS")
def unit_axes(model, op):
    shape = [model.between(2, 4) for _ in range(model.between(1, 3))]
    axis = model.between(-len(shape) - 1, len(shape))
    expanded = np.expand_dims(np.zeros(shape), axis).shape
    if op == "SQUEEZE":
        _move(model, op, expanded, [], shape, squeeze_dims=model.pick([axis], []))
    else:
        _move(model, op, shape, [[axis]], expanded)


@case("TRANSPOSE")
def transpose(model, op):
    shape = model.shape(model.between(1, 5))
    order = model.rng.permutation(len(shape))
    _move(model, op, shape, [order], np.take(shape, order))


@case("REVERSE_V2")
def reverse(model, op):
    shape = model.shape(model.between(1, 4))
    first = model.between(0, len(shape) - 1)
    _move(model, op, shape, [range(first, model.between(first + 1, len(shape)))], shape)


@case("BROADCAST_TO")
def broadcast_to(model, op):
    shapes = broadcast_shapes(model)
    full = np.broadcast_shapes(*shapes)
    _move(model, op, shapes[0], [full], full)


@case("BROADCAST_ARGS")
def broadcast_args(model, op):
    shapes = broadcast_shapes(model)
    inputs = [model.input([len(shape)], {}, lambda _, shape=shape: shape) for shape in shapes]
    model.node(op, inputs, [max(map(len, shapes))], {})


@case("FILL")
def fill(model, op):
    shape, encoding = model.shape(model.between(1, 4)), model.encoding()
    model.node(op, [model.integers(shape), model.input([], encoding)], shape, encoding)


@case("SHAPE")
def shape_of(model, op):
    shape = model.shape(model.between(1, 4))
    model.node(op, [model.input(shape, model.encoding())], [len(shape)], INDEX, out_type="INT32")


@case("CONCATENATION PACK UNPACK SPLIT_V")
def pieces(model, op):
    shape, encoding = model.shape(model.between(2, 4)), model.encoding()
    axis, count = _some_axes(model, len(shape))[0], model.between(1, 4)
    stacked = op in ("PACK", "UNPACK")
    sizes = [1 if stacked else model.between(1, 3) for _ in range(count)]
    shape[axis] = sum(sizes)
    parts = [part.shape for part in np.split(np.zeros(shape), np.cumsum(sizes)[:-1], axis)]
    parts = [np.delete(part, axis).tolist() if stacked else part for part in parts]
    if op in ("CONCATENATION", "PACK"):
        options = {"values_count": count} if stacked else {}
        inputs = [model.input(part, encoding) for part in parts]
        model.node(op, inputs, shape, encoding, axis=axis, **options)
        return
    outputs = [model.builder.tensor("piece", part, model.dtype, **encoding) for part in parts]
    x = model.input(shape, encoding)
    if stacked:
        model.builder.node(op, [x], outputs, axis=axis, num=count)
    else:
        model.builder.node(
            op, [x, model.integers(sizes), model.integers([axis])], outputs, num_splits=count
        )


@case("SLICE DYNAMIC_UPDATE_SLICE")
def part(model, op):
    shape, encoding = [size + 1 for size in model.shape(model.between(1, 4))], model.encoding()
    sizes = [model.between(1, size) for size in shape]
    room = np.subtract(shape, sizes)
    x = model.input(shape, encoding)
    if op == "DYNAMIC_UPDATE_SLICE":
        start = model.input([len(shape)], INDEX, lambda value: value % 7 - 2)
        model.node(op, [x, model.input(sizes, encoding), start], shape, encoding)
    elif model.pick(True, False):
        start = model.input([len(shape)], INDEX, lambda value: value % (room + 1))
        model.node(op, [x, start, model.integers(sizes)], sizes, encoding)
    else:
        start = model.rng.integers(room + 1)
        asked = np.where(start == room, -1, sizes)
        model.node(op, [x, model.integers(start), model.integers(asked)], sizes, encoding)


@case("STRIDED_SLICE")
def strided_slice(model, op):
    shape = [model.between(1, 6) for _ in range(model.between(1, 4))]
    bounds, key, masks = [], [], {"begin_mask": 0, "end_mask": 0, "shrink_axis_mask": 0}
    for axis, size in enumerate(shape):
        while True:
            begin, end = model.between(-8, 8), model.between(-8, 8)
            stride, mask = model.pick(1, 1, 2, 3, -1, -2), model.pick(None, None, *masks)
            taken = slice(
                None if mask == "begin_mask" else begin, None if mask == "end_mask" else end, stride
            )
            if mask == "shrink_axis_mask":
                taken = begin = model.between(-size, size - 1)
                end, stride = begin + 1, 1
            if np.arange(size)[taken].size:
                break
        if mask:
            masks[mask] |= 1 << axis
        bounds.append((begin, end, stride))
        key.append(taken)
    _move(model, op, shape, np.transpose(bounds), np.zeros(shape)[tuple(key)].shape, **masks)


@case("GATHER GATHER_ND EMBEDDING_LOOKUP")
def gather(model, op):
    shape, encoding = model.shape(model.between(2, 4)), model.encoding()
    x, picks = model.input(shape, encoding), model.shape(model.between(1, 2))
    axis = model.between(0, len(shape) - 1)
    if op == "GATHER":
        batches = model.between(0, axis)
        indices = model.input(shape[:batches] + picks, INDEX, lambda value: value % shape[axis])
        options = {"axis": axis - model.pick(0, len(shape)), "batch_dims": batches}
        model.node(op, [x, indices], shape[:axis] + picks + shape[axis + 1 :], encoding, **options)
    elif op == "GATHER_ND":
        indices = model.input([*picks, axis + 1], INDEX, lambda value: value % shape[: axis + 1])
        model.node(op, [x, indices], picks + shape[axis + 1 :], encoding)
    else:
        indices = model.input(picks[:1], INDEX, lambda value: value % shape[0])
        model.node(op, [indices, x], picks[:1] + shape[1:], encoding)


@case("PAD PADV2 MIRROR_PAD")
def pad(model, op):
    shape, encoding = [size + 1 for size in model.shape(model.between(1, 4))], model.encoding()
    amounts = model.rng.integers(shape, size=(2, len(shape))).T
    inputs = [model.input(shape, encoding), model.integers(amounts)]
    if op == "PADV2":
        inputs.append(model.input([1], encoding))
    options = {"mode": model.pick("REFLECT", "SYMMETRIC")} if op == "MIRROR_PAD" else {}
    model.node(op, inputs, (shape + amounts.sum(axis=1)).tolist(), encoding, **options)


@case("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR")
def resize(model, op):
    batches, channels = model.between(1, 2), model.between(1, 3)
    before, after = ([model.length(13), model.length(13)] for _ in range(2))
    option = model.pick("align_corners", "half_pixel_centers", None)
    options = {"align_corners": False, **({option: True} if option else {})}
    _move(model, op, [batches, *before, channels], [after], [batches, *after, channels], **options)


@case("SPACE_TO_DEPTH DEPTH_TO_SPACE")
def depth(model, op):
    (batches, height, width, channels), block = model.shape(4), model.between(1, 3)
    shapes = (
        [batches, height * block, width * block, channels],
        [batches, height, width, channels * block**2],
    )
    before, after = shapes[:: 1 if op == "SPACE_TO_DEPTH" else -1]
    _move(model, op, before, [], after, block_size=block)


@case("SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND")
def batch(model, op):
    axes, (batches, channels) = model.between(1, 2), model.shape(2)
    block, counts = model.shape(axes), [size + 2 for size in model.shape(axes)]
    # TFLite Micro pads with whatever its arena held.
    amounts = model.rng.integers(1 if op == "SPACE_TO_BATCH_ND" else 2, size=(axes, 2))
    image = [batches, *(np.multiply(block, counts) - amounts.sum(axis=1)).tolist(), channels]
    shapes = image, [batches * math.prod(block), *counts, channels]
    before, after = shapes[:: 1 if op == "SPACE_TO_BATCH_ND" else -1]
    _move(model, op, before, [block, amounts], after)
