"""ONNX's own node tests, for every operator and type that the documentation lists."""

import re
import warnings
from collections import defaultdict

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import nodestep
from nodestep_proto.tensors import dtype_to_wire
from nodestep_server.lowering import load_lowerings
from nodestep_server.lowering.binding import SUPPORT
from nodestep_server.model.bundle import Bundle
from nodestep_server.model.importers import import_model
from nodestep_server.model.importers.onnx.folding import FOLDED_OPERATORS
from nodestep_server.model.options import ModelOptions
from support.onnx_draws import NEVER_FOLDED
from support.onnx_models import with_spare_rows

load_lowerings("onnx")
OPERATORS = {op: row for (source, op), row in SUPPORT.items() if source == "onnx" and "." not in op}

# The first of an operator's inputs that must be constant. The node tests feed them at run time.
FIRST_CONSTANT = {
    **dict.fromkeys(["ConstantOfShape", "Range", "Trilu"], 0),
    **dict.fromkeys(["Clip", "CumSum", "Dropout", "Expand", "Pad", "Reshape", "Resize"], 1),
    **dict.fromkeys(["Slice", "Split", "Squeeze", "Tile", "TopK", "Unsqueeze", "Upsample"], 1),
    **dict.fromkeys([op for op in OPERATORS if op.startswith("Reduce")], 1),
    "NonMaxSuppression": 2,
}

# The tests that exceed a documented limit, and what their refusal must say.
BEYOND_LIMITS = {
    r"_(maxpool|averagepool|convtranspose)_3d": "one or two spatial axes",
    r"maxpool_with_argmax": "the indices",
    r"gemm_(linear_(?!empty_batch)|high_rank)": "with 2 dimensions",
    r"negative_pad_(axes|reflect|wrap)": "negative pads",
    r"training": "training mode",
    r"_(max|min)_example": "one or two inputs",
    r"pow_types_float32_": "all float32",
    r"resize.*(antialias|extrapolation)": "antialias|extrapolation",
    r"scatternd_(add|batched_token_add|multiply|max|min|mean)": "its reduction is",
    r"quantizelinear_blocked": "blocked quantization",
    r"qlinearmatmul.*float16": "of float32",
}


def array_of(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def is_tensor_of_ours(value):
    try:
        return isinstance(value, np.ndarray | np.generic) and bool(dtype_to_wire(value.dtype))
    except nodestep.UsageError:
        return False


def is_listed(op, inputs, outputs):
    if not all(map(is_tensor_of_ours, [*inputs, *outputs])):
        return False
    types = OPERATORS[op].types
    typed = [inputs[0], outputs[0]] if op.startswith("Cast") else inputs[:1]
    return types == ("any",) or all(value.dtype.name in types for value in typed)


@pytest.fixture(scope="module")
def everything():
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return load_model_tests(kind="node")


@pytest.fixture(scope="module")
def cases(everything):
    by_operator = defaultdict(list)
    for case in everything:
        node, *others = case.model.graph.node
        if others or node.op_type not in OPERATORS or node.domain:
            continue
        for data_set in case.data_sets:
            inputs, outputs = ([array_of(value) for value in values] for values in data_set)
            if is_listed(node.op_type, inputs, outputs):
                by_operator[node.op_type].append((case, inputs, outputs))
    return by_operator


def with_constants(case, inputs, first):
    """The model with its node's inputs from `first` on frozen, and the values of the others."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    model.opset_import[0].version = max(model.opset_import[0].version, 7)  # Not's is 1.
    values = {info.name: np.asarray(x) for info, x in zip(model.graph.input, inputs, strict=True)}
    for name in dict.fromkeys(filter(None, model.graph.node[0].input[first:])):
        model.graph.initializer.append(numpy_helper.from_array(values.pop(name), name))
    return model.SerializeToString(), values


def expect_outputs(case, outputs, expected):
    for found, wanted in zip(outputs, expected, strict=True):
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), case.name
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(found, wanted, case.rtol, case.atol, err_msg=case.name)
        else:
            np.testing.assert_array_equal(found, wanted, err_msg=case.name)


def limit_of(case):
    return next((why for name, why in BEYOND_LIMITS.items() if re.search(name, case.name)), None)


@pytest.mark.parametrize("op", sorted(OPERATORS))
@pytest.mark.slow
def test_on_the_target(server, cases, op):
    assert not all(limit_of(case) for case, _, _ in cases[op])
    for case, inputs, expected in cases[op]:
        data, values = with_constants(case, inputs, FIRST_CONSTANT.get(op, 99))
        if reason := limit_of(case):
            with pytest.raises(nodestep.ModelError, match=reason):
                nodestep.open(data, server.url)
        else:
            with nodestep.open(data, server.url) as session:
                outputs = session.run(values)
            if op == "NonMaxSuppression":
                expected = [with_spare_rows(expected[0], len(outputs[0]))]
            expect_outputs(case, outputs, expected)


@pytest.mark.parametrize("kind", ["int4", "uint4"])
@pytest.mark.parametrize(
    ("op", "first_constant"), [("quantize", 1), ("quantize", 0), ("dequantize", 0)]
)
@pytest.mark.slow
def test_four_bits(open_model, everything, op, first_constant, kind):
    """They come out in a byte each, and no input of a model can have them."""
    (case,) = (each for each in everything if each.name == f"test_{op}linear_{kind}")
    inputs, (expected,) = ([array_of(value) for value in values] for values in case.data_sets[0])
    data, values = with_constants(case, inputs, first_constant)
    wide = expected.astype(kind.replace("4", "8")) if op == "quantize" else expected
    expect_outputs(case, open_model(data).run(values), [wide])


@pytest.mark.parametrize("op", sorted(OPERATORS.keys() - NEVER_FOLDED))
@pytest.mark.slow
def test_folded(cases, op):
    for case, inputs, expected in cases[op]:
        if op not in FOLDED_OPERATORS and any(each.dtype.kind == "f" for each in expected):
            continue
        data, _ = with_constants(case, inputs, 0)
        (node,) = import_model(Bundle({"model.onnx": data}), ModelOptions()).nodes
        assert not node.problem, case.name
        expect_outputs(case, [output.data for output in node.outputs], expected)
