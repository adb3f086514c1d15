"""Seeded options, old opsets and every listed type, which ONNX's node tests leave out."""

import itertools

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import nodestep
from nodestep_server.lowering import load_lowerings
from nodestep_server.lowering.binding import SUPPORT
from support.onnx_models import OnnxBuilder, check_every_tensor, ints, onnxruntime_tensors

load_lowerings("onnx")


def pick(model, *options):
    return options[model.rng.integers(len(options))]


def sizes(model, count, low, high):
    return model.rng.integers(low, high, count, endpoint=True).tolist()


def window(model, axes, dilated):
    kernel = sizes(model, axes, 1, 3)
    options = {"kernel_shape": kernel, "strides": sizes(model, axes, 1, 3)}
    if pick(model, True, False, False):
        # ONNX Runtime cannot pad for a stride that is longer than the window.
        options["strides"] = list(map(min, kernel, options["strides"]))
        return options | {"auto_pad": pick(model, "SAME_UPPER", "SAME_LOWER", "VALID")}
    if dilated:
        options["dilations"] = sizes(model, axes, 1, 2)
    return options | {"pads": [int(model.rng.integers(size)) for size in kernel * 2]}


def conv(model):
    axes, groups = pick(model, 1, 2, 2), pick(model, 1, 1, 2, 5)
    inputs, outputs, batch = *sizes(model, 2, 1, 9), pick(model, 1, 2)
    options = window(model, axes, dilated=True)
    x = model.input([batch, groups * inputs, *sizes(model, axes, 5, 13)])
    weights = model.random(groups * outputs, inputs, *options["kernel_shape"])
    model.node(
        "Conv",
        x,
        weights,
        *pick(model, [], [model.random(groups * outputs)]),
        group=groups,
        **options,
    )


def conv_transpose(model):
    axes, groups = pick(model, 1, 2, 2), pick(model, 1, 2)
    inputs, outputs = sizes(model, 2, 1, 3)
    options = window(model, axes, dilated=True)
    options["output_padding"] = [int(model.rng.integers(each)) for each in options["strides"]]
    x = model.input([2, groups * inputs, *sizes(model, axes, 5, 7)])
    weights = model.random(groups * inputs, outputs, *options["kernel_shape"])
    model.node("ConvTranspose", x, weights, model.random(groups * outputs), group=groups, **options)


def pool(model):
    axes, op = pick(model, 1, 2, 2), pick(model, "MaxPool", "AveragePool")
    options = window(model, axes, dilated=model.opset >= (10 if op == "MaxPool" else 19))
    if model.opset >= 10 and "pads" in options:
        options["ceil_mode"] = pick(model, 0, 1)
    if op == "AveragePool":
        options["count_include_pad"] = pick(model, 0, 1)
    model.node(op, model.input([2, 3, *sizes(model, axes, 5, 9)]), **options)


def matmul(model):
    rows, depth, columns = sizes(model, 3, 1, 20)
    left = pick(model, [depth], [rows, depth], [3, rows, depth], [2, 1, rows, depth])
    right = pick(model, [depth], [depth, columns], [3, depth, columns])
    model.node("MatMul", model.input(left), pick(model, model.input(right), model.random(*right)))


def gemm(model):
    rows, depth, columns = sizes(model, 3, 1, 20)
    flips = {"transA": pick(model, 0, 1), "transB": pick(model, 0, 1)}
    a = model.input([rows, depth][:: -1 if flips["transA"] else 1])
    b = model.random(*[depth, columns][:: -1 if flips["transB"] else 1])
    c = model.random(*pick(model, [], [columns], [rows, 1], [rows, columns]))
    model.node(
        "Gemm", a, b, c, alpha=pick(model, 1.0, -0.5), beta=pick(model, 1.0, 0.0, 2.0), **flips
    )


def softmax(model):
    x = model.input(sizes(model, 4, 1, 4))
    model.node(pick(model, "Softmax", "LogSoftmax"), x, axis=pick(model, 0, 1, 2, 3))


def slicing(model):
    bounds = [pick(model, -(2**63), 2**63 - 1, *range(-7, 8)) for _ in range(4)]
    x, axes = model.input([5, 2, 4]), [2, 0]
    if model.opset < 10:
        model.node("Slice", x, starts=bounds[:2], ends=bounds[2:], axes=axes)
        return
    steps = [pick(model, 1, 1, 2, -1, -3, 100) for _ in axes]
    # ONNX Runtime takes the largest end to mean "all the way" in either direction.
    ends = [min(end, 99) if step < 0 else end for end, step in zip(bounds[2:], steps, strict=True)]
    for source in (x, model.random(5, 2, 4)):
        model.node("Slice", source, ints(*bounds[:2]), ints(*ends), ints(*axes), ints(*steps))


def indexing(model):
    shape = sizes(model, pick(model, 1, 2, 4), 1, 4)
    x = model.input(shape, pick(model, np.float32, np.bool_, np.int16, np.int64))
    axis = int(model.rng.integers(-len(shape), len(shape)))
    picks = model.rng.integers(1, shape, endpoint=True)
    picks[axis] = pick(model, 1, 6)
    indices = model.rng.integers(-shape[axis], shape[axis], picks, pick(model, np.int32, np.int64))
    model.node("GatherElements", x, indices, axis=axis)

    batch_axes = int(model.rng.integers(len(shape))) if model.opset > 11 else 0
    limits = np.array(shape[batch_axes:][: pick(model, 1, 2, 4)])
    rows = [*shape[:batch_axes], *sizes(model, pick(model, 0, 1, 2), 1, 3), len(limits)]
    options = {"batch_dims": batch_axes} if batch_axes else {}
    model.node("GatherND", x, model.rng.integers(-limits, limits, rows), **options)

    terms = model.input(shape, pick(model, np.float32, np.int32, np.int64))
    model.node(
        "CumSum", terms, np.int64(axis), exclusive=pick(model, 0, 1), reverse=pick(model, 0, 1)
    )


def resize(model):
    x = model.input([1, 2, *sizes(model, 2, 3, 7)])
    mode = pick(model, "nearest", "linear")
    factors = (1, 1.5, 2, 3) if model.opset < 10 else (0.5, 0.7, 1, 1.5, 2, 3)
    scales = np.float32([1, 1, pick(model, *factors[-2:], factors[0]), pick(model, *factors)])
    if model.opset < 9:
        model.node("Upsample", x, mode=mode, scales=scales.tolist())
    elif model.opset < 11:
        model.node("Upsample" if model.opset == 9 else "Resize", x, scales, mode=mode)
    else:
        empty = np.float32([]) if model.opset < 13 else None
        target = pick(model, [scales], [empty, ints(1, 2, *sizes(model, 2, 1, 12))])
        transformations = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
        options = {
            "coordinate_transformation_mode": pick(model, *transformations),
            "nearest_mode": pick(model, "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
        }
        model.node("Resize", x, empty, *target, mode=mode, **options)
        options |= {"cubic_coeff_a": pick(model, -0.5, -0.75), "exclude_outside": pick(model, 0, 1)}
        model.node("Resize", x, empty, *target, mode="cubic", **options)


def settings(model):
    """What moved from attributes to inputs over the opsets. Each also runs on a constant."""
    x = pick(model, model.input([3, 1, 4]), model.random(3, 1, 4))

    def node(op, since, dtype=np.int64, outputs=1, **values):
        if model.opset < since:
            model.node(op, x, outputs=outputs, **values)
        else:
            inputs = [np.array(value, dtype) for value in values.values()]
            model.node(op, x, *inputs, outputs=outputs)

    node("Clip", 11, np.float32, min=-0.5, max=0.25)
    node("Clip", 11, np.float32, min=0.0)
    node("Pad", 11, pads=sizes(model, 6, 0, 2))
    node("Squeeze", 13, axes=[1])
    node("Unsqueeze", 13, axes=[0, 3])
    node("Split", 13, outputs=2, split=[1, 2])
    node("ReduceSum", 13, axes=[0, 2])
    node(pick(model, "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd"), 18, axes=[2])
    node(pick(model, "ReduceL1", "ReduceL2", "ReduceSumSquare"), 18, axes=[0, 2])
    model.node("Dropout", x, outputs=2)
    model.node("Tile", x, ints(*sizes(model, 3, 1, 3)))
    model.node("Flatten", x, axis=pick(model, 0, 1, 2))
    if model.opset >= 11:
        flags = {"exclusive": pick(model, 0, 1), "reverse": pick(model, 0, 1)}
        model.node("CumSum", x, np.int32(pick(model, 0, -1)), **flags)


def normalization(model):
    x, channels = model.input([2, 6, *sizes(model, 2, 3, 12)]), [model.random(6) for _ in range(3)]
    model.node("BatchNormalization", x, *channels, np.abs(model.random(6)), epsilon=0.01)
    model.node("InstanceNormalization", x, *channels[:2])
    model.node("LRN", x, size=pick(model, 1, 3, 9), alpha=0.5, bias=2.0)


@pytest.mark.parametrize("opset", [7, 9, 10, 11, 13, 19, 22])
@pytest.mark.parametrize(
    "case",
    [conv, conv_transpose, pool, matmul, gemm, softmax, slicing, resize, settings, normalization],
)
def test_seeded_cases_match_onnxruntime(open_model, case, opset):
    model = OnnxBuilder(opset, seed=opset)
    for _ in range(6 if case in (settings, normalization) else 30):
        case(model)
    data = model.build()
    check_every_tensor(open_model(data, kernels="reference"), data)


@pytest.mark.parametrize("opset", [11, 13, 22])
def test_seeded_indexing_matches_onnxruntime(open_model, opset):
    model = OnnxBuilder(opset, seed=opset)
    for _ in range(40):
        indexing(model)
    data = model.build()
    check_every_tensor(open_model(data), data)


def test_a_cubic_resize_keeps_a_nan_in_its_channel(open_model):
    model = OnnxBuilder()
    model.node("Resize", model.input([1, 3, 4]), None, np.float32([1, 1, 2]), mode="cubic")
    x = np.ones((1, 3, 4), np.float32)
    x[0, 1] = np.nan
    (found,) = open_model(model.build()).run([x])
    np.testing.assert_allclose(found, x.repeat(2, axis=2), rtol=1e-6)


@pytest.mark.parametrize(("op", "opset"), [("Upsample", 9), ("Resize", 10)])
def test_a_cubic_resize_is_refused_in_an_opset_without_it(open_model, op, opset):
    model = OnnxBuilder(opset)
    model.node(op, model.input([1, 3, 4]), np.float32([1, 1, 2]), mode="cubic")
    with pytest.raises(nodestep.ModelError, match="'cubic'; expected nearest or linear"):
        open_model(model.build())


@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER"])
@pytest.mark.slow
def test_a_same_conv_transpose_runs_where_the_oracles_agree(open_model, mode):
    inputs = {"input0": np.float32([[[1, 2, 3]]])}
    for size, (stride, extra), dilation, shape in itertools.product(
        (1, 2, 3), ((1, 0), (2, 0), (2, 1), (3, 0), (3, 1), (3, 2)), (1, 2), (False, True)
    ):
        model = OnnxBuilder()
        options = {"strides": [stride], "dilations": [dilation], "output_padding": [extra]}
        options |= {"output_shape": [3 * stride]} if shape else {}
        weights = np.float32([[[1, 10, 100][:size]]])
        model.node("ConvTranspose", model.input([1, 1, 3]), weights, auto_pad=mode, **options)
        (expected,) = onnxruntime_tensors(model.build(), inputs).values()
        if np.array_equal(expected, ReferenceEvaluator(model.proto()).run(None, inputs)[0]):
            with open_model(model.build()) as session:
                assert session.run(inputs)[0].tolist() == expected.tolist(), (size, options)
        else:
            with pytest.raises(nodestep.ModelError, match="export it with explicit pads"):
                open_model(model.build())


def typed_nodes(model, op, dtype):
    if op.startswith("Cast"):
        for target in map(np.dtype, SUPPORT["onnx", op].types):
            if op == "Cast":
                model.node(
                    op, model.input([3, 4], dtype), to=onnx.helper.np_dtype_to_tensor_dtype(target)
                )
            else:
                model.node(op, model.input([3, 4], dtype), model.input([1], target))
    elif op == "CumSum":
        model.node(op, model.input([3, 4], dtype), np.int64(1))
    elif op == "DequantizeLinear":
        model.node(op, model.input([3, 4], dtype), model.random(4), np.arange(4, dtype=dtype))
    elif op == "MaxPool":
        model.node(op, model.input([1, 3, 4], dtype), kernel_shape=[2])
    elif op == "TopK":
        model.node(op, model.input([3, 4], dtype), ints(2), outputs=2)
    elif op.endswith("Integer") or op.startswith("QLinear"):
        encoding = [np.float32(0.125), np.zeros((), dtype)] if op.startswith("QLinear") else []
        x, weights = model.input([1, 2, 2, 2], dtype), np.ones((1, 2, 2, 2), dtype)
        model.node(op, x, *encoding, weights, *encoding, *encoding)
    else:
        count = onnx.defs.get_schema(op).min_input + (op in ("Min", "Max"))
        model.node(op, *(model.input([3, 4], dtype) for _ in range(count)))


@pytest.mark.parametrize(
    "op",
    [
        op
        for (source, op), row in SUPPORT.items()
        if source == "onnx" and len(row.types) > 1 and op not in ("Range", "com.microsoft.QGemm")
    ],
)
def test_every_listed_type(open_model, op):
    """By ONNX's reference evaluator, since ONNX Runtime lacks many of the integer types."""
    model = OnnxBuilder(opset=21)
    for dtype in SUPPORT["onnx", op].types:
        typed_nodes(model, op, dtype)
    session = open_model(model.build())
    inputs = {}
    for info in session.inputs:
        # Casting a negative float to an unsigned type is undefined.
        is_signed = info.dtype.kind == "i" or (info.dtype.kind == "f" and "Cast" not in op)
        values = model.rng.uniform(1, 10, info.shape) * model.rng.choice(
            [1, -1 if is_signed else 1], info.shape
        )
        inputs[info.name] = values > 5 if info.dtype.kind == "b" else values.astype(info.dtype)
    expected = ReferenceEvaluator(model.proto()).run(None, inputs)
    for found, wanted in zip(session.run(inputs), expected, strict=True):
        assert found.dtype == wanted.dtype
        np.testing.assert_allclose(found, wanted, rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16])
def test_quantization_rounds_ties_to_even_and_saturates(open_model, dtype):
    model = OnnxBuilder(opset=21)
    x = np.concatenate([np.arange(-300, 300) / 4, [-1e9, 1e9, -np.inf, np.inf]]).astype(np.float32)
    stored = model.node("QuantizeLinear", model.input(x.shape), np.float32(0.5), dtype(3))
    model.node("DequantizeLinear", stored, np.float32(0.5), dtype(3))
    data = model.build()
    check_every_tensor(open_model(data), data, {"input0": x})


@pytest.mark.parametrize(("op", "options"), [("Relu", {}), ("MaxPool", {"kernel_shape": [2]})])
def test_a_nan_is_passed_on(open_model, op, options):
    model = OnnxBuilder()
    model.node(op, model.input([1, 1, 3]), **options)
    (y,) = open_model(model.build()).run([np.float32([[[1, np.nan, 2]]])])
    assert np.isnan(y[0, 0, 1])


@pytest.mark.parametrize("op", ["Gather", "GatherElements", "GatherND"])
def test_an_index_out_of_range_fails_its_node(open_model, op):
    model = OnnxBuilder()
    model.node(op, model.random(3, 2), model.input([1, 1], np.int64))
    session = open_model(model.build())
    for index in (3, -4, 2**32, -(2**63)):
        with pytest.raises(nodestep.TargetError, match=r"node 0.*out of range"):
            session.run([ints([index])])


@pytest.mark.parametrize(
    ("op", "indices", "options", "reason"),
    [
        ("GatherElements", [1, 3], {}, "does not fit within"),
        ("GatherElements", [2], {}, "does not fit within"),
        ("GatherND", [2, 1], {"batch_dims": 1}, "do not share 1 leading"),
    ],
)
def test_indices_that_do_not_fit_are_refused(open_model, op, indices, options, reason):
    model = OnnxBuilder()
    model.node(op, model.input([3, 2]), model.input(indices, np.int64), **options)
    with pytest.raises(nodestep.ModelError, match=reason):
        open_model(model.build())


def test_extreme_values_match_onnxruntime(open_model):
    values = np.float32([np.nan, np.inf, -np.inf, 0, 3e38, -3e38])
    model = OnnxBuilder(opset=20)
    x = model.input(values.shape)
    model.node("IsNaN", x)
    for positive, negative in itertools.product((0, 1), repeat=2):
        model.node("IsInf", x, detect_positive=positive, detect_negative=negative)
    model.node("Mish", model.input([4]))
    data = model.build()
    inputs = {x: values, "input1": np.float32([-200, -20, 20, 200])}
    check_every_tensor(open_model(data), data, inputs)


@pytest.mark.parametrize("dtype", [np.float32, np.bool_, np.int16, np.int64])
def test_scatter_nd_at_every_depth(open_model, dtype):
    model = OnnxBuilder()
    x = model.input([3, 4, 2], dtype)
    for depth in (1, 2, 3):
        indices = ints([[2, -4, 1]], [[-3, 3, -2]])[..., :depth]
        model.node("ScatterND", x, indices, model.input([2, 1, *(3, 4, 2)[depth:]], dtype))
    data = model.build()
    check_every_tensor(open_model(data), data)


@pytest.mark.parametrize("row", [(3, 0), (0, 2), (-4, 0), (0, -3), (2**32, 0), (-(2**63), 0)])
def test_scatter_nd_checks_every_index(open_model, row):
    model = OnnxBuilder()
    model.node("ScatterND", model.random(3, 2), model.input([1, 2], np.int64), model.random(1))
    with pytest.raises(nodestep.TargetError, match="out of range"):
        open_model(model.build()).run([ints(row)])
