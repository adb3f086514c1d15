"""`compare` on two versions of a model, with the attributes and names that it relies on."""

import json

import numpy as np
import pytest

import nodestep
from nodestep._inputs.data_set import Sample
from nodestep._ranking.float_model import open_beside
from nodestep._versions.changes import compare_versions
from nodestep._versions.report import as_text
from support.onnx_models import OnnxBuilder
from support.servers import run_command
from support.tflite_builder import ModelBuilder


def network(*, retrained=False, extra=None, alpha=0.1):
    """Nodes are named by their position, so an added one shifts the names after it."""
    model = OnnxBuilder()
    first, second, third, spare = (model.random(4, 4, 3, 3) for _ in range(4))
    if retrained:
        third[0, 0] += 1
    x = model.node("Conv", model.input([1, 4, 6, 6]), first, pads=[1] * 4)
    if extra == "Conv":
        x = model.node("Conv", x, spare, pads=[1] * 4)
    elif extra:
        x = model.node(extra, x)
    x = model.node("Conv", x, second, pads=[1] * 4)
    x = model.node("LeakyRelu", x, alpha=alpha)
    model.node("Softmax", model.node("Conv", x, third, strides=[2, 2]))
    return model.build()


def quantized(*, scale=0.5, bias=0, reshaped=False):
    model, step = ModelBuilder(), {"dtype": np.int8, "scale": 0.5, "zero_point": 0}
    x = model.input("x", [1, 8], **step)
    for layer in range(3):
        values = np.random.default_rng(layer).integers(-9, 9, (8, 8), np.int8)
        values[0, 0] += bias * (layer == 1)
        weights = model.constant(f"w{layer}", values, scale=0.02, zero_point=0)
        y = model.tensor(f"y{layer}", [1, 8], **step | {"scale": scale if layer == 2 else 0.5})
        model.node("FULLY_CONNECTED", [x, weights, None], [y])
        x = y
        if reshaped and layer == 0:
            x = model.tensor("same", [1, 8], **step)
            model.node("RESHAPE", [y, model.constant("shape", np.int32([1, 8]))], [x])
    return model.build([x])


@pytest.fixture
def differences(open_model):
    def compare(new, old):
        ours, rng = open_model(new), np.random.default_rng(0)
        value = rng.uniform(-50, 50, ours.inputs[0].shape).astype(ours.inputs[0].dtype)
        return compare_versions(ours, open_model(old), [Sample("one", lambda: [value])])

    return compare


def listed(found):
    return [(each.kind, (each.node or each.other).index) for each in found.changes]


@pytest.mark.parametrize("extra", ["Relu", "Conv"])
def test_new_weights_and_an_added_node_are_named_and_nothing_else(differences, extra):
    new, old = network(retrained=True, extra=extra), network()
    found = differences(new, old)
    assert listed(found) == [("added", 1), ("changed", 4)]
    assert found.changes[1].details[0].endswith("9 of 144 values differ, by up to 1")
    assert (found.first_differing.index, found.interface) == (2, ())
    assert listed(differences(old, new)) == [("removed", 1), ("changed", 3)]


def test_attributes_and_scales_are_compared(differences):
    (change,) = differences(network(alpha=0.2), network()).changes
    assert (change.node.index, change.details) == (2, ("alpha: 0.1 to 0.2",))
    (change,) = differences(quantized(scale=0.25), quantized()).changes
    assert change.details == ("output 0: scale 0.5, zero 0 to scale 0.25, zero 0",)
    assert not differences(quantized(), quantized()).found


def test_two_conversions_of_one_layer_are_the_same(differences):
    onnx, tflite = OnnxBuilder(), ModelBuilder()
    weights, bias = onnx.random(5, 3, 3, 3), onnx.random(5)
    onnx.node("Relu", onnx.node("Conv", onnx.input([1, 3, 6, 6]), weights, bias))
    x, y = tflite.input("x", [1, 6, 6, 3]), tflite.tensor("y", [1, 4, 4, 5])
    operands = [x, tflite.constant("w", weights.transpose(0, 2, 3, 1)), tflite.constant("b", bias)]
    options = {"padding": "VALID", "stride_h": 1, "stride_w": 1}
    tflite.node("CONV_2D", operands, [y], **options, fused_activation_function="RELU")
    models = onnx.build(), tflite.build([y])
    for found in differences(*models), differences(*models[::-1]):
        assert (found.found, len(found.layers)) == (False, 1)


@pytest.mark.slow
def test_the_command_names_both_changes(server, tmp_path):
    (tmp_path / "new.tflite").write_bytes(quantized(bias=90, reshaped=True))
    (tmp_path / "old.tflite").write_bytes(quantized())
    command = "compare", "new.tflite", "--against", "old.tflite", "-t", server.url
    result = run_command(*command, "--html", "page.html", cwd=tmp_path)
    assert result.returncode == 1, result.stderr
    assert result.stdout.split("\n\n")[1].splitlines() == [
        "Added: node 1 (RESHAPE 'same')",
        "Changed: node 2 (FULLY_CONNECTED 'y1')",
        "  weights in1 'w1': 1 of 64 values differ, by up to 1.8",
    ]
    found = json.loads(run_command(*command, "--json", cwd=tmp_path).stdout)
    assert (found["first_differing"], found["differing_outputs"]) == (2, [0])


def test_attributes_are_in_a_node_and_survive_in_a_dump(open_model, tmp_path):
    session = open_model(network())
    assert session.nodes[3].attributes == {"auto_pad": "NOTSET", "group": 1, "strides": [2, 2]}
    session.run(np.ones((1, 4, 6, 6), np.float32))
    session.dump(tmp_path / "a.npz")
    result = run_command("info", tmp_path / "a.npz", "--html", tmp_path / "a.html")
    assert "3 (Conv): auto_pad=NOTSET group=1 strides=[2,2]" in result.stdout
    assert "strides=[2,2]" in (tmp_path / "a.html").read_text()


def test_every_name_of_a_tensor_finds_it(open_model):
    session, x = open_model(network()), np.ones((1, 4, 6, 6), np.float32)
    first, last = session.nodes[0], session.nodes[-1]
    for tensor, names in {
        first.inputs[0]: ["in0", "input:0", "input0", "'input0'", "0:in0"],
        first.inputs[1]: ["w0", f"w0#{first.inputs[1].index}", "conv0:in1"],
        last.outputs[0]: [4, "4", "4:0", "softmax4", "..max4", "out0", "output:0"],
    }.items():
        assert [session.find_tensor(name) for name in names] == [tensor] * len(names)
    (output,) = session.run({"in0": x})
    np.testing.assert_array_equal(session.debug_get_output("out0"), output)
    weights = OnnxBuilder().random(4, 4, 3, 3)
    np.testing.assert_array_equal(session.get_tensor("w0"), weights)
    assert session.get_statistics("w0").maximum == weights.max()
    assert session.get_statistics("in0").mean == 1
    with pytest.raises(nodestep.UsageError, match="no tensor named 'w9'"):
        session.get_tensor("w9")


def scaled_by(factor):
    model = ModelBuilder()
    x = model.input("x", [1, 4], shape_signature=[-1, 4])
    y = model.tensor("y", [1, 4], shape_signature=[-1, 4])
    model.node("MUL", [x, model.constant("factor", np.float32([factor]))], [y])
    return model, [y]


def test_the_other_model_is_read_with_the_same_signature_and_shapes(open_model, tmp_path):
    model, outputs = scaled_by(2)
    model.signatures += [("double", 0, {}, {}), ("triple", model.subgraph(*scaled_by(3)), {}, {})]
    (path := tmp_path / "both.tflite").write_bytes(model.build(outputs))
    for options in ({"signature": "triple"}, {"shapes": {"x": (3, 4)}}):
        session = open_model(path, **options)
        ones = np.ones(session.inputs[0].shape, np.float32)
        with open_beside(session, path) as other:
            np.testing.assert_array_equal(other.run([ones])[0], session.run([ones])[0])


def test_weights_in_a_branch_that_no_sample_takes_are_compared(differences):
    def branching(factor):
        model = ModelBuilder()
        x, y = model.input("x", [1, 4]), model.tensor("y", [1, 4])
        taken, idle = (model.subgraph(*scaled_by(each)) for each in (2, factor))
        branches = {"then_subgraph_index": taken, "else_subgraph_index": idle}
        model.node("IF", [model.constant("yes", np.array([True])), x], [y], **branches)
        return model.build([y])

    assert not differences(branching(3), branching(3)).found
    found = differences(branching(5), branching(3))
    assert found.found
    text = " ".join(as_text(found).split())
    assert "factor': 1 of 1 values differ, by up to 2" in text
    assert "compared only by their weights and results" in text
