"""The shapes of an operator's outputs, from its inputs. The lowerings check them again."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from nodestep_server.model.graph import Node
from nodestep_server.model.importers.tflite.custom import DETECTION
from nodestep_server.model.importers.tflite.folding import integers, strided_index, value_of

Shape = tuple[int, ...]
_Rule = Callable[..., Sequence[int]]
"""Takes the node, then the shape of each input."""

_RULES: dict[str, Callable[..., list[Sequence[int]]]] = {}


def output_shapes(node: Node) -> list[Shape] | None:
    """None if there is no rule. Operands that do not fit raise whatever numpy or Python raises."""
    if node.op not in _RULES:
        return None
    shapes = _RULES[node.op](node, *(tensor.shape if tensor else () for tensor in node.inputs))
    return [tuple(map(int, shape)) for shape in shapes]


def _shapes(ops: str) -> Callable[[_Rule], _Rule]:
    """Registers the rule of operators whose outputs all have one shape."""

    def register(rule: _Rule) -> _Rule:
        for op in ops.split():
            _RULES[op] = lambda node, *inputs: [rule(node, *inputs)] * len(node.outputs)
        return rule

    return register


def _replaced(shape: Shape, axis: int, *sizes: int) -> Shape:
    axis = range(len(shape))[axis]
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def _inserted(shape: Shape, axis: int, size: int) -> Shape:
    axis = range(len(shape) + 1)[axis]
    return (*shape[:axis], size, *shape[axis:])


@_shapes("""
    ABS ADD_N CAST CEIL COS CUMSUM DENSIFY DEQUANTIZE DYNAMIC_UPDATE_SLICE ELU EXP FLOOR GELU
    HARD_SWISH L2_NORMALIZATION LEAKY_RELU LOCAL_RESPONSE_NORMALIZATION LOG LOG_SOFTMAX LOGICAL_NOT
    LOGISTIC NEG QUANTIZE RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 REVERSE_SEQUENCE REVERSE_V2 ROUND
    RSQRT SIGN SIN SOFTMAX SQRT SQUARE TANH ZEROS_LIKE
""")
def _same(node: Node, x: Shape, *_: Shape) -> Shape:
    return x


@_shapes("""
    ADD ATAN2 DIV EQUAL FLOOR_DIV FLOOR_MOD GREATER GREATER_EQUAL LESS LESS_EQUAL LOGICAL_AND
    LOGICAL_OR MAXIMUM MINIMUM MUL NOT_EQUAL POW PRELU SELECT_V2 SQUARED_DIFFERENCE SUB
""")
def _broadcast(node: Node, *inputs: Shape) -> Shape:
    return np.broadcast_shapes(*inputs)


def _windows(node: Node, letters: str, image: Shape, window: Shape) -> list[int]:
    def count(letter: str, size: int, taps: int) -> int:
        if node.attrs["padding"] == "VALID":
            size -= (taps - 1) * node.attrs.get(f"dilation_{letter}_factor", 1)
        return int(-(-size // node.attrs[f"stride_{letter}"]))

    return [count(*each) for each in zip(letters, image[1:-1], window, strict=True)]


@_shapes("CONV_2D DEPTHWISE_CONV_2D")
def _convolution(node: Node, x: Shape, weights: Shape, *_: Shape) -> Shape:
    channels = weights[0 if node.op == "CONV_2D" else 3]
    return (x[0], *_windows(node, "hw", x, weights[1:3]), channels)


@_shapes("CONV_3D")
def _convolution_3d(node: Node, x: Shape, weights: Shape, *_: Shape) -> Shape:
    return (x[0], *_windows(node, "dhw", x, weights[:3]), weights[4])


@_shapes("AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D")
def _pool(node: Node, x: Shape) -> Shape:
    window = node.attrs["filter_height"], node.attrs["filter_width"]
    return (x[0], *_windows(node, "hw", x, window), x[3])


@_shapes("FULLY_CONNECTED")
def _dense(node: Node, x: Shape, weights: Shape, *_: Shape) -> Shape:
    rows = x[:-1] if node.attrs["keep_num_dims"] else (math.prod(x) // weights[1],)
    return (*rows, weights[0])


@_shapes("BATCH_MATMUL")
def _matrices(node: Node, a: Shape, b: Shape) -> Shape:
    rows, columns = a[-1 if node.attrs["adj_x"] else -2], b[-2 if node.attrs["adj_y"] else -1]
    return (*np.broadcast_shapes(a[:-2], b[:-2]), rows, columns)


@_shapes("MEAN REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD SUM ARG_MAX ARG_MIN")
def _reduction(node: Node, x: Shape, _: Shape) -> list[int]:
    axes = {range(len(x))[axis] for axis in integers(node, 1)}
    if node.attrs.get("keep_dims"):
        return [1 if axis in axes else size for axis, size in enumerate(x)]
    return [size for axis, size in enumerate(x) if axis not in axes]


@_shapes("RESHAPE")
def _reshape(node: Node, x: Shape, new: Shape = ()) -> list[int]:
    sizes = integers(node, 1) if len(new) == 1 else node.attrs["new_shape"]
    count: int = math.prod(x)
    if count and sizes in ([], [0]):
        # Old converters wrote no shape at all, or [0] for a scalar.
        return list(node.outputs[0].shape)
    return _with_remainder(sizes, count // max(-math.prod(sizes), 1))


def _with_remainder(sizes: list[int], remainder: int) -> list[int]:
    return [remainder if size == -1 else size for size in sizes]


@_shapes("SQUEEZE")
def _squeeze(node: Node, x: Shape) -> list[int]:
    axes = {range(len(x))[axis] for axis in node.attrs["squeeze_dims"]} or range(len(x))
    return [size for axis, size in enumerate(x) if size != 1 or axis not in axes]


@_shapes("CONCATENATION")
def _concatenation(node: Node, *pieces: Shape) -> Shape:
    axis = node.attrs["axis"]
    return _replaced(pieces[0], axis, sum(piece[axis] for piece in pieces))


@_shapes("SPLIT")
def _split(node: Node, _: Shape, x: Shape) -> Shape:
    (axis,) = integers(node, 0)
    return _replaced(x, axis, x[axis] // len(node.outputs))


def _split_by_sizes(node: Node, x: Shape, *_: Shape) -> list[Sequence[int]]:
    sizes, (axis,) = integers(node, 1), integers(node, 2)
    return [_replaced(x, axis, size) for size in _with_remainder(sizes, x[axis] - sum(sizes) - 1)]


@_shapes("SLICE")
def _slice(node: Node, x: Shape, *_: Shape) -> list[int]:
    sizes = enumerate(integers(node, 2))
    return [x[axis] - integers(node, 1)[axis] if size == -1 else size for axis, size in sizes]


@_shapes("GATHER")
def _gather(node: Node, x: Shape, indices: Shape) -> Shape:
    return _replaced(x, node.attrs["axis"], *indices[node.attrs["batch_dims"] :])


@_shapes("PAD PADV2 MIRROR_PAD")
def _pad(node: Node, x: Shape, *_: Shape) -> list[int]:
    return list(np.add(x, value_of(node.inputs[1]).sum(axis=1)))


@_shapes("SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND")
def _space_and_batch(node: Node, x: Shape, *_: Shape) -> Shape:
    block, margins = integers(node, 1), value_of(node.inputs[2]).sum(axis=1)
    image, rest = np.array(x[1 : len(block) + 1]), x[len(block) + 1 :]
    if node.op == "SPACE_TO_BATCH_ND":
        return (x[0] * math.prod(block), *(image + margins) // block, *rest)
    return (x[0] // math.prod(block), *image * block - margins, *rest)


@_shapes("SPACE_TO_DEPTH DEPTH_TO_SPACE")
def _space_and_depth(node: Node, x: Shape) -> Shape:
    (batches, height, width, depth), block = x, node.attrs["block_size"]
    if node.op == "SPACE_TO_DEPTH":
        return (batches, height // block, width // block, depth * block**2)
    return (batches, height * block, width * block, depth // block**2)


@_shapes("RANGE")
def _range(node: Node, *_: Shape) -> Shape:
    start, limit, step = (value_of(each).reshape(()) for each in node.inputs)
    return (math.ceil((limit - start) / step),)


def _detections(node: Node, *_: Shape) -> list[Sequence[int]]:
    count = node.attrs["max_detections"] * node.attrs["max_classes_per_detection"]
    return [(1, count, 4), (1, count), (1, count), (1,)]


def _selections(node: Node, *_: Shape) -> list[Sequence[int]]:
    return [*[integers(node, 2)] * (len(node.outputs) - 1), ()]


_ONE_LINERS: dict[str, _Rule] = {
    "BROADCAST_ARGS": lambda node, a, b: max(a, b),
    "BROADCAST_TO": lambda node, *_: integers(node, 1),
    "EMBEDDING_LOOKUP": lambda node, indices, table: (*indices, *table[1:]),
    "EXPAND_DIMS": lambda node, x, _: _inserted(x, integers(node, 1)[0], 1),
    "FILL TRANSPOSE_CONV CONV_3D_TRANSPOSE": lambda node, *_: integers(node, 0),
    "GATHER_ND": lambda node, x, indices: (*indices[:-1], *x[indices[-1] :]),
    "ONE_HOT": lambda node, x, *_: _inserted(x, node.attrs["axis"], integers(node, 1)[0]),
    "PACK": lambda node, *pieces: _inserted(pieces[0], node.attrs["axis"], len(pieces)),
    "RANK": lambda node, x: (),
    "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR": lambda node, x, _: (x[0], *integers(node, 1), x[3]),
    "SCATTER_ND": lambda node, *_: integers(node, 2),
    "SELECT": lambda node, condition, a, b: a,
    "SHAPE": lambda node, x: (len(x),),
    "STRIDED_SLICE": lambda node, x, *_: np.broadcast_to(0, x)[strided_index(node)].shape,
    "TILE": lambda node, x, _: list(np.multiply(x, integers(node, 1))),
    "TOPK_V2": lambda node, x, _: (*x[:-1], *integers(node, 1)),
    "TRANSPOSE": lambda node, x, _: [x[axis] for axis in integers(node, 1)],
    "UNIDIRECTIONAL_SEQUENCE_LSTM": lambda node, *inputs: (*inputs[0][:2], inputs[8][-1]),
    "UNPACK": lambda node, x: _replaced(x, node.attrs["axis"]),
}
for _ops, _rule in _ONE_LINERS.items():
    _shapes(_ops)(_rule)

_RULES |= {
    DETECTION: _detections,
    "NON_MAX_SUPPRESSION_V4": _selections,
    "NON_MAX_SUPPRESSION_V5": _selections,
    "SPLIT_V": _split_by_sizes,
    "WHILE": lambda node, *variables: list(variables),
}
