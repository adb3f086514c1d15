"""If and NonMaxSuppression, whose work depends on the data, and outputs that are left out."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import nodestep
from support.onnx_models import OnnxBuilder, check_every_tensor, ints, onnxruntime_tensors
from support.tools import M4

BOXES = np.float32([[[0, 0, 1, 1], [0, 0.1, 1, 1.1], [5, 5, 6, 6]]])
SCORES = np.float32([[[0.5, 0.9, 0.7]]])


def branch(op, *inputs, name, weights=(), **attributes):
    node = helper.make_node(op, inputs, [name], **attributes)
    return helper.make_graph([node], name, [], [onnx.ValueInfoProto(name=name)], weights)


@pytest.mark.parametrize(("outer", "inner"), [(True, True), (True, False), (False, True)])
def test_branches_read_outer_tensors_and_their_own_weights(open_model, outer, inner):
    model, x = OnnxBuilder(), np.float32([[1, -2], [3, 4]])
    conditions = [model.input([], bool) for _ in range(2)]
    negated = model.node("Neg", model.input(x.shape))
    weights = [numpy_helper.from_array(model.random(2, 2), "own")]
    product = branch("MatMul", negated, "own", name="product", weights=weights)
    rectified = branch("Relu", negated, name="rectified")
    nested = branch("If", conditions[1], name="nested", then_branch=product, else_branch=rectified)
    same = branch("Identity", "input2", name="same")
    model.node("Exp", model.node("If", conditions[0], then_branch=nested, else_branch=same))
    inputs = {"input0": np.array(outer), "input1": np.array(inner), "input2": x}
    check_every_tensor(open_model(model.build()), model.build(), inputs)


def squeezing(condition):
    model = OnnxBuilder()
    x = model.input([1, 3])
    branches = branch("Squeeze", x, name="squeezed"), branch("Identity", x, name="same")
    model.node("If", condition(model), then_branch=branches[0], else_branch=branches[1])
    return model.build()


@pytest.mark.parametrize(("condition", "shape"), [(True, (3,)), (False, (1, 3))])
def test_a_constant_condition_chooses_the_shape(open_model, condition, shape):
    x = np.float32([[1, 2, 3]])
    (y,) = open_model(squeezing(lambda _: np.array(condition))).run([x])
    np.testing.assert_array_equal(y, x.reshape(shape), strict=True)


def test_branches_of_different_shapes_are_refused(open_model):
    with pytest.raises(nodestep.ModelError, match=r"give float32\[3\] and float32\[1, ?3\]"):
        open_model(squeezing(lambda model: model.input([], bool)))


def detector(most, count=3):
    model = OnnxBuilder()
    given = model.input([1, count, 4]), model.input([1, 1, count]), ints(most), np.float32([0.5])
    return model, model.node("Gather", model.node("NonMaxSuppression", *given), np.int64(2), axis=1)


@pytest.mark.parametrize("engine", ["nodestep", "onnxruntime"])
def test_spare_rows_hold_minus_one(open_model, engine):
    model, _ = detector(2**63 - 1)
    assert open_model(model.build(), engine=engine).run([BOXES, SCORES])[0].tolist() == [1, 2, -1]


def gathering_detector():
    """What exporters make of `keep = nms(...)[:3]`, and of indexing with it. Two boxes are kept."""
    model, indices = detector(4, count=4)
    node, labels = model.node, ints(7, 0, 4, 2)
    keep = node("Slice", node("Reshape", indices, ints(-1)), ints(0), ints(3))
    column = node("Unsqueeze", keep, ints(1))
    boxes = node("Gather", "input0", keep, axis=1)
    corners = node(
        "Clip", node("Mul", node("Squeeze", boxes, ints(0)), np.float32(9)), None, BOXES.max()
    )
    scores = node("GatherND", node("Reshape", "input1", ints(4)), column)
    classes = node("Cast", node("Gather", labels, column), to=onnx.TensorProto.FLOAT)
    node("Concat", corners, node("Unsqueeze", scores, ints(1)), classes, axis=-1)
    node("ArgMax", node("Transpose", boxes), axis=0, keepdims=0)
    node("GatherElements", labels, node("Sub", keep, ints(2)))
    node("Reshape", boxes, node("Concat", node("Shape", keep), ints(2, 2), axis=0))
    node("Split", boxes, axis=2, outputs=2)
    return model.build(), [BOXES[:, [0, 1, 2, 2]], np.float32([[[0.5, 0.9, 0.7, 0.1]]])]


@pytest.mark.parametrize(
    ("target", "engine"),
    [
        ("local", "nodestep"),
        ("local", "onnxruntime"),
        (M4, "nodestep"),
    ],
)
def test_spare_rows_stay_marked_in_every_later_tensor(open_model, target, engine):
    data, inputs = gathering_detector()
    expected = onnxruntime_tensors(data, dict(zip(("input0", "input1"), inputs, strict=True)))
    with nodestep.open(data, M4) if target == M4 else open_model(data, engine=engine) as session:
        traced = [
            each
            for node, outputs in session.trace(inputs)
            for each in zip(node.outputs, outputs, strict=True)
        ]
    assert len(traced) == len(expected)
    for info, found in traced:
        right = expected[info.name]
        if info.name in ("shape19:0", "concat20:0"):  # A shape counts the spare rows too.
            right[0] += 1
        spare = [(0, a - b) for a, b in zip(found.shape, right.shape, strict=True)]
        mark = np.nan if right.dtype.kind == "f" else -1
        np.testing.assert_array_equal(found, np.pad(right, spare, constant_values=mark), info.name)


@pytest.mark.slow
def test_a_kernel_of_yours_cannot_unmark_spare_rows(open_with):
    model, indices = detector(3)
    model.node("Neg", indices)
    source = """
        static ns_status sevens(const ns_call *call) {
            for (int i = 0; i < 3; i++) ((int64_t *)ns_output(call, 0).data)[i] = 7;
            return NS_OK;
        }
        NS_USER_KERNEL(sevens, .op = "Neg");"""
    assert open_with(model.build(), source).run([BOXES, SCORES])[0].tolist() == [7, 7, -1]


def test_spare_rows_raise_no_alarm(open_model):
    data, inputs = gathering_detector()
    result = nodestep.compare(open_model(data), open_model(data, engine="onnxruntime"), inputs)
    assert {node.verdict for node in result.nodes} == {"exact"}


@pytest.mark.parametrize(
    ("op", "settings", "attributes"),
    [
        ("Shape", [], {}),
        ("ReduceMax", [], {}),
        ("Slice", [ints(-1), ints(9)], {}),
        ("Slice", [ints(0), ints(-1)], {}),
        ("Gather", [ints(-1)], {}),
        ("Concat", [ints(5)], {"axis": 0}),
        ("Less", [ints(2)], {}),
        ("Tile", [ints(2)], {}),
    ],
)
def test_spare_rows_are_never_counted_or_mixed(open_model, caplog, op, settings, attributes):
    def built(most):
        model, indices = detector(most)
        model.node(op, indices, *settings, **attributes)
        return model.build()

    check_every_tensor(open_model(built(2)), built(2), {"input0": BOXES, "input1": SCORES})
    assert f"node 2 ({op}) would take spare ones for boxes" in caplog.text
    with pytest.raises(nodestep.Error, match="fewer boxes than its bound"):
        open_model(built(3)).run([BOXES, SCORES])


def test_a_model_that_counts_its_boxes_runs_once_it_is_cut(open_model, tmp_path):
    model, indices = detector(3)
    model.node("Size", indices)
    onnx.save(onnx.shape_inference.infer_shapes(model.proto()), whole := tmp_path / "whole.onnx")
    onnx.utils.extract_model(whole, tmp_path / "cut.onnx", ["input0", "input1"], [indices], False)
    assert open_model(tmp_path / "cut.onnx").run([BOXES, SCORES])[0].tolist() == [1, 2, -1]


def test_an_output_that_is_left_out_is_compared_too(open_model):
    model = OnnxBuilder()
    weights = model.random(1, 8, 5), model.random(1, 8, 2)
    model.node("LSTM", model.input([3, 1, 5]), *weights, None, hidden_size=2, outputs=2)
    model.nodes[0].output[0] = ""
    data = model.build()
    assert not nodestep.compare(open_model(data), open_model(data, engine="onnxruntime")).wrong
