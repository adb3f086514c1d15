"""If and NonMaxSuppression, whose work depends on the data, and outputs that are left out."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import nodestep
from support.onnx_models import OnnxBuilder, check_every_tensor, ints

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


def detector(most):
    model = OnnxBuilder()
    given = model.input(BOXES.shape), model.input(SCORES.shape), ints(most), np.float32([0.5])
    return model, model.node("Gather", model.node("NonMaxSuppression", *given), np.int64(2), axis=1)


@pytest.mark.parametrize("engine", ["nodestep", "onnxruntime"])
def test_spare_rows_hold_minus_one(open_model, engine):
    model, _ = detector(2**63 - 1)
    assert open_model(model.build(), engine=engine).run([BOXES, SCORES])[0].tolist() == [1, 2, -1]


def test_spare_rows_are_never_taken_for_boxes(open_model):
    def run(most):
        model, indices = detector(most)
        model.node("Gather", "input0", indices, axis=1)
        return open_model(model.build()).run([BOXES, SCORES])[0]

    np.testing.assert_array_equal(run(2), BOXES[:, 1:])
    with pytest.raises(nodestep.Error, match="fewer boxes than its bound"):
        run(3)


def test_an_output_that_is_left_out_is_compared_too(open_model):
    model = OnnxBuilder()
    weights = model.random(1, 8, 5), model.random(1, 8, 2)
    model.node("LSTM", model.input([3, 1, 5]), *weights, None, hidden_size=2, outputs=2)
    model.nodes[0].output[0] = ""
    data = model.build()
    assert not nodestep.compare(open_model(data), open_model(data, engine="onnxruntime")).wrong
