"""Models of unrelated nodes whose sizes fall on either side of every vector, tile and block."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from support.onnx_models import OnnxBuilder
from support.tflite_cases import ACTIVATIONS, RandomModel, random_values

WIDTHS = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 31, 33, 48, 49, 64, 67)


def conv(model: RandomModel) -> None:
    before, size, after, options = model.window(dilated=True)
    batches, groups, depth = model.between(1, 2), model.pick(1, 1, 1, 2), model.pick(*WIDTHS[1:12])
    channels = groups * model.pick(*WIDTHS)
    x, weights = [batches, *before, groups * depth], [channels, *size, depth]
    model.weighted("CONV_2D", (x, weights, [batches, *after, channels]), 0, **options)


def depthwise(model: RandomModel) -> None:
    before, size, after, options = model.window(dilated=True)
    batches, depth, multiplier = model.between(1, 2), model.pick(*WIDTHS), model.pick(1, 1, 1, 3)
    channels = depth * multiplier
    shapes = [batches, *before, depth], [1, *size, channels], [batches, *after, channels]
    model.weighted("DEPTHWISE_CONV_2D", shapes, 3, depth_multiplier=multiplier, **options)


def depthwise_strips(model: RandomModel) -> None:
    """The windows whose neighbouring outputs share their loads."""
    before, size, after, options = model.window(dilated=True)
    size[1], stride, width = model.pick(3, 5), model.pick(1, 2), model.pick(*WIDTHS[:14])
    before[1] = width + (size[1] - 1 if options["padding"] == "VALID" else 0)
    after[1] = math.ceil(width / stride)
    options.update(stride_w=stride, dilation_w_factor=1, depth_multiplier=1)
    batches, channels = model.between(1, 2), model.pick(*WIDTHS)
    shapes = [batches, *before, channels], [1, *size, channels], [batches, *after, channels]
    model.weighted("DEPTHWISE_CONV_2D", shapes, 3, **options)


def transpose_conv(model: RandomModel) -> None:
    options = {"padding": model.pick("SAME", "VALID")}
    before, size, after = [], [], []
    for axis, most in (("h", 4), ("w", 19)):
        stride = options[f"stride_{axis}"] = model.between(1, 3)
        size.append(stride + model.between(0, 3))
        before.append(model.between(2, most))
        if options["padding"] == "SAME":
            after.append(before[-1] * stride - model.between(0, stride - 1))
        else:
            after.append((before[-1] - 1) * stride + size[-1] + model.between(0, stride - 1))
    batches, depth, channels = model.between(1, 2), model.pick(*WIDTHS[:11]), model.pick(*WIDTHS)
    shapes = [batches, *before, depth], [channels, *size, depth], [batches, *after, channels]
    model.weighted("TRANSPOSE_CONV", shapes, 0, **options)


def dense(model: RandomModel) -> None:
    rows, depth, units = model.pick(1, 1, 2, 7, 9, 200), model.between(2, 70), model.pick(*WIDTHS)
    model.weighted("FULLY_CONNECTED", ([rows, depth], [units, depth], [rows, units]), 0)


def extreme_dense(model: RandomModel) -> None:
    """Sums that wrap, weights at their limits, and multipliers from 2^-33 to 2^29."""
    # Of 32 units, none has a multiplier of a half or more, which would take another path.
    rng, builder, units = model.rng, model.builder, model.pick(32, 65)
    exponents = np.arange(-33, -33 + units).clip(max=28) + rng.choice([0, 0, 0.3, 0.999999], units)
    scales = 2.0**exponents
    activation = {"fused_activation_function": model.pick("NONE", "RELU")}
    weights = rng.choice(np.int8([-128, -1, 0, 1, 127]), (units, model.pick(2, 3, 9)))
    # Brings each channel's results near the range of an int8, or its sums near that of an int32.
    offsets = (rng.integers(-256, 256, units) / 2 / scales).clip(-(2**31), 2**31 - 1)
    inputs = [
        model.input([19, weights.shape[1]], model.encoding(1.0)),
        builder.constant("weights", weights, scale=scales),
        builder.constant("bias", offsets.astype(np.int32), scale=scales),
    ]
    model.node("FULLY_CONNECTED", inputs, [19, units], model.encoding(1.0), **activation)


def pool(model: RandomModel) -> None:
    before, size, after, options = model.window(dilated=False)
    batches, channels, encoding = model.between(1, 2), model.pick(*WIDTHS), model.encoding()
    options.update(filter_height=size[0], filter_width=size[1])
    options["fused_activation_function"] = model.pick(*ACTIVATIONS)
    x = model.input([batches, *before, channels], encoding)
    op = model.pick("AVERAGE_POOL_2D", "MAX_POOL_2D")
    model.node(op, [x], [batches, *after, channels], encoding, **options)


def arithmetic(model: RandomModel) -> None:
    full = [model.between(1, 9), model.pick(*WIDTHS)]
    for op in ("ADD", "SUB", "MUL", "SQUARED_DIFFERENCE"):
        shapes = [model.pick(full, full, full[1:], [full[0], 1], [1]) for _ in range(2)]
        inputs = [model.input(shape, model.encoding()) for shape in shapes]
        options = {"fused_activation_function": model.pick(*ACTIVATIONS)} if len(op) == 3 else {}
        encoding = model.encoding(4 * model.scale())
        model.node(op, inputs, np.broadcast_shapes(*shapes), encoding, **options)


def batch_matmul(model: RandomModel) -> None:
    rows, depth, columns = model.pick(*WIDTHS[:11]), model.pick(2, 5, 33, 401), model.pick(*WIDTHS)
    constant, quantized = model.pick(True, False, False), model.dtype == np.int8
    adj_x, adj_y = quantized and not constant and model.pick(True, False), model.pick(True, False)
    a_batches, b_batches = model.pick([], [2], [3, 1]), [] if constant else model.pick([], [2])
    b_shape = [*b_batches, *[depth, columns][:: -1 if adj_y else 1]]
    a = model.input([*a_batches, *[rows, depth][:: -1 if adj_x else 1]], model.encoding(0.02))
    if constant:
        encoding = {"scale": 0.03, "zero_point": model.pick(0, 0, 9)} if quantized else {}
        b = model.builder.constant("b", random_values(model.rng, b_shape, model.dtype), **encoding)
    else:
        b = model.input(b_shape, model.encoding(0.03))
    shape = [*np.broadcast_shapes(a_batches, b_batches), rows, columns]
    encoding = model.encoding(model.pick(0.1 * math.sqrt(depth), 0.1 * depth))
    model.node("BATCH_MATMUL", [a, b], shape, encoding, adj_x=adj_x, adj_y=adj_y)


def large_layers(model: RandomModel) -> None:
    """Enough work for threads, divided by pixels and by channels."""
    same = {"padding": "SAME", "stride_h": 1, "stride_w": 1}
    image, encoding = [1, 67, 63, 67], model.encoding()
    model.weighted("CONV_2D", ([2, 19, 23, 17], [35, 3, 3, 17], [2, 19, 23, 35]), 0, **same)
    model.weighted("DEPTHWISE_CONV_2D", (image, [1, 2, 2, 67], image), 3, **same)
    model.weighted("CONV_2D", ([1, 3, 3, 131], [19, 3, 3, 131], [1, 3, 3, 19]), 0, **same)
    model.weighted("FULLY_CONNECTED", ([9, 999], [515, 999], [9, 515]), 0)
    factors = [model.input(shape, model.encoding()) for shape in ([131, 130], [130, 129])]
    model.node("BATCH_MATMUL", factors, [131, 129], model.encoding(16.0))
    x = model.input(image, encoding)
    model.node("MAX_POOL_2D", [x], image, encoding, filter_height=2, filter_width=1, **same)
    model.node("ADD", [x, model.input(image, model.encoding())], image, model.encoding())


def large_bands(model: RandomModel) -> None:
    """Inputs that one thread pads a few lines at a time, across the end of a batch."""
    halving = {"padding": "SAME", "stride_h": 2, "stride_w": 2}
    image = [2, 61, 67, 35]
    model.weighted("CONV_2D", (image, [3, 3, 3, 35], [2, 31, 34, 3]), 0, **halving)
    model.weighted("DEPTHWISE_CONV_2D", (image, [1, 3, 3, 35], [2, 31, 34, 35]), 3, **halving)
    model.weighted("TRANSPOSE_CONV", (image, [1, 3, 2, 35], [2, 122, 134, 1]), 0, **halving)


class RandomOnnx(OnnxBuilder):
    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def window(self, dilated):
        """An input's spatial sizes, and the attributes of a window over them."""
        rank = self.pick(1, 2, 2, 2)
        kernel, strides = self.rng.integers(1, 5, rank), self.rng.choice([1, 1, 1, 2, 3], rank)
        dilations = self.rng.choice([1, 1, 2, 3] if dilated else [1], rank)
        extents = (kernel - 1) * dilations + 1
        pads = self.pick(
            [*self.rng.integers(0, kernel), *self.rng.integers(0, kernel)],
            [*(extents // 2), *((extents - 1) // 2)],
        )
        attributes = {"kernel_shape": kernel, "strides": strides, "pads": pads}
        if dilated:
            attributes["dilations"] = dilations
        sizes = extents + 3 * strides + self.rng.integers(0, 14 if rank == 2 else 70, rank)
        return sizes.tolist(), {name: list(map(int, value)) for name, value in attributes.items()}


def conv_nchw(model: RandomOnnx) -> None:
    sizes, window = model.window(dilated=True)
    groups, depth = model.pick(1, 1, 2, 3), model.pick(1, 2, 3, 35)
    filters = groups * model.pick(*WIDTHS[:11])
    weights = model.random(filters, depth, *window["kernel_shape"])
    x = model.input([model.pick(1, 1, 2), groups * depth, *sizes])
    model.node("Conv", x, weights, model.pick(model.random(filters), None), group=groups, **window)


def depthwise_nchw(model: RandomOnnx) -> None:
    (sizes, window), channels = model.window(dilated=True), model.pick(1, 3, 17)
    x = model.input([model.pick(1, 2), channels, *sizes])
    weights, bias = model.random(channels, 1, *window["kernel_shape"]), model.random(channels)
    model.node("Conv", x, weights, model.pick(bias, None), group=channels, **window)


def pool_nchw(model: RandomOnnx) -> None:
    sizes, window = model.window(dilated=False)
    x = model.input([model.pick(1, 2), model.pick(1, 3, 17), *sizes])
    op, options = model.pick(
        ("MaxPool", {}), ("AveragePool", {"count_include_pad": model.pick(0, 1)})
    )
    # A last window that hangs over the end, and still meets the input.
    overlapping = all(np.greater_equal(window["kernel_shape"], window["strides"]))
    ceil_mode = int(overlapping and not any(window["pads"][len(sizes) :]))
    model.node(op, x, ceil_mode=ceil_mode, **window, **options)


def matrices(model: RandomOnnx) -> None:
    rows, depth, columns = model.pick(*WIDTHS[:11]), model.pick(2, 5, 33, 400), model.pick(*WIDTHS)
    a = model.input([*model.pick([], [2], [3, 1]), rows, depth])
    b = model.input([*model.pick([], [1], [2]), depth, columns])
    model.node("MatMul", a, model.pick(b, b, model.random(depth, columns)))
    transposed = model.pick(0, 1)
    weights = model.random(*[depth, columns][:: -1 if transposed else 1])
    bias = model.pick(None, model.random(columns), model.random(1, columns))
    model.node("Gemm", model.input([rows, depth]), weights, bias, transB=transposed)


def elementwise(model: RandomOnnx) -> None:
    full = [model.pick(1, 2), 3, model.pick(*WIDTHS)]
    x, other = model.input(full), model.input(model.pick(full, full[2:], [3, 1], [1]))
    for op in ("Add", "Sub", "Mul", "Div", "Max", "Min"):
        model.node(op, *model.pick((x, other), (other, x)))
    model.node("PRelu", x, other)
    model.node("Relu", x)
    model.node("Clip", x, np.float32(-0.5), np.float32(1.5))
    model.node("BatchNormalization", x, *model.random(3, 3), np.abs(model.random(3)))


def large_planes(model: RandomOnnx) -> None:
    """Several blocks, and threads that divide pixels, filters and whole products."""
    pads = {"pads": [1, 1, 1, 1]}
    model.node("Conv", model.input([1, 45, 25, 27]), model.random(9, 45, 3, 3), **pads)
    model.node("Conv", model.input([1, 801, 5, 7]), model.random(75, 801, 1, 1), model.random(75))
    model.node(
        "Conv", model.input([1, 90, 7, 7]), model.random(53, 90, 3, 3), model.random(53), **pads
    )
    model.node("MatMul", model.input([6, 21, 130]), model.input([6, 130, 70]))
    x = model.input([1, 19, 61, 59])
    model.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], **pads)
    model.node("BatchNormalization", x, *model.random(3, 19), np.abs(model.random(19)))
    model.node("Mul", x, model.input([1]))
    model.node("Relu", x)


def of_tflite(case: Callable[[RandomModel], None], dtype: str, nodes: int):
    def build(seed: int, scale: float) -> bytes:
        model = RandomModel(seed, dtype)
        for _ in range(math.ceil(nodes * scale)):
            case(model)
        return model.build()

    return build


def of_onnx(case: Callable[[RandomOnnx], None], nodes: int):
    def build(seed: int, scale: float) -> bytes:
        model = RandomOnnx(seed=seed)
        for _ in range(math.ceil(nodes * scale)):
            case(model)
        return model.build()

    return build


_NODES = {
    conv: 30,
    depthwise: 30,
    depthwise_strips: 30,
    transpose_conv: 20,
    dense: 20,
    pool: 30,
    arithmetic: 12,
    batch_matmul: 30,
    large_layers: 1,
    large_bands: 1,
}
_ONNX_NODES = {
    conv_nchw: 20,
    depthwise_nchw: 15,
    pool_nchw: 30,
    matrices: 20,
    elementwise: 10,
    large_planes: 1,
}

MODELS: dict[str, Callable[[int, float], bytes]] = {
    **{
        f"{case.__name__}-{dtype}": of_tflite(case, dtype, nodes)
        for case, nodes in _NODES.items()
        for dtype in ("int8", "float32")
    },
    "extreme_dense-int8": of_tflite(extreme_dense, "int8", 40),
    **{case.__name__: of_onnx(case, nodes) for case, nodes in _ONNX_NODES.items()},
}
"""Each takes a seed, and a factor on its number of nodes."""
