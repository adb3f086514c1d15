"""Small networks with random weights, in the forms that exporters give the real ones."""

import numpy as np

from support.onnx_models import OnnxBuilder, ints


def conv(model, x, inputs, outputs, size=1, stride=1, group=1):
    fan_in = inputs // group * size * size
    weights = model.random(outputs, inputs // group, size, size, scale=(2 / fan_in) ** 0.5)
    window = {"strides": [stride] * 2, "pads": [size // 2] * 4, "group": group}
    return model.node("Conv", x, weights, model.random(outputs, scale=0.1), **window)


def batch_norm(model, x, channels):
    scale, bias, mean, spread = model.random(4, channels)
    return model.node("BatchNormalization", x, scale, bias, mean, 1 + np.abs(spread))


def silu(model, x):
    return model.node("Mul", x, model.node("Sigmoid", x))


def linear(model, x, inputs, outputs):
    product = model.node("MatMul", x, model.random(inputs, outputs, scale=inputs**-0.5))
    return model.node("Add", model.random(outputs), product)


def size_of(model, x, axis):
    size = model.node("Gather", model.node("Shape", x), np.int64(axis))
    if model.opset < 13:
        return model.node("Unsqueeze", size, axes=[0])
    return model.node("Unsqueeze", size, ints(0))


def classify(model, x, channels):
    x = model.node("GlobalAveragePool", x)
    x = model.node("Reshape", x, model.node("Concat", size_of(model, x, 0), ints(-1), axis=0))
    model.node("Gemm", x, model.random(10, channels), model.random(10), transB=1)
    return model


def resnet_v2():
    model = OnnxBuilder(opset=7)
    x = conv(model, batch_norm(model, model.input(["N", 3, 16, 16]), 3), 3, 8, 7, 2)
    x = model.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    y = conv(model, model.node("Relu", batch_norm(model, x, 8)), 8, 8, 3)
    return classify(model, model.node("Add", x, y), 8)


def mobile_blocks():
    """One each of MobileNet v2, MobileNet v3 and EfficientNet."""
    model = OnnxBuilder(opset=14)
    x = model.node("Pad", model.input(["N", 3, 15, 15]), ints(0, 0, 0, 0, 0, 0, 1, 1))
    x = conv(model, x, 3, 8, 3, 2)
    for activation, gate in (
        (lambda x: model.node("Clip", x, np.float32(0), np.float32(6)), None),
        (lambda x: model.node("HardSwish", x), "HardSigmoid"),
        (lambda x: silu(model, x), "Sigmoid"),
    ):
        y = activation(conv(model, activation(conv(model, x, 8, 24)), 24, 24, 5, group=24))
        if gate:
            squeezed = conv(model, model.node("ReduceMean", y, axes=[2, 3]), 24, 6)
            y = model.node("Mul", y, model.node(gate, conv(model, activation(squeezed), 6, 24)))
        x = model.node("Add", x, conv(model, y, 24, 8))
    return classify(model, x, 8)


def yolo():
    model = OnnxBuilder(opset=17)
    fine = silu(model, conv(model, model.input([1, 3, 16, 16]), 3, 8, 3, 2))
    kept, x = model.node("Split", conv(model, fine, 8, 16, 3, 2), ints(8, 8), axis=1, outputs=2)
    pooled = model.node("MaxPool", model.node("LeakyRelu", x), kernel_shape=[5, 5], pads=[2] * 4)
    x = model.node("Concat", kept, pooled, axis=1)
    nearest = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    x = model.node("Resize", x, None, np.float32([1, 1, 2, 2]), **nearest)
    x = conv(model, model.node("Concat", x, fine, axis=1), 24, 19)
    x = model.node("Reshape", x, ints(1, 19, -1))
    boxes, classes = model.node("Split", x, ints(16, 3), axis=1, outputs=2)
    bins = model.node(
        "Transpose", model.node("Reshape", boxes, ints(1, 4, 4, 64)), perm=[0, 2, 1, 3]
    )
    steps = np.arange(4, dtype=np.float32).reshape(1, 4, 1, 1)
    sides = model.node("Conv", model.node("Softmax", bins, axis=1), steps)
    sides = model.node("Reshape", sides, ints(1, 4, 64))
    half = model.node("Div", size_of(model, sides, 1), ints(2))
    corner = model.node(
        "Sub", model.random(1, 2, 64), model.node("Slice", sides, ints(0), half, ints(1))
    )
    squared = model.node("Pow", corner, np.float32(2))
    model.node("Concat", squared, model.node("Sigmoid", classes), axis=1)
    return model


def encoder_layer(model, x, mask=None):
    def heads(x, order):
        shape = model.node("Concat", size_of(model, x, 0), size_of(model, x, 1), ints(2, 8), axis=0)
        return model.node(
            "Transpose", model.node("Reshape", linear(model, x, 16, 16), shape), perm=order
        )

    y = model.node("LayerNormalization", x, model.random(16), model.random(16))
    scores = model.node("MatMul", heads(y, [0, 2, 1, 3]), heads(y, [0, 2, 3, 1]))
    scores = model.node("Div", scores, model.node("Sqrt", np.float32(8)))
    if mask:
        scores = model.node("Add", scores, mask)
    y = model.node("MatMul", model.node("Softmax", scores), heads(y, [0, 2, 1, 3]))
    y = model.node("Reshape", model.node("Transpose", y, perm=[0, 2, 1, 3]), ints(0, 0, 16))
    x = model.node("Add", x, y)
    return model.node("Add", x, linear(model, model.node("Gelu", linear(model, x, 16, 32)), 32, 16))


def expand(model, x, shape):
    """As torch writes `expand`, with -1 for a size that stays."""
    ones = model.node("ConstantOfShape", model.node("Shape", shape))
    ones = model.node("Cast", model.node("Add", ones, np.float32(1)), to=7)
    return model.node(
        "Expand", x, model.node("Where", model.node("Equal", shape, ints(-1)), ones, shape)
    )


def vit():
    model = OnnxBuilder(opset=20)
    x = model.node("Conv", model.input(["N", 3, 8, 8]), model.random(16, 3, 4, 4), strides=[4, 4])
    x = model.node("Transpose", model.node("Reshape", x, ints(0, 16, -1)), perm=[0, 2, 1])
    shape = model.node("Concat", size_of(model, x, 0), ints(-1, -1), axis=0)
    x = model.node("Concat", expand(model, model.random(1, 1, 16), shape), x, axis=1)
    x = encoder_layer(model, model.node("Add", x, model.random(1, 5, 16)))
    model.node("Tanh", model.node("Gather", x, np.int64(0), axis=1))
    return model


def bert():
    model = OnnxBuilder(opset=20)
    ids, attended = (model.input(["N", 6], np.int64) for _ in range(2))
    length = model.node("Squeeze", size_of(model, ids, 1))
    positions = model.node(
        "Gather", model.random(8, 16), model.node("Range", np.int64(0), length, np.int64(1))
    )
    x = model.node("Add", model.node("Gather", model.random(30, 16), ids), positions)
    mask = expand(model, model.node("Unsqueeze", attended, ints(1, 2)), ints(-1, 1, 6, 6))
    mask = model.node("Sub", np.float32(1), model.node("Cast", mask, to=1))
    mask = model.node("Where", model.node("Cast", mask, to=9), np.finfo(np.float32).min, mask)
    encoder_layer(model, x, mask)
    return model


NETWORKS = [resnet_v2, mobile_blocks, yolo, vit, bert]


def one_node_per_kernel():
    """Tiny models for the kernels that only ONNX uses."""
    four, image = np.float32([1, 2, 3, 4]), [2, 4, 3, 5]
    window = {"kernel_shape": [2, 3], "pads": [1, 0, 1, 1], "strides": [1, 2]}
    byte, filters = (np.float32(0.25), np.int8(3)), np.arange(48, dtype=np.int8).reshape(4, 2, 2, 3)
    types = dict.fromkeys(["DequantizeLinear", "MatMulInteger", "QLinearConv"], np.int8)
    types |= {"CumSum": np.int64, "Relu": np.float16}
    for op, shape, constants, options in [
        ("Conv", image, [(4, 2, 2, 3), four], {"group": 2, **window}),
        ("Conv", [1, 2, 40], [(3, 2, 3)], {"dilations": [2]}),
        ("ConvTranspose", image, [(4, 2, 2, 3), four], {"group": 2, **window}),
        ("MaxPool", image, [], window),
        ("AveragePool", image, [], {"count_include_pad": 1, "ceil_mode": 1, **window}),
        ("Gemm", [3, 5], [(4, 5), four], {"transB": 1}),
        ("BatchNormalization", image, [four] * 4, {}),
        ("InstanceNormalization", image, [four] * 2, {}),
        ("LayerNormalization", [3, 4], [four] * 2, {"outputs": 3}),
        ("LRN", image, [], {"size": 3}),
        ("LogSoftmax", image, [], {"axis": 1}),
        ("Mish", image, [], {}),
        ("IsNaN", image, [], {}),
        ("IsInf", image, [], {"detect_negative": 0}),
        ("ReduceL1", image, [ints(1)], {}),
        ("ReduceL2", image, [ints(1, 3)], {}),
        ("ReduceSumSquare", image, [ints(-1)], {"keepdims": 0}),
        ("CumSum", image, [np.int64(2)], {"reverse": 1}),
        ("GatherElements", [3, 4], [ints([3, 0], [-1, 2])], {"axis": 1}),
        ("GatherND", image, [ints([3, -1], [-4, 0])], {"batch_dims": 1}),
        ("Resize", image, [None, np.float32([1, 1, 2, 0.7])], {"mode": "cubic"}),
        ("ScatterND", image, [ints([1, -1], [0, 2]), (2, 3, 5)], {}),
        ("QuantizeLinear", image, [four / 64, four.astype(np.int8)], {}),
        ("DequantizeLinear", image, [four, four.astype(np.int8)], {}),
        ("DynamicQuantizeLinear", image, [], {"outputs": 3}),
        ("QLinearConv", image, [*byte, filters, *byte, *byte], {"group": 2, **window}),
        ("MatMulInteger", [3, 4], [filters.reshape(4, 12), byte[1]], {}),
        ("Mod", [3, 4], [four], {"fmod": 1}),
        ("TopK", image, [ints(2)], {"axis": 1, "outputs": 2}),
        ("NonMaxSuppression", [1, 9, 4], [(1, 2, 9), ints(1), four[:1] / 2], {}),
        ("LSTM", [3, 2, 5], [(1, 8, 5), (1, 8, 2), (1, 16)], {"hidden_size": 2, "outputs": 3}),
        ("GRU", [3, 2, 5], [(1, 6, 5), (1, 6, 2)], {"hidden_size": 2, "direction": "reverse"}),
        ("Attention", image, [(2, 2, 6, 5), (2, 2, 6, 3), (3, 6)], {}),
        ("Relu", image, [], {}),
    ]:
        model = OnnxBuilder(opset=23)
        x = model.input(shape, types.get(op, np.float32))
        values = [model.random(*each) if isinstance(each, tuple) else each for each in constants]
        model.node(op, x, *values, **options)
        yield model
