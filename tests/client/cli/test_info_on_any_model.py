"""`info` lists a model whether or not it can run, and guesses nothing."""

import json
import os

import numpy as np
import onnx
import pytest
from onnx import helper

import nodestep
from nodestep._open import describe
from nodestep._reports import summary
from nodestep._reports.page import render_page
from nodestep._reports.page.view import info_view
from support.servers import run_command, running_server
from support.tflite_builder import ModelBuilder

FLOAT = onnx.TensorProto.FLOAT


def onnx_model(nodes, shape=(1, 4)):
    x = helper.make_tensor_value_info("x", FLOAT, shape)
    graph = helper.make_graph(nodes, "graph", [x], [onnx.ValueInfoProto(name="y")])
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("mine", 1)]
    return helper.make_model(graph, opset_imports=opsets).SerializeToString()


@pytest.fixture
def mystery(tmp_path):
    nodes = [
        helper.make_node("Relu", ["x"], ["a"]),
        helper.make_node("Mystery", ["a"], ["b"], domain="mine"),
        helper.make_node("Relu", ["b"], ["y"]),
    ]
    (tmp_path / "m.onnx").write_bytes(onnx_model(nodes))
    return tmp_path / "m.onnx"


def list_every_shared_model(shared, url):
    paths = [path for path in (shared / "cases/models").iterdir() if path.suffix != ".npy"]
    models = {path.stem: describe(path, url) for path in paths}
    for model in models.values():
        rows = summary.node_table(model).splitlines()[1 : 1 + len(model.nodes)]
        assert ["CANNOT RUN" in row for row in rows] == [bool(n.problem) for n in model.nodes]
        assert "weights" in summary.weight_table(model)
        assert json.dumps(summary.details_as_json(model))
        assert model.digest in render_page("info", [info_view("", model)])
    return models


@pytest.mark.slow
def test_every_shared_model_is_listed(shared, server):
    models = list_every_shared_model(shared, server.url)
    refused = {name: [n.op for n in each.nodes if n.problem] for name, each in models.items()}
    assert refused["gelu"] == refused["upsampling2d"] == refused["tcn"] == []
    assert refused["ssd"] == []
    assert "Vela" in models["vela"].nodes[0].problem
    assert "out of order" in models["ort_fp16_unsorted"].notes[0]


@pytest.mark.slow
def test_every_shared_model_is_listed_without_the_c_extension(shared, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\nsys.modules['nodestep_server._runtime'] = None\n"
    )
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    with running_server(env={**os.environ, "PYTHONPATH": path}) as server:
        models = list_every_shared_model(shared, server.url)
    for model in models.values():
        assert all("without its C runtime" in node.problem for node in model.nodes)
        assert summary.model_as_json(model)["arena_bytes"] is None


def test_text_json_and_page_give_the_reason_and_leave_the_unknown_unknown(mystery, server):
    page = mystery.with_suffix(".html")
    text = run_command("info", mystery, "-t", server.url).stdout
    assert "Output 0 'y': ?[?]" in text
    assert text.count("CANNOT RUN") == 2
    assert "Node 1 (mine.Mystery): this operator is not supported" in text

    result = run_command("info", mystery, "-t", server.url, "--json", "--html", page)
    info = json.loads(result.stdout)
    assert [bool(node["problem"]) for node in info["nodes"]] == [False, True, True]
    assert [node["shapes"] for node in info["nodes"]] == [[[1, 4]], [None], [None]]
    assert [each["dtype"] for each in info["tensors"]] == ["float32", "float32", None, None]
    assert "this operator is not supported" in page.read_text()


def test_an_unknown_shape_is_an_error_to_use(mystery, server):
    with pytest.raises(nodestep.ModelError, match="shape of tensor 'y' is unknown"):
        _ = describe(mystery, server.url).outputs[0].shape


def test_a_dynamic_input_is_listed_but_not_opened(server):
    tflite = ModelBuilder()
    x, y = (
        f(n, (1, 1), shape_signature=(1, -1))
        for f, n in ((tflite.input, "x"), (tflite.tensor, "y"))
    )
    tflite.node("RELU", [x], [y])
    for data in (tflite.build([y]), onnx_model([helper.make_node("Relu", ["x"], ["y"])], (1, "n"))):
        model = describe(data, server.url)
        assert (str(model.inputs[0]), model.outputs[0].is_known) == ("float32[?]", False)
        assert model.nodes[0].problem
        with pytest.raises(nodestep.ModelError, match="'x' has the dynamic shape"):
            nodestep.open(data, server.url)


def test_nodes_out_of_order_run_but_a_cycle_is_damage(server):
    nodes = [helper.make_node("Neg", ["a"], ["y"]), helper.make_node("Relu", ["x"], ["a"])]
    with nodestep.open(onnx_model(nodes), server.url) as session:
        assert [node.op for node in session.nodes] == ["Relu", "Neg"]
        np.testing.assert_array_equal(
            session.run([np.float32([[1, -2, 3, 0]])])[0], [[-1, 0, -3, 0]]
        )
    nodes[1].input[0] = "y"
    with pytest.raises(nodestep.ModelError, match=r"damaged.* its own output"):
        describe(onnx_model(nodes), server.url)
