"""Random nodes with the rarer quantization and options of operators that have other cases too."""

from __future__ import annotations

import numpy as np

from support import tflite_cases, tflite_more_cases
from support.tflite_cases import RandomModel


def _operands(model):
    """The specs of the last node's inputs."""
    return [model.builder.tensors[index] for index in model.builder.nodes[-1].inputs]


def _dense(model, weights, **encoding):
    """Returns the weights' spec. The layer has one scale, and a bias of 32 bits."""
    units, depth = weights.shape
    x, scale = model.encoding(), model.scale()
    bias = model.rng.integers(-500, 500, units, np.int32)
    inputs = [
        model.input([3, depth], x),
        model.builder.constant("weights", weights, scale=scale, **encoding),
        model.builder.constant("bias", bias, scale=scale * x["scale"]),
    ]
    spread = 2.0 * np.abs(weights.astype(int)).max() * depth**0.5 + 1
    output = {**model.encoding(), "scale": x["scale"] * scale * spread}
    model.node("FULLY_CONNECTED", inputs, [3, units], output, keep_num_dims=False)
    return model.builder.tensors[inputs[1]]


def weights_with_a_zero_point(model):
    weights = model.values([model.length(9), model.length(40)], np.int8)
    spec = _dense(model, weights, zero_point=model.pick(-128, -3, 17, 127))
    if model.pick(True, False):  # As in attention, where the converter multiplies two activations.
        spec.data = None
        model.builder.inputs.append(model.builder.nodes[-1].inputs[1])


def int16_weights(model):
    _dense(model, model.values([model.length(9), model.length(40)], np.int16))


def packed(values, bits):
    per_byte = 8 // bits
    padded = np.pad(values.ravel(), (0, -values.size % per_byte)).astype(int) % (1 << bits)
    return np.uint8(padded.reshape(-1, per_byte) @ (1 << bits * np.arange(per_byte))).tobytes()


def weights_of_two_bits(model):
    """Returns their spec. They are not packed yet."""
    weights = model.rng.integers(-2, 2, [model.length(9), 4 * model.length(9)], np.int8)
    return _dense(model, weights)


def packed_constants(model):
    dtype, bits, low = model.pick(("INT2", 2, -2), ("UINT4", 4, 0))
    values = model.rng.integers(low, low + (1 << bits), [model.length(5), model.length(7)])
    scales = [model.scale() for _ in range(model.pick(1, len(values)))]
    encoding = {"scale": scales, "zero_point": 8 if dtype == "UINT4" else 0}
    weights = model.builder.tensor("w", values.shape, dtype, data=packed(values, bits), **encoding)
    model.node("DEQUANTIZE", [weights], values.shape, {})


def narrow_sums_without_a_bias(model):
    model.pick(tflite_cases.conv, tflite_cases.fully_connected)(model)
    node = model.builder.nodes[-1]
    node.inputs, node.options["quantized_bias_type"] = node.inputs[:2], "INT32"


def int16_bias(model):
    tflite_more_cases.transpose_conv(model, "TRANSPOSE_CONV")
    for bias in _operands(model)[3:]:
        bias.dtype, bias.data = np.int16, model.values(bias.shape, np.int16).tobytes()


def constant_int8_factor(model):
    (rows, columns), depth, adjoint = model.shape(2), model.length(20), model.pick(True, False)
    values = model.values([depth, columns][:: -1 if adjoint else 1], np.int8)
    inputs = [
        model.input([2, rows, depth], model.encoding()),
        model.builder.constant("b", values, scale=1 / 256),
    ]
    model.node("BATCH_MATMUL", inputs, [2, rows, columns], model.encoding(), adj_y=adjoint)


def int32_products(model):
    (rows, columns), depth = model.shape(2), model.length(20)
    a, b = (model.input(shape, {"scale": 0.5}) for shape in ([2, rows, depth], [depth, columns]))
    model.node("BATCH_MATMUL", [a, b], [2, rows, columns], {"dtype": np.int32}, adj_x=False)


def scales_by_channel(model):
    shape = [size + 1 for size in model.shape(3)]
    axis = model.between(0, 2)
    encoding = {
        "dtype": np.int8,
        "scale": [model.scale() for _ in range(shape[axis])],
        "zero_point": model.rng.integers(-50, 50, shape[axis]),
        "axis": axis,
    }
    on_ties = model.input(shape, {}, lambda x: np.round(x * 256) / 256)
    model.node("QUANTIZE", [on_ties], shape, encoding)
    model.node("DEQUANTIZE", [model.input(shape, encoding)], shape, {})


def halves(model):
    shape, half = model.shape(2), {"dtype": np.float16}
    model.node("CAST", [model.input(shape, {})], shape, half)
    model.node(model.pick("CAST", "DEQUANTIZE"), [model.input(shape, half)], shape, {})


def activated_integers(model):
    shape, activation = model.shape(2), model.pick("RELU", "RELU6", "RELU_N1_TO_1")
    inputs = [model.input(shape, {}, lambda x: x % 11 - 5) for _ in "ab"]
    model.node("ADD", inputs, shape, {}, fused_activation_function=activation)


def plain_integers(model):
    shape, op = model.shape(2), model.pick("ADD", "MUL") if model.dtype == np.int16 else "MUL"
    inputs = [model.input(shape, {}), model.input(model.pick(shape, shape[1:]), {})]
    model.node(op, inputs, shape, {}, fused_activation_function="NONE")


# For each form, the engine whose results it has, and the types to try.
RARE_FORMS = {
    weights_with_a_zero_point: ("tflite-micro", "int8 int16"),
    narrow_sums_without_a_bias: ("tflite-micro", "int16"),
    int16_bias: ("tflite-micro", "int16"),
    int16_weights: ("litert", "int16"),
    packed_constants: ("litert", "float32"),
    constant_int8_factor: ("litert", "int16"),
    int32_products: ("litert", "int8"),
    scales_by_channel: ("litert", "float32"),
    halves: ("litert", "float32"),
    activated_integers: ("litert", "int32"),
    plain_integers: ("litert", "int16 uint32"),
}


def rare_model(forms, nodes_each, seed=0):
    """`forms` has pairs of a form and a type."""
    model = RandomModel(seed, np.float32)
    for form, dtype in forms:
        model.dtype = np.dtype(dtype)
        for _ in range(nodes_each):
            form(model)
    return model
