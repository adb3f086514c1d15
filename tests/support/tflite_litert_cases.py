"""Random nodes of the operators, and of the types, that LiteRT has and TFLite Micro lacks."""

from __future__ import annotations

import math

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from support.tflite_cases import ACTIVATIONS, RandomModel


def litert_results(data, inputs, resolver=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES):
    interpreter = Interpreter(model_content=data, experimental_op_resolver_type=resolver)
    indices = [each["index"] for each in interpreter.get_input_details()]
    for index, value in zip(indices, inputs, strict=True):
        interpreter.resize_tensor_input(index, value.shape)
    interpreter.allocate_tensors()
    for index, value in zip(indices, inputs, strict=True):
        interpreter.set_tensor(index, value)
    interpreter.invoke()
    return [interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()]


def _mapped(model: RandomModel, op: str) -> None:
    shape, encoding = model.shape(model.between(1, 4)), model.encoding()
    is_root = op in ("SQRT", "LOG")
    domain = (lambda x: np.maximum(x, encoding.get("zero_point", 0))) if is_root else None
    if op == "NEG" and encoding:
        encoding["zero_point"] = model.between(-127, 127) if model.dtype == np.int8 else 0
        output = {**encoding, "zero_point": -encoding["zero_point"]}
    else:
        output = model.encoding()
    model.node(op, [model.input(shape, encoding, domain)], shape, output)


def _paired(model: RandomModel, op: str) -> None:
    shape = model.shape(model.between(1, 4))
    is_whole_power = op == "POW" and model.dtype == np.int32
    divisor = model.input(shape[-1:], {}, lambda x: x % 3 if is_whole_power else x + (x == 0))
    model.node(op, [model.input(shape, {}, np.abs if op == "POW" else None), divisor], shape, {})


def _quotient(model: RandomModel, op: str) -> None:
    """LiteRT shifts by more than 31 bits when a quotient is small, so none is."""
    shape, a, b = model.shape(model.between(1, 4)), model.encoding(), model.encoding()
    dividend = model.input(shape, a, lambda x: np.where(abs(x // 2) < 5000, 20_000, x))
    divisor = model.input(shape[-1:], b, lambda x: x + (x == 0))
    output = {"scale": a["scale"] / b["scale"] / model.rng.uniform(2, 5000)}
    activation = model.pick(*ACTIVATIONS)
    model.node(op, [dividend, divisor], shape, output, fused_activation_function=activation)


def _terms(model: RandomModel, op: str) -> None:
    shape = model.shape(model.between(1, 4))
    model.node(op, [model.input(shape, {}) for _ in range(model.between(2, 4))], shape, {})


def _bilinear(model: RandomModel, op: str) -> None:
    before, after = ([model.between(1, 9), model.between(1, 9)] for _ in range(2))
    encoding, option = model.encoding(), model.pick("align_corners", "half_pixel_centers")
    inputs = [model.input([2, *before, 3], encoding), model.integers(after)]
    model.node(op, inputs, [2, *after, 3], encoding, **{option: model.pick(True, False)})


def _select(model: RandomModel, op: str) -> None:
    shape, encoding = model.shape(model.between(1, 4)), model.encoding()
    condition = model.input(model.pick(shape, shape[:1], []), {"dtype": bool})
    model.node(op, [condition, *(model.input(shape, encoding) for _ in "ab")], shape, encoding)


def _reduction(model: RandomModel, op: str) -> None:
    shape = model.shape(model.between(1, 4))
    axis = model.between(0, len(shape) - 1)
    small = (lambda x: np.fmod(x, 7)) if op == "REDUCE_PROD" else None
    encoding, output = model.encoding(1 / 100), model.encoding(1 / 100)
    # Of a single factor, LiteRT's optimized kernel copies the stored value.
    shape[axis] += bool(encoding)
    inputs = [model.input(shape, encoding, None if encoding else small), model.integers(axis)]
    if op == "CUMSUM":
        model.node(op, inputs, shape, {}, reverse=model.pick(True, False))
    else:
        model.node(op, inputs, [*shape[:axis], 1, *shape[axis + 1 :]], output, keep_dims=True)


def _range(model: RandomModel, op: str) -> None:
    start, count, step = model.between(-9, 9), model.between(1, 20), model.pick(-3, 2, 5)
    bounds = np.array([start, start + count * step - np.sign(step), step])
    bounds = (bounds / 10 if model.dtype.kind == "f" else bounds).astype(model.dtype)
    model.node(op, [model.builder.constant("bound", each) for each in bounds], [count], {})


def _rank(model: RandomModel, op: str) -> None:
    x = model.input(model.shape(model.between(0, 4)), model.encoding())
    model.node(op, [x], [], {"dtype": np.int32})


def _one_hot(model: RandomModel, op: str) -> None:
    shape, depth = model.shape(model.between(1, 3)), model.between(1, 5)
    axis = model.between(0, len(shape))
    indices = model.input(shape, {"dtype": np.int32}, lambda x: x % 7 - 1)
    inputs = [indices, model.integers(depth), *(model.input([], model.encoding()) for _ in "ab")]
    stated = -1 if axis == len(shape) else axis
    model.node(op, inputs, [*shape[:axis], depth, *shape[axis:]], model.encoding(), axis=stated)


def _top_k(model: RandomModel, op: str) -> None:
    shape, encoding = [*model.shape(model.between(0, 2)), model.between(1, 30)], model.encoding()
    k = model.between(1, shape[-1])
    inputs = [model.input(shape, encoding), model.integers(k)]
    model.node(op, inputs, [*shape[:-1], k], encoding, outputs=2)
    indices = model.builder.tensors[-1]
    indices.dtype, indices.scale = np.int32, None


def _conv_3d(model: RandomModel, op: str) -> None:
    options = {"padding": model.pick("SAME", "VALID")}
    window, image, result = model.shape(3), [], []
    for letter, size in zip("dhw", window, strict=True):
        stride = options[f"stride_{letter}"] = model.between(1, 2)
        dilation = options[f"dilation_{letter}_factor"] = model.between(1, 2)
        lost = (size - 1) * dilation if options["padding"] == "VALID" else 0
        image.append(lost + model.between(1, 4))
        result.append(math.ceil((image[-1] - lost) / stride))
    batches, depth, channels = model.shape(3)
    weights, bias = (
        model.builder.constant("weights", model.values(shape, np.float32))
        for shape in ([*window, depth, channels], [channels])
    )
    inputs = [model.input([batches, *image, depth], {}), weights, model.pick(bias, None)]
    options["fused_activation_function"] = model.pick(*ACTIVATIONS)
    model.node(op, inputs, [batches, *result, channels], {}, **options)


def _suppression(model: RandomModel, op: str) -> None:
    builder, boxes, most = model.builder, model.between(1, 30), model.between(1, 12)
    # LiteRT leaves the order of equal scores open.
    scores = model.input([boxes], {}, lambda _: model.rng.permutation(boxes) / boxes)
    limits = [model.pick(0.1, 0.3, 0.8), model.pick(0, 0.5)]
    if op.endswith("V5"):
        limits.append(model.pick(0, 0.05, 0.5))
    # It also chooses a box that has no area again and again.
    corners = model.input([boxes, 4], {}, lambda _: model.rng.normal(size=(boxes, 4)))
    inputs = [corners, scores, model.integers(most)]
    inputs += [builder.constant("limit", np.float32(each)) for each in limits]
    outputs = [builder.tensor("indices", [most], np.int32)]
    if op.endswith("V5"):
        outputs.append(builder.tensor("scores", [most]))
    builder.node(op, inputs, [*outputs, builder.tensor("count", [], np.int32)])


# For each operator, its random node and the types to try.
ONLY_IN_LITERT = {
    "CONV_3D": (_conv_3d, "float32"),
    "NON_MAX_SUPPRESSION_V4": (_suppression, "float32"),
    "NON_MAX_SUPPRESSION_V5": (_suppression, "float32"),
    "ONE_HOT": (_one_hot, "float32 int8 int32 bool"),
    "POW": (_paired, "float32 int32"),
    "RANGE": (_range, "float32 int32 int64"),
    "RANK": (_rank, "float32"),
    "REDUCE_ANY": (_reduction, "bool"),
    "REDUCE_PROD": (_reduction, "float32 int8 int16 int32 int64"),
    "RELU_0_TO_1": (_mapped, "float32 int8"),
    "RELU_N1_TO_1": (_mapped, "float32 int8"),
    "SELECT": (_select, "float32 int8 int32"),
    "SIGN": (_mapped, "float32 int32"),
    "TOPK_V2": (_top_k, "float32 int8 int32"),
}
TYPES_ONLY_IN_LITERT = {
    **dict.fromkeys(("ADD", "SUB", "MUL"), (_paired, "int64")),
    "FLOOR_DIV": (_paired, "int8 int16 int32"),
    "FLOOR_MOD": (_paired, "int8 int16 int32 int64"),
    **dict.fromkeys(("EXP", "LOG", "SQRT"), (_mapped, "int8 int16")),
    **dict.fromkeys(("SUM", "MEAN", "CUMSUM"), (_reduction, "int32 int64")),
    "ABS": (_mapped, "int32"),
    "ADD_N": (_terms, "int32"),
    "DIV": (_quotient, "int16"),
    "NEG": (_mapped, "int8 int16 int32 int64"),
    "RESIZE_BILINEAR": (_bilinear, "int16"),
}
LITERT_CASES = {**ONLY_IN_LITERT, **TYPES_ONLY_IN_LITERT, "RELU6": (_mapped, "int8")}
