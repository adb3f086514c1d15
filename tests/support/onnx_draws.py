"""Draws single ONNX nodes: their attributes, shapes, types and awkward values."""

import math
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np
import onnx
from onnx import helper, numpy_helper

from support.awkward_values import awkward_values
from support.onnx_models import ints
from support.resize_formula import ROUNDINGS, nearest_pixels

GENERATORS = {}
NEVER_FOLDED = {
    *("MaxPool", "Resize", "Upsample", "If", "NonMaxSuppression", "TopK"),
    *("ConvInteger", "DynamicQuantizeLinear", "MatMulInteger", "QLinearConv", "QLinearMatMul"),
}
TYPES = (
    *("float32", "float64", "bool", "int8", "uint8", "int16", "uint16"),
    *("int32", "uint32", "int64", "uint64"),
)


@dataclass
class Case:
    op: str
    operands: list
    """The leading inputs, which may be fed in a run."""
    settings: list
    """The inputs after those, which must be constants. None is one that is left out."""
    attributes: dict
    outputs: int = 1
    tolerance: float = 0
    """Relative, and also absolute as a share of `magnitude`."""
    magnitude: float = 1
    expected: list = field(default_factory=list)
    """Given where ONNX Runtime departs from the specification."""
    rows: int = 0
    """The bound of a NonMaxSuppression."""


class Draw:
    """The random choices for one node, whose main operand has `dtype`."""

    def __init__(self, rng, op, opset, dtype):
        self.rng, self.op, self.opset, self.dtype = rng, op, opset, np.dtype(dtype)
        self.schema = onnx.defs.get_schema(op, opset)
        self.is_float = self.dtype.kind == "f"

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def number(self, low, high):
        return int(self.rng.integers(low, high, endpoint=True))

    def sizes(self, count, low=1, high=4):
        return [self.number(low, high) for _ in range(count)]

    def shape(self, least_rank=0):
        """One axis may be long enough to fill a few vectors and leave a remainder."""
        shape = self.sizes(self.number(least_rank, 4))
        if shape and self.pick(True, False):
            shape[self.number(0, len(shape) - 1)] = self.number(5, 40)
        return shape

    def broadcastable(self, shape):
        return [self.pick(size, size, 1) for size in shape[self.number(0, len(shape)) :]]

    def signed(self, axis, rank):
        return axis - self.pick(0, rank) if self.opset >= 11 else axis

    def axis(self, rank):
        return self.signed(self.number(0, rank - 1), rank)

    def axes(self, rank):
        chosen = self.rng.permutation(rank)[: self.number(1, rank)]
        return [self.signed(int(axis), rank) for axis in chosen]

    def values(self, shape, dtype=None, finite=False):
        return np.asarray(awkward_values(self.rng, shape, dtype or self.dtype, finite=finite))

    def terms(self, shape):
        """Values whose sums and products do not overflow, which ONNX leaves undefined."""
        if self.is_float:
            return self.values(shape, finite=True)
        return np.asarray(self.values(shape) % 7 - 3 * (self.dtype.kind == "i"), self.dtype)

    def options(self, **choices):
        """Picks each attribute that this opset knows, or leaves it at its default."""
        picked = {name: self.pick(None, *values, *values) for name, values in choices.items()}
        return {k: v for k, v in picked.items() if v is not None and k in self.schema.attributes}

    def case(self, *operands, settings=(), outputs=1, tolerance=0, magnitude=1, **attributes):
        operands, settings = list(operands), list(settings)
        return Case(self.op, operands, settings, attributes, outputs, tolerance, magnitude)

    def with_list(self, x, name, values, **others):
        """For a list of integers that is an attribute in old opsets and an input in new ones."""
        if values is None:
            return self.case(x, **others)
        if name in self.schema.attributes:
            return self.case(x, **{name: values}, **others)
        return self.case(x, settings=[ints(*values)], **others)


def allowed_types(op, opset):
    """Those of the operand that decides the type, by ONNX's schema."""
    schema = onnx.defs.get_schema(op, opset)
    of_output = op in ("Constant", "ConstantOfShape", "Where")
    allowed = (schema.outputs if of_output else schema.inputs)[0].types
    names = {"float32": "float", "float64": "double"}
    return [name for name in TYPES if f"tensor({names.get(name, name)})" in allowed]


def draws(*ops):
    def register(generator):
        GENERATORS.update(dict.fromkeys(ops, generator))
        return generator

    return register


def peak(*arrays):
    return math.prod(float(np.abs(each.astype(float)).max(initial=1)) for each in arrays)


@draws("Abs", "Ceil", "Floor", "Identity", "IsInf", "IsNaN", "Neg", "Not", "Reciprocal", "Relu")
@draws("Round", "Sign", "Size", "Sqrt")
def exact_unary(draw):
    x = draw.values(draw.shape())
    if draw.op.startswith("Is") and x.size:
        x.flat[0] = np.nan
    return draw.case(x, **draw.options(detect_positive=(0, 1), detect_negative=(0, 1)))


@draws("Cos", "Elu", "Erf", "Exp", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Log", "Mish")
@draws("Sigmoid", "Sin", "Softplus", "Tanh")
def rounded_unary(draw):
    options = draw.options(alpha=(0.0, 0.3, -2.0), beta=(0.0, 0.7), approximate=("none", "tanh"))
    x = draw.values(draw.shape())
    if draw.op == "HardSwish":
        # The kernel multiplies before it divides by six, as TFLite does, and overflows sooner.
        x[x == np.finfo(x.dtype).max] = 5e37
    return draw.case(x, tolerance=2e-6, **options)


@draws("Add", "And", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Mul", "Or")
@draws("Sub", "Xor")
def binary(draw):
    shape = draw.shape()
    return draw.case(*(draw.values(draw.pick(shape, draw.broadcastable(shape))) for _ in "ab"))


@draws("Div", "Mod")
def division(draw):
    case = binary(draw)
    a, b = case.operands
    if not draw.is_float:
        # Both of these trap.
        b[b == 0] = 3
        if draw.dtype.kind == "i" and (a == np.iinfo(a.dtype).min).any():
            b[b == -1] = -3
    if draw.op == "Mod":
        case.attributes["fmod"] = 1 if draw.is_float else draw.pick(0, 1)
    return case


@draws("Max", "Min", "Sum")
def variadic(draw):
    shape, count = draw.shape(), draw.number(1, 4 if draw.op == "Sum" else 2)
    if count == 2 and draw.opset > 7:
        return binary(draw)
    operands = [draw.values(shape, finite=count > 2) for _ in range(count)]
    if count <= 2:
        return draw.case(*operands)
    return draw.case(*operands, tolerance=1e-6, magnitude=max(map(peak, operands)))


@draws("Pow")
def power(draw):
    shape = draw.shape()
    if not draw.is_float:
        return draw.case(draw.terms(shape), np.asarray(np.abs(draw.terms(shape))))
    common = np.array(draw.pick(2, 3, 0.5, -1, 0), draw.dtype)
    exponent = draw.pick(common, draw.values(draw.broadcastable(shape)))
    return draw.case(draw.values(shape), exponent, tolerance=1e-6, magnitude=1e-30)


@draws("PRelu")
def prelu(draw):
    shape = draw.shape(1)
    return draw.case(draw.values(shape), draw.terms(draw.broadcastable(shape)))


@draws("Where")
def where(draw):
    shape = draw.shape()
    condition, a, b = (draw.pick(shape, draw.broadcastable(shape)) for _ in range(3))
    return draw.case(draw.values(condition, "bool"), draw.values(a), draw.values(b))


@draws("Clip")
def clip(draw):
    x = draw.values(draw.shape())
    bounds = {name: draw.pick(None, draw.values([]), draw.values([])) for name in ("min", "max")}
    if draw.opset >= 11:
        return draw.case(x, settings=bounds.values())
    # In these opsets ONNX Runtime refuses bounds that cross.
    ordered = zip(bounds, np.sort(draw.values([2], np.float32)).tolist(), strict=True)
    return draw.case(x, **{name: value for name, value in ordered if bounds[name] is not None})


@draws("Cast", "CastLike")
def cast(draw):
    x, to = draw.values(draw.shape()), np.dtype(draw.pick("float32", *TYPES[2:-1]))
    if draw.is_float and to.kind in "iu":
        # A float that the type cannot hold gives an undefined result.
        x[(x <= np.iinfo(to).min - 1) | (x >= np.iinfo(to).max)] = 1.5
    if draw.op == "CastLike":
        return draw.case(x, np.zeros(1, to))
    return draw.case(x, to=helper.np_dtype_to_tensor_dtype(to))


@draws("QuantizeLinear", "DequantizeLinear")
def quantization(draw):
    x, stored, options, shape = draw.values(draw.shape(1)), draw.dtype, {}, []
    if draw.op == "QuantizeLinear":
        x = x.astype(np.float32)  # ONNX Runtime has no other type, and the reference wraps.
        stored = draw.pick("int8", "uint8", *(("int16", "uint16") if draw.opset >= 21 else ()))
    if draw.opset >= 13 and draw.pick(True, False):
        options["axis"] = draw.axis(x.ndim)
        shape = [x.shape[options["axis"]]]
    scale = np.asarray(draw.rng.choice([0.1, 0.5, 1, 2, 1 / 255, 1e-8], shape), np.float32)
    if stored == "int32" or not draw.number(0, 3):
        if draw.op == "QuantizeLinear" and draw.opset >= 21:
            options["output_dtype"] = helper.np_dtype_to_tensor_dtype(np.dtype(stored))
        return draw.case(x, scale, **options)
    return draw.case(x, scale, draw.values(shape, stored), **options)


@draws("Constant")
def constant(draw):
    return draw.case(value=numpy_helper.from_array(draw.values(draw.shape())))


@draws("ConstantOfShape")
def constant_of_shape(draw):
    value = numpy_helper.from_array(draw.values([1]))
    return draw.case(settings=[ints(*draw.shape())], value=value)


@draws("Range")
def counting(draw):
    dtype = np.int32 if draw.dtype == np.int16 else draw.dtype  # onnx infers no shape for int16.
    unit = draw.pick(1, 0.25, 0.1) if draw.is_float else 1
    first = draw.pick(0, 2**53 + 1) if draw.dtype == np.int64 else 0
    start, limit = (first + draw.number(-20, 20) for _ in range(2))
    bounds = [np.array(x * unit, dtype) for x in (start, limit, draw.pick(1, 3, -1, -7))]
    return draw.case(settings=bounds, tolerance=1e-5 if unit == 0.1 else 0)


@draws("Trilu")
def triangle(draw):
    diagonal = draw.pick([], [np.array(draw.number(-5, 5))])
    return draw.case(draw.values(draw.shape(2)), settings=diagonal, **draw.options(upper=(0, 1)))


@draws("Shape")
def shape_of(draw):
    return draw.case(
        draw.values(draw.shape()), **draw.options(start=range(-6, 6), end=range(-6, 6))
    )


@draws("Dropout")
def dropout(draw):
    # Before opset 12 the mask is undefined in inference.
    outputs = draw.pick(1, 2) if draw.opset >= 12 else 1
    return draw.case(draw.values(draw.shape()), outputs=outputs, **draw.options(ratio=(0.3,)))


@draws("Flatten")
def flatten(draw):
    x = draw.values(draw.shape(1))
    return draw.case(x, axis=draw.pick(draw.axis(x.ndim), x.ndim))


@draws("Reshape")
def reshape(draw):
    x = draw.values(draw.shape(1))
    shape = draw.pick([-1], [0, -1], [1, -1, x.shape[0]], x.shape[::-1])
    return draw.case(x, settings=[ints(*shape)])


@draws("Squeeze", "Unsqueeze")
def squeeze(draw):
    shape = draw.shape(1)
    axes = draw.axes(len(shape))
    for axis in axes:
        shape[axis] = 1
    if draw.op == "Squeeze":
        return draw.with_list(draw.values(shape), "axes", draw.pick(axes, axes, None))
    return draw.with_list(draw.values(np.delete(shape, axes).tolist()), "axes", axes)


@draws("Transpose")
def transpose(draw):
    x = draw.values(draw.shape(1))
    return draw.case(x, **draw.options(perm=[draw.rng.permutation(x.ndim).tolist()]))


@draws("Expand")
def expand(draw):
    shape = draw.shape(1)
    x = draw.values(draw.broadcastable(shape))
    return draw.case(x, settings=[ints(*draw.pick(shape, draw.broadcastable(shape)))])


@draws("Tile")
def tile(draw):
    x = draw.values(draw.sizes(draw.number(1, 3)))
    return draw.case(x, settings=[ints(*draw.sizes(x.ndim, 1, 3))])


@draws("Slice")
def slicing(draw):
    x = draw.values(draw.shape(1))
    axes = draw.axes(x.ndim)
    starts, ends = ([draw.pick(-(2**63), 99, -99, *range(-5, 6)) for _ in axes] for _ in "se")
    if draw.opset < 10:
        return draw.case(x, starts=starts, ends=ends, axes=axes)
    steps = [draw.pick(1, 2, -1, -3, 100) for _ in axes]
    return draw.case(x, settings=[ints(*each) for each in (starts, ends, axes, steps)])


@draws("DepthToSpace", "SpaceToDepth")
def blocks(draw):
    block = draw.number(1, 3)
    grown = (1, block**2, 1, 1) if draw.op == "DepthToSpace" else (1, 1, block, block)
    x = draw.values(np.multiply(draw.sizes(4, 1, 3), grown))
    return draw.case(x, blocksize=block, **draw.options(mode=("DCR", "CRD")))


@draws("Concat")
def concat(draw):
    shape = draw.shape(1)
    axis, parts = draw.axis(len(shape)), []
    for shape[axis] in draw.sizes(draw.number(1, 4), 0, 3):
        parts.append(draw.values(shape))
    return draw.case(*parts, axis=axis)


@draws("Split")
def split(draw):
    shape, parts = draw.shape(1), draw.sizes(draw.number(1, 3))
    axis, count = draw.axis(len(shape)), len(parts)
    if draw.pick(True, False):
        shape[axis] = sum(parts)
        return draw.with_list(draw.values(shape), "split", parts, outputs=count, axis=axis)
    shape[axis] = 3 * count - (draw.number(0, count - 1) if draw.opset >= 18 else 0)
    options = {"num_outputs": count} if draw.opset >= 18 else {}
    return draw.case(draw.values(shape), outputs=count, axis=axis, **options)


@draws("Gather", "GatherElements")
def gather(draw):
    x = draw.values(draw.shape(1))
    axis, picks = draw.axis(x.ndim), draw.sizes(draw.number(0, 2))
    if draw.op == "GatherElements":
        picks = [draw.number(1, size) for size in x.shape]
        picks[axis] = draw.number(1, 70)
    least = -x.shape[axis] if draw.opset >= 11 else 0
    indices = draw.rng.integers(least, x.shape[axis], picks, draw.pick(np.int32, np.int64))
    return draw.case(x, np.asarray(indices), axis=axis)


@draws("GatherND")
def gather_nd(draw):
    x = draw.values(draw.shape(1))
    batch = draw.number(0, x.ndim - 1) if draw.opset >= 12 else 0
    limits = ints(*x.shape[batch:][: draw.number(1, 4)])
    rows = [*x.shape[:batch], *draw.sizes(draw.number(0, 2)), len(limits)]
    options = {"batch_dims": batch} if batch else {}
    return draw.case(x, draw.rng.integers(-limits, limits, rows), **options)


@draws("ScatterND")
def scatter_nd(draw):
    x = draw.values(draw.shape(1))
    limits = x.shape[: draw.number(1, x.ndim)]
    places = draw.rng.permutation(math.prod(limits))[: draw.number(1, 5)]
    indices = np.stack(np.unravel_index(places, limits), axis=1) - draw.pick(0, ints(*limits))
    return draw.case(x, indices, draw.values([len(places), *x.shape[len(limits) :]]))


@draws("Pad")
def pad(draw):
    x = draw.values(draw.sizes(draw.number(1, 4), 3, 5))
    mode = draw.pick("constant", "reflect", "edge", "wrap" if draw.opset >= 19 else "constant")
    axes = draw.pick(None, draw.axes(x.ndim)) if draw.opset >= 18 else None
    pads = draw.sizes(2 * len(axes or x.shape), -1 if mode == "constant" else 0, 2)
    if draw.opset < 11:
        return draw.case(x, pads=pads, mode=mode, **draw.options(value=(1.5, -np.inf)))
    settings = [ints(*pads), draw.pick(None, draw.values([])), *([ints(*axes)] if axes else [])]
    return draw.case(x, settings=settings, mode=mode)


@draws("ReduceL1", "ReduceL2", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum")
@draws("ReduceSumSquare")
def reduction(draw):
    options = draw.options(keepdims=(0, 1), noop_with_empty_axes=(0, 1))
    if draw.op in ("ReduceMax", "ReduceMin"):
        x = draw.values(draw.shape(1))
    elif draw.op == "ReduceMean" and draw.dtype == np.int32:
        x = draw.values(draw.shape(1))  # The mean fits, although the sum may not.
    else:
        x = draw.terms(draw.sizes(2, 1, 3) if draw.op == "ReduceProd" else draw.shape(1))
        options |= {"tolerance": 2e-5, "magnitude": peak(x)}
    return draw.with_list(x, "axes", draw.pick(None, draw.axes(x.ndim)), **options)


@draws("ArgMax", "ArgMin")
def arg_extreme(draw):
    x = draw.values(draw.shape(1))
    options = draw.options(axis=[draw.axis(x.ndim)], keepdims=(0, 1), select_last_index=(0, 1))
    return draw.case(x, **options)


@draws("CumSum")
def cumsum(draw):
    x = draw.terms(draw.shape(1))
    axis = np.array(draw.axis(x.ndim), draw.pick(np.int32, np.int64))
    options = draw.options(exclusive=(0, 1), reverse=(0, 1))
    return draw.case(x, settings=[axis], tolerance=1e-5, magnitude=peak(x), **options)


@draws("Softmax", "LogSoftmax")
def softmax(draw):
    x = draw.terms(draw.shape(2))
    if draw.pick(True, False):
        x.flat[0] = -np.inf  # As an attention mask does.
    return draw.case(x, tolerance=1e-5, **draw.options(axis=[draw.axis(x.ndim)]))


@draws("MatMul")
def matmul(draw):
    rows, depth, columns = draw.sizes(3, 1, 20)
    a = draw.terms(draw.pick([depth], [rows, depth], [3, rows, depth], [2, 1, rows, depth]))
    b = draw.terms(draw.pick([depth], [depth, columns], [3, depth, columns]))
    return draw.case(a, b, tolerance=1e-5, magnitude=peak(a, b))


@draws("Gemm")
def gemm(draw):
    rows, depth, columns = draw.sizes(3, 1, 20)
    factors = (0.0, 1.0, -0.5, 2.0) if draw.is_float else (1.0, 2.0)
    options = draw.options(transA=(0, 1), transB=(0, 1), alpha=factors, beta=factors)
    a = draw.terms([depth, rows] if options.get("transA") else [rows, depth])
    b = draw.terms([columns, depth] if options.get("transB") else [depth, columns])
    addend = [draw.terms(draw.broadcastable([rows, columns]))]
    addend = draw.pick(addend, []) if draw.opset >= 11 else addend
    return draw.case(a, b, *addend, tolerance=1e-5, magnitude=peak(a, b), **options)


def window(draw):
    """The spatial sizes of an input, and the attributes of a window that fits it."""
    axes = draw.pick(1, 2, 2)
    kernel, strides = draw.sizes(axes, 1, 3), draw.sizes(axes, 1, 3)
    options = {"kernel_shape": kernel, "strides": strides}
    if draw.pick(True, False, False):
        # ONNX Runtime cannot pad for a stride that is longer than the window.
        options["strides"] = list(map(min, kernel, strides))
        options["auto_pad"] = draw.pick("SAME_UPPER", "SAME_LOWER", "VALID")
        options |= draw.options(ceil_mode=(0, 1))
    else:
        options["pads"] = [draw.number(0, size - 1) for size in kernel * 2]
        options |= draw.options(dilations=[draw.sizes(axes, 1, 2)], ceil_mode=(0, 1))
    return draw.sizes(axes, 5, 19), options


@draws("Conv", "ConvTranspose")
def conv(draw):
    sizes, options = window(draw)
    groups = draw.pick(1, 1, 2, 9)
    inputs, outputs = draw.pick([1, 1], draw.sizes(2, 1, 9))
    channels = [groups * outputs, inputs]
    if draw.op == "ConvTranspose":
        channels = [groups * inputs, outputs]
        options["output_padding"] = [draw.number(0, each - 1) for each in options["strides"]]
    x = draw.terms([draw.number(1, 2), groups * inputs, *sizes])
    weights = draw.terms([*channels, *options["kernel_shape"]])
    bias = draw.pick([], [draw.terms([groups * outputs])])
    magnitude = peak(x, weights)
    return draw.case(
        x, weights, *bias, group=groups, tolerance=2e-5, magnitude=magnitude, **options
    )


@draws("AveragePool", "GlobalAveragePool", "GlobalMaxPool", "MaxPool")
def pool(draw):
    sizes, options = window(draw)
    x = draw.values([draw.number(1, 2), draw.number(1, 9), *sizes], finite="Max" not in draw.op)
    options = {} if "Global" in draw.op else options | draw.options(count_include_pad=(0, 1))
    if "Max" in draw.op:
        if draw.is_float:
            x[x == -np.inf] = -1e38  # ONNX Runtime starts from the lowest finite value.
        return draw.case(x, **options)
    return draw.case(x, tolerance=1e-5, magnitude=peak(x), **options)


@draws("BatchNormalization", "InstanceNormalization", "LayerNormalization")
def normalization(draw):
    x = draw.terms(draw.shape(3))
    options, shape = {"epsilon": draw.pick(1e-3, 0.5)}, x.shape[1:2]
    if draw.op == "LayerNormalization":
        options |= {"axis": draw.axis(x.ndim), "outputs": draw.pick(1, 3)}
        shape = x.shape[options["axis"] :]
    others = [draw.terms(shape), draw.terms(shape)]
    if draw.op == "BatchNormalization":
        others += [draw.terms(shape), np.abs(draw.terms(shape))]
    # Where the variance is nothing, the mean's last bit is divided by the root of epsilon.
    magnitude = peak(x, others[0]) / math.sqrt(options["epsilon"])
    return draw.case(x, *others, tolerance=1e-5, magnitude=magnitude, **options)


@draws("LRN")
def lrn(draw):
    x = draw.terms(draw.sizes(4, 1, 7))
    options = draw.options(alpha=(1e-3,), beta=(0.5, 1.0), bias=(2.0,))
    return draw.case(x, size=draw.pick(1, 3, 9), tolerance=1e-4, **options)


@draws("Resize", "Upsample")
def resize(draw):
    is_old = draw.op == "Upsample" or draw.opset < 11
    modes = ("nearest", "linear") if is_old else ("nearest", "nearest", "linear", "cubic")
    mode = draw.pick(*modes) if draw.dtype == np.float32 else "nearest"
    x = draw.values([1, 2, *draw.sizes(2, 4, 26)], finite=mode != "nearest")
    shrinking = ("1/4", "1/2", "3/4") if draw.op == "Resize" else ()
    ratios = ("1", "5/4", "3/2", "2", "3", *shrinking)
    scales = [Fraction(1), Fraction(1), *(Fraction(draw.pick(*ratios)) for _ in "hw")]
    options = {"mode": mode}
    if mode != "nearest":
        options |= {"tolerance": 2e-5, "magnitude": peak(x)}
    if not is_old:
        return resize_since_opset_11(draw, x, scales, options)
    # ONNX Runtime has few types in these opsets, and the reference takes only whole scales.
    x = x if x.dtype in ("float32", "int32", "uint8") else draw.values(x.shape, "uint8")
    if draw.opset < 9:
        return draw.case(x, scales=list(map(float, scales)), **options)
    return draw.case(x, settings=[np.float32(scales)], **options)


def resize_since_opset_11(draw, x, scales, options):
    transformations = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    transformations += ["half_pixel_symmetric"] if draw.opset >= 19 else []
    transformation = draw.pick(*transformations, "tf_crop_and_resize")
    options |= draw.options(cubic_coeff_a=(-0.5,), exclude_outside=[options["mode"] == "cubic"])
    options |= draw.options(nearest_mode=list(ROUNDINGS))
    absent = np.float32([]) if draw.opset < 13 else None
    starts, ends, roi = [0] * 4, [1] * 4, absent
    if transformation == "tf_crop_and_resize":
        starts[2:], ends[2:] = ([Fraction(k, 8) for k in draw.sizes(2, 0, 8)] for _ in "se")
        roi = np.float32(starts + ends)
    if roi is absent and draw.pick(True, False):
        sizes = [int(size * scale) for size, scale in zip(x.shape, scales, strict=True)]
        settings = [roi, np.float32(scales)]
    else:
        sizes = [1, 2, *draw.pick(x.shape[2:], draw.sizes(2, 1, 30), draw.sizes(2, 1, 30))]
        scales, settings = list(map(Fraction, sizes, x.shape)), [roi, absent, ints(*sizes)]
        if draw.opset >= 18 and roi is absent and draw.pick(True, False):
            policy, choose = draw.pick(("not_larger", min), ("not_smaller", max))
            options |= {"axes": [3, 2], "keep_aspect_ratio_policy": policy}
            wanted = [max(size, 7) for size in sizes[2:]]
            settings[2] = ints(*wanted[::-1])
            scales[2:] = [choose(map(Fraction, wanted, x.shape[2:]))] * 2
            sizes[2:] = [int(size * scales[2] + Fraction(1, 2)) for size in x.shape[2:]]
    case = draw.case(x, settings=settings, coordinate_transformation_mode=transformation, **options)
    if options["mode"] == "nearest":
        # ONNX Runtime and the reference both work in floats, and miss ties.
        rounding = options.get("nearest_mode", "round_prefer_floor")
        axes = zip(x.shape, sizes, scales, starts, ends, strict=True)
        case.expected = [x[np.ix_(*(nearest_pixels(transformation, rounding, *a) for a in axes))]]
    return case
