"""Draws recurrent layers, attention, selection, branches and the integer operators."""

import numpy as np
import onnx
from onnx import helper

from support.onnx_models import ints

LAYER_GENERATORS = {}


def draws(*ops):
    return lambda generator: LAYER_GENERATORS.update(dict.fromkeys(ops, generator)) or generator


def normal(draw, *shape):
    return np.asarray(draw.rng.normal(size=shape), np.float32)


def optional(draw, *values):
    return [draw.pick(None, each, each) for each in values]


def stored(draw, shape, dtype):
    ends = np.iinfo(dtype)
    return np.asarray(draw.rng.integers(ends.min, ends.max, shape, dtype, endpoint=True))


def small_weights(draw, shape, dtype=np.int8):
    """Of 7 bits. On some processors ONNX Runtime's sums of two larger products saturate."""
    return stored(draw, shape, dtype) // 2


def encoding(draw, dtype, shape=(), around=2.0**-5):
    """Its scales are powers of two, so that ties are exact and round alike everywhere."""
    scale = around * 2.0 ** draw.rng.integers(-1, 2, shape)
    return [np.asarray(scale, np.float32), stored(draw, shape, dtype)]


@draws("GRU", "LSTM", "RNN")
def recurrent(draw):
    steps, batches, depth, units = draw.sizes(4, 1, 5)
    direction = draw.pick("forward", "reverse", "bidirectional")
    count = 2 if direction == "bidirectional" else 1
    gates, functions = {"RNN": (1, 1), "GRU": (3, 2), "LSTM": (4, 3)}[draw.op]
    options = draw.options(clip=(0.7,), linear_before_reset=(1,), input_forget=(1,))
    if draw.pick(True, False):
        names = ("Sigmoid", "Tanh", "Relu")
        options["activations"] = [draw.pick(*names) for _ in range(count * functions)]
    width, lengths = gates * units, np.int32(draw.sizes(batches, 1, steps))
    others = [normal(draw, count, 2 * width), lengths, normal(draw, count, batches, units)]
    if draw.op == "LSTM":
        others += [normal(draw, count, batches, units), normal(draw, count, 3 * units)]
    return draw.case(
        normal(draw, steps, batches, depth),
        normal(draw, count, width, depth) / 2,
        normal(draw, count, width, units) / 4,
        settings=optional(draw, *others),
        outputs=draw.number(1, max(functions, 2)),
        tolerance=1e-4,
        direction=direction,
        hidden_size=units,
        **options,
    )


@draws("Attention")
def attention(draw):
    batches, key_heads, group, queries, keys, depth, value_depth, past = draw.sizes(8)
    heads, options = key_heads * group, draw.options(scale=(0.3,), is_causal=(1,), softcap=(2.0,))
    keys = queries if options.get("is_causal") else keys
    factors = [
        normal(draw, batches, heads, queries, depth),
        normal(draw, batches, key_heads, keys, depth),
        normal(draw, batches, key_heads, keys, value_depth),
    ]
    if draw.pick(True, False):
        factors = [each.swapaxes(1, 2).reshape(batches, each.shape[2], -1) for each in factors]
        options |= {"q_num_heads": heads, "kv_num_heads": key_heads}
    past = draw.pick(0, past)
    cache = [normal(draw, batches, key_heads, past, each) for each in (depth, value_depth)]
    mask = normal(draw, *draw.pick((), (batches, 1), (batches, heads)), queries, past + keys)
    mask[..., 0] = 1  # Every query sees a key.
    settings = [draw.pick(None, mask, mask > 0), *(cache if past else [])]
    return draw.case(
        *factors, settings=settings, outputs=3 if past else 1, tolerance=1e-4, **options
    )


@draws("TopK")
def top_k(draw):
    shape = [max(size, 1) for size in draw.shape(least_rank=1)]
    x, axis = draw.terms(shape), draw.axis(len(shape))
    k, options = draw.number(1, shape[axis]), draw.options(largest=(0,))
    if draw.opset < 10:
        return draw.case(x, outputs=2, axis=axis, k=k)
    return draw.case(x, settings=[ints(k)], outputs=2, axis=axis, **options)


@draws("NonMaxSuppression")
def non_max_suppression(draw):
    batches, classes, count = draw.number(1, 2), draw.number(1, 3), draw.number(1, 30)
    centered, most = draw.pick(0, 1), draw.number(1, 40)
    boxes = normal(draw, batches, count, 4)
    thresholds = optional(draw, np.float32([0.2]), np.float32([-0.3]))
    case = draw.case(
        np.abs(boxes) if centered else boxes,
        normal(draw, batches, classes, count),
        settings=[ints(most), *thresholds],
        center_point_box=centered,
    )
    case.rows = batches * classes * min(most, count)
    return case


@draws("If")
def branch(draw):
    def giving(value):
        name = f"result {draw.rng.integers(2**62)}"
        node = helper.make_node("Constant", [], [name], value=onnx.numpy_helper.from_array(value))
        result = helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, value.shape)
        return helper.make_graph([node], "branch", [], [result])

    shape = draw.sizes(2)
    branches = {name: giving(normal(draw, *shape)) for name in ("then_branch", "else_branch")}
    return draw.case(np.array(draw.pick(True, False)), **branches)


@draws("DynamicQuantizeLinear")
def dynamic_quantize(draw):
    x = normal(draw, *draw.sizes(3)) * np.float32(draw.pick(0, 1, 1, 1e3))
    return draw.case(draw.pick(x, x, np.abs(x), -np.abs(x)), outputs=3)


def integer_product(draw, x_shape, w_shape, channels, bias=(), **options):
    """ONNX Runtime takes int8 inputs only with int8 weights."""
    w_type = draw.pick(np.int8, draw.dtype)
    x, weights = stored(draw, x_shape, draw.dtype), small_weights(draw, w_shape, w_type)
    of_x, of_weights = encoding(draw, x.dtype), encoding(draw, w_type, draw.pick((), (channels,)))
    if "Conv" in draw.op:
        of_weights[1] = np.asarray(of_weights[1].flat[0])  # It takes only one zero point here.
    if draw.op.endswith("Integer"):
        return draw.case(x, weights, settings=optional(draw, of_x[1], of_weights[1]), **options)
    of_output = encoding(draw, x.dtype, around=0.5)
    return draw.case(x, *of_x, weights, *of_weights, *of_output, settings=bias, **options)


@draws("ConvInteger", "QLinearConv")
def integer_conv(draw):
    rank, groups, inputs, filters = draw.number(1, 2), *draw.sizes(3, 1, 3)
    window = {name: draw.sizes(rank, 1, 2) for name in ("strides", "dilations")}
    return integer_product(
        draw,
        [draw.number(1, 2), groups * inputs, *draw.sizes(rank, 5, 8)],
        [groups * filters, inputs, *draw.sizes(rank, 1, 3)],
        groups * filters,
        optional(draw, np.int32(draw.sizes(groups * filters, -9000, 9000))),
        group=groups,
        pads=draw.sizes(2 * rank, 0, 2),
        **window,
    )


@draws("MatMulInteger", "QLinearMatMul")
def integer_matmul(draw):
    rows, depth, columns = draw.sizes(3, 1, 9)
    leading = draw.sizes(draw.number(0, 2))
    return integer_product(draw, [*leading, rows, depth], [depth, columns], columns)


def contrib_nodes(model, dtype):
    """Yields each node's operator, its first input's value, its other inputs and its attributes."""

    def values(*shape):
        return stored(model, shape, dtype)

    def encoding(scale, zero_point=3):
        return np.float32(scale), np.array(zero_point + 128 * (dtype == np.uint8), dtype)

    image, a, b, y = values(2, 3, 5, 4), encoding(0.031), encoding(0.017, -9), encoding(0.043, 7)
    share = encoding(1 / 256, -128)
    yield "QuantizeLinear", model.random(2, 9), a, {}
    yield "DequantizeLinear", image, a, {}
    yield "QLinearAdd", image, (*a, values(3, 1, 4), *b, *y), {}
    yield "QLinearMul", image, (*a, values(4), *b, y[0]), {}
    yield "QLinearSigmoid", image, (*a, *share), {}
    yield "QLinearLeakyRelu", image, (*a, *y), {"alpha": 0.2}
    yield "QLinearGlobalAveragePool", image, (*a, *b), {"channels_last": 0}
    yield "QLinearAveragePool", image, (*a, *b), {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1]}
    for opset in (11, 13):
        yield "QLinearSoftmax", image, (*a, *share), {"axis": 2, "opset": opset}
    yield "QLinearConcat", y[0], (y[1], image, *a, values(2, 1, 5, 4), *b), {"axis": 1}
    yield "QLinearWhere", image > 9, (image, *a, values(4), *b, *y), {}
    weights = small_weights(model, (4, 6)), np.float32([1, 2, 3, 4]) / 999, np.zeros(4, np.int8)
    bias = np.int32([900, -4000, 0, 77])
    yield "QGemm", values(3, 6), (*a, *weights, bias, *y), {"transB": 1}
    yield "QGemm", values(6, 3), (*a, *weights), {"transA": 1, "transB": 1, "alpha": 0.5}
    for shape in ((2,), (2, 12)):
        scales = np.abs(model.random(*shape)) / 200, np.zeros(shape, np.int8)
        factors = small_weights(model, (2, 5, 12)), small_weights(model, (2, 3, 12))
        others = model.random(2, 24), None, model.random(2, 2, 3), None, None
        options = {"hidden_size": 3, "direction": "bidirectional", "outputs": 3}
        yield (
            "DynamicQuantizeLSTM",
            model.random(4, 2, 5),
            (*factors, *others, *scales * 2),
            options,
        )
    packed = stored(model, (5, 3, 8), np.uint8), model.random(5, 3)
    for others in ((), (stored(model, (5, 2), np.uint8), None, model.random(5))):
        options = {"K": 40, "N": 5, "block_size": 16, "bits": 4}
        yield "MatMulNBits", model.random(2, 40), (*packed, *others), options
