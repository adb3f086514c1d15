"""Element-wise operators of one input: activations, functions and conversions."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nodestep_server.c_runtime import lib
from nodestep_server.lowering.binding import Binding, Params, Prepared, Unsupported, lowers
from nodestep_server.lowering.elementwise import (
    bind_binary,
    bind_cast,
    bind_clamp,
    bind_compare,
    bind_unary,
)
from nodestep_server.lowering.fixed_point import multiplier, rescale
from nodestep_server.lowering.operands import (
    NUMBERS,
    expect_encoding,
    expect_output_shape,
    mapped_operands,
    only_output,
    required_inputs,
    scale_and_zero_point,
    shared_type,
    symmetric_scale,
)
from nodestep_server.lowering.tflite import LITERT_NOTE, tables
from nodestep_server.lowering.tflite.activation import (
    activation_bounds,
    quantized_range,
    unclamped_output,
)
from nodestep_server.model.graph import Array, Node, Tensor

_TYPES = "float32 int8 int16"
_QUANTIZED_TYPES = "int8 uint8 int16 int32"
_FLOAT_FUNCTIONS = "CEIL COS FLOOR ROUND SIN SQUARE"
_SIGNED_TYPES = f"{_TYPES} int32 int64"


@lowers("tflite", *_FLOAT_FUNCTIONS.split(), types="float32")
def lower_function(node: Node) -> Binding:
    return bind_unary(node.op.lower(), *mapped_operands(node, "float32"))


@lowers("tflite", "NEG", types=_SIGNED_TYPES)
@lowers("tflite", "SIGN", types="float32 int32", note=LITERT_NOTE)
def lower_signed(node: Node) -> Binding:
    x, output = mapped_operands(node, _SIGNED_TYPES if node.op == "NEG" else "float32 int32 int64")
    if x.dtype == np.float32:
        return bind_unary(node.op.lower(), x, output)
    if node.op == "SIGN":
        return bind_binary("maximum", x, x, output, bounds=(-1, 1))
    if x.dtype.itemsize <= 2 and x.quantization:
        (scale, zero_point), found = scale_and_zero_point(x), scale_and_zero_point(output)
        if found != (scale, -zero_point):
            raise Unsupported(
                f"it negates stored values, so expected an output with scale {scale:g} and zero "
                f"point {-zero_point}, found {found[0]:g} and {found[1]}"
            )
    return replace(bind_binary("sub", x, x, output), inputs=[Prepared(np.zeros((), x.dtype)), x])


@lowers("tflite", "EXP", "LOG", types=_TYPES)
def lower_curve(node: Node) -> Binding:
    x, output = mapped_operands(node, _TYPES)
    if x.dtype == np.float32:
        return bind_unary(node.op.lower(), x, output)
    scale, zero_point = scale_and_zero_point(output)
    lowest = np.float32(np.iinfo(output.dtype).min - zero_point) * np.float32(scale)

    def logarithm(real: Array) -> Array:
        return np.where(real > 0, np.log(real, dtype=np.float64), lowest).astype(np.float32)

    return _bind_tabulated(x, output, tables.exp_f32 if node.op == "EXP" else logarithm)


def _bind_tabulated(x: Tensor, output: Tensor, function: Callable[[Array], Array]) -> Binding:
    if x.dtype == np.int16:
        curve = tables.curve(function, (symmetric_scale(x), 0), (symmetric_scale(output), 0))
        return Binding("reference/curve_s16", [x, curve])
    return tables.bind_table(x, output, tables.function_steps(x, output, function))


@lowers("tflite", "SQRT", types=_TYPES, note="As in LiteRT, a quantized root is rounded down.")
def lower_sqrt(node: Node) -> Binding:
    x, output = mapped_operands(node, _TYPES)
    if x.dtype == np.float32:
        return bind_unary("sqrt", x, output)
    if x.dtype == np.int8:
        return tables.bind_table(x, output, tables.root_steps(x, output))
    fields = {"input_scale": symmetric_scale(x), "output_scale": symmetric_scale(output)}
    return Binding("reference/sqrt_s16", [x], Params("ns_sqrt_s16_params", fields))


@lowers("tflite", "LOGICAL_NOT", types="bool")
def lower_logical_not(node: Node) -> Binding:
    x, output = mapped_operands(node, "bool")
    binding = bind_compare("==", x, x, output)
    return replace(binding, inputs=[x, Prepared(np.zeros((), bool))])


@lowers("tflite", "CAST", types=NUMBERS, note="Also between float16 and float32.")
def lower_cast(node: Node) -> Binding:
    (x,) = required_inputs(node, 1)
    return bind_cast(x, only_output(node))


def _ratio(x: Tensor, output: Tensor) -> float:
    return scale_and_zero_point(x)[0] / scale_and_zero_point(output)[0]


def _bind_lines(
    x: Tensor, output: Tensor, above: float, below: float, limits: dict[str, int] | None = None
) -> Binding:
    """Two slopes, in steps of the output per step of the input, either side of zero."""
    stored = unclamped_output(output)
    limits = stored["range"] = limits or stored["range"]
    rising, falling = multiplier(above), multiplier(abs(below))
    if x.dtype.itemsize == output.dtype.itemsize == 1:
        inputs = tables.centred_inputs(x)
        mirrored = inputs * (-1 if below < 0 else 1)
        steps = np.where(inputs < 0, rescale(mirrored, falling), rescale(inputs, rising))
        low, high = (limits[end] - stored["zero_point"] for end in ("min", "max"))
        return tables.bind_table(x, output, np.clip(steps, low, high))
    fields = {
        "input_zero_point": scale_and_zero_point(x)[1],
        "above": rising,
        "below": falling,
        "mirrors": below < 0,
        "output": stored,
    }
    return Binding("reference/requantize", [x], Params("ns_requantize_params", fields))


@lowers("tflite", "RELU", "RELU6", types=_TYPES)
@lowers("tflite", "RELU_N1_TO_1", "RELU_0_TO_1", types="float32 int8", note=LITERT_NOTE)
def lower_relu(node: Node) -> Binding:
    x, output = mapped_operands(node, _TYPES)
    if x.dtype == np.float32:
        return bind_clamp(x, output, *activation_bounds(node))
    ratio = _ratio(x, output)
    same_zero_point = scale_and_zero_point(x)[1] == scale_and_zero_point(output)[1]
    if node.op == "RELU6" and same_zero_point and math.isclose(ratio, 1, rel_tol=1e-5):
        # TFLite Micro only clamps the stored values.
        return _bind_lines(x, output, 1, 1, quantized_range(node, x))
    return _bind_lines(x, output, ratio, ratio, quantized_range(node, output))


@lowers("tflite", "LEAKY_RELU", types=_TYPES)
def lower_leaky_relu(node: Node) -> Binding:
    x, output = mapped_operands(node, _TYPES)
    alpha = node.attrs["alpha"]
    if x.dtype == np.float32:
        return bind_unary("leaky_relu", x, output, alpha)
    scale, output_scale = scale_and_zero_point(x)[0], scale_and_zero_point(output)[0]
    return _bind_lines(x, output, scale / output_scale, scale * alpha / output_scale)


@lowers("tflite", "ABS", types=f"{_TYPES} int32")
def lower_abs(node: Node) -> Binding:
    x, output = mapped_operands(node, f"{_TYPES} int32")
    if x.dtype == np.float32:
        return bind_unary("abs", x, output)
    if x.dtype == np.int32 or not (x.quantization or output.quantization):
        return Binding("reference/abs_int", [x])
    return _bind_lines(x, output, _ratio(x, output), -_ratio(x, output))


@lowers("tflite", "RSQRT", types=_TYPES, note="A negative quantized input fails the node.")
def lower_rsqrt(node: Node) -> Binding:
    x, output = mapped_operands(node, _TYPES)
    if x.dtype == np.float32:
        return bind_unary("rsqrt", x, output)
    scale, zero_point = scale_and_zero_point(x)
    fields = {
        "input_zero_point": zero_point,
        "multiplier": multiplier(1 / (math.sqrt(scale) * scale_and_zero_point(output)[0])),
        "output": unclamped_output(output),
    }
    return Binding("reference/rsqrt_quantized", [x], Params("ns_rsqrt_params", fields))


@lowers("tflite", "ELU", "HARD_SWISH", types="float32 int8")
def lower_tabulated(node: Node) -> Binding:
    x, output = mapped_operands(node, "float32 int8")
    if x.dtype == np.float32:
        return bind_unary(node.op.lower(), x, output, alpha=1)
    steps_of = tables.elu_steps if node.op == "ELU" else tables.hard_swish_steps
    return tables.bind_table(x, output, steps_of(x, output))


@lowers("tflite", "GELU", types=f"{_TYPES} uint8", note=LITERT_NOTE)
def lower_gelu(node: Node) -> Binding:
    x, output = mapped_operands(node, f"{_TYPES} uint8")
    approximate = node.attrs["approximate"]
    if x.dtype == np.float32:
        return bind_unary("gelu_tanh" if approximate else "gelu", x, output)
    return _bind_tabulated(x, output, _gelu_tanh if approximate else _gelu)


def _gelu(x: Array) -> Array:
    """In float32, as LiteRT fills its tables."""
    tails = [math.erfc(each) for each in x * np.float32(-math.sqrt(0.5))]
    return np.asarray(np.float32(0.5) * x * np.array(tails, np.float32))


@np.errstate(over="ignore")
def _gelu_tanh(x: Array) -> Array:
    inner = np.float32(math.sqrt(2 / math.pi)) * (x + np.float32(0.044715) * x * x * x)
    gate = np.float32(1) + np.tanh(inner, dtype=np.float64).astype(np.float32)
    return np.asarray(np.float32(0.5) * x * gate)


@lowers("tflite", "LOGISTIC", "TANH", types=_TYPES)
def lower_sigmoid(node: Node) -> Binding:
    x, output = mapped_operands(node, _TYPES)
    if x.dtype == np.float32:
        return bind_unary(node.op.lower(), x, output)
    if x.dtype == np.int16:
        expect_encoding(output, 32768, 0)
        fields = {"function": getattr(lib, f"NS_UNARY_{node.op}"), "input": _sigmoid_input(node, x)}
        return Binding("reference/sigmoid_s16", [x], Params("ns_sigmoid_params", fields))
    if node.op == "TANH":
        expect_encoding(output, 128, 0)
        return tables.bind_table(x, output, tables.sigmoid_steps(x, lib.ns_fixed_tanh, 7))
    expect_encoding(output, 256, -128)
    return tables.bind_table(x, output, tables.sigmoid_steps(x, lib.ns_fixed_logistic, 8))


def _sigmoid_input(node: Node, x: Tensor) -> dict[str, int]:
    """The fields of an ns_sigmoid_input."""
    scale = symmetric_scale(x)
    # TFLite Micro takes a scale that is nearly one of these powers of two as being exactly that.
    for power in (-12, -11) if node.op == "TANH" else (-12,):
        if abs(math.log2(scale) - power) < 1e-3:
            return {"factor": 3 << (power + 12), "shift": 0}
    factor, shift = scale * 3 * 4096, 0
    if factor >= 2**16:
        raise Unsupported(f"the input's scale is {scale:g}, which leaves the curve no steps")
    while factor <= 32767 / 2 and shift <= 30:
        factor, shift = factor * 2, shift + 1
    return {"factor": int(factor), "shift": shift}


def _affine_params(quantized: Tensor) -> Params:
    fields = {"scale": scale_and_zero_point(quantized)[0], "stored": unclamped_output(quantized)}
    return Params("ns_affine_params", fields)


def _bind_channels(kernel: str, struct: str, x: Tensor, quantized: Tensor) -> Binding:
    """For a tensor that has a scale and a zero point for each channel."""
    assert quantized.quantization
    scales, zero_points = quantized.quantization.scales, quantized.quantization.zero_points
    stored, axis = zero_points.astype(quantized.dtype), quantized.quantization.axis
    if not (np.isfinite(scales) & (scales > 0) & (stored == zero_points)).all():
        raise Unsupported(f"{quantized.name!r} has a scale or a zero point that is out of range")
    if quantized.shape[axis : axis + 1] != scales.shape:
        raise Unsupported(f"{quantized} has {len(scales)} scales for axis {axis}")
    params = Params(struct, {"run": max(math.prod(quantized.shape[axis + 1 :]), 1)})
    return Binding(f"reference/{kernel}", [x, Prepared(scales), Prepared(stored)], params)


@lowers("tflite", "QUANTIZE", types=f"float32 {_QUANTIZED_TYPES}")
def lower_quantize(node: Node) -> Binding:
    (x,) = required_inputs(node, 1)
    output = only_output(node)
    shared_type(_QUANTIZED_TYPES, output)
    expect_output_shape(output, x.shape)
    if shared_type(f"float32 {_QUANTIZED_TYPES}", x) == "float32":
        if output.quantization and output.quantization.per_channel:
            return _bind_channels("quantize_channels", "ns_quantize_channels_params", x, output)
        return Binding("reference/quantize", [x], _affine_params(output))
    return _bind_lines(x, output, _ratio(x, output), _ratio(x, output))


@lowers("tflite", "DEQUANTIZE", types="int8 uint8 int16", note="Also float16.")
def lower_dequantize(node: Node) -> Binding:
    (x,) = required_inputs(node, 1)
    output = only_output(node)
    if output.is_constant:
        return Binding(None)
    shared_type("float32", output)
    expect_output_shape(output, x.shape)
    if shared_type("int8 uint8 int16 float16", x) == "float16":
        return bind_cast(x, output)
    if x.quantization and x.quantization.per_channel:
        return _bind_channels("dequantize_linear", "ns_linear_quantization_params", x, x)
    return Binding("reference/dequantize", [x], _affine_params(x))
