"""Each refusal of a model's file is followed by the remedy that it gives, and that works."""

import re
import shlex

import numpy as np
import onnx
import onnxruntime
import pytest

import nodestep
from nodestep._open import describe
from support.c_arrays import as_c_array
from support.onnx_models import OnnxBuilder
from support.tflite_builder import ModelBuilder

X = np.float32([[1, -2, 3]])


def refusal(open_model, advice, model, **options):
    with pytest.raises(nodestep.Error, match=advice) as caught:
        open_model(model, **options)
    return re.search(advice, str(caught.value))


def negation(shape=X.shape, opset=17, name="x"):
    model = OnnxBuilder(opset)
    model.node("Neg", model.input(shape, name=name))
    return model


def assert_negates(session):
    np.testing.assert_array_equal(session.run([X])[0], -X)


def test_the_option_for_a_shape_can_be_pasted(open_model):
    name, tflite = "my input's $name", ModelBuilder()
    y = tflite.tensor("y", (1, 1), shape_signature=(-1, -1))
    tflite.node("NEG", [tflite.input(name, (1, 1), shape_signature=(-1, -1))], [y])
    onnx_models = (negation(shape, name=name).build() for shape in (["batch", "length"], None))
    for model in (*onnx_models, tflite.build([y])):
        (option,) = shlex.split(refusal(open_model, r"--shape (.*=(1,N|SIZES)'?)", model)[1])
        assert_negates(open_model(model, shapes={option.rpartition("=")[0]: X.shape}))


def test_an_old_opset(open_model):
    model = negation(opset=6).proto()
    model.graph.output[0].type.CopyFrom(model.graph.input[0].type)
    advice = r"convert it to (\d+) or later with onnx\.version_converter"
    opset = int(refusal(open_model, advice, model.SerializeToString())[1])
    converted = onnx.version_converter.convert_version(model, opset)
    assert_negates(open_model(converted.SerializeToString()))


def test_a_shape_from_constants_that_are_not_folded(open_model, tmp_path):
    model = negation()
    sizes = model.node("Cast", model.node("Exp", np.float32([0, 1.2])), to=onnx.TensorProto.INT64)
    model.node("Reshape", model.nodes[0].output[0], sizes)
    refusal(open_model, "fold the model's constants", model.build())
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(tmp_path / "folded.onnx")
    onnxruntime.InferenceSession(model.build(), options)
    assert_negates(open_model(tmp_path / "folded.onnx"))


def test_weights_in_another_file(open_model, tmp_path):
    model, path = OnnxBuilder(), tmp_path / "model.onnx"
    model.node("Mul", model.input(X.shape), -np.ones_like(X))
    onnx.save(model.proto(), path, save_as_external_data=True, location="w", size_threshold=0)
    refusal(open_model, "give the model by its path", path.read_bytes())
    assert_negates(open_model(path))


def test_a_header_and_a_name_too_many(open_model, tmp_path):
    model = ModelBuilder()
    model.node("NEG", [model.input("x", X.shape)], [y := model.tensor("y", X.shape)])
    (tmp_path / "m.tflite").write_bytes(model.build([y]))
    (tmp_path / "m.h").write_text("extern const unsigned char m[];")
    (tmp_path / "m.c").write_text('#include "m.h"\n' + as_c_array(model.build([y]), "m"))
    refusal(open_model, "give the source file that defines it", tmp_path / "m.h")
    assert_negates(open_model(tmp_path / "m.c"))
    refusal(open_model, "leave out ':m'", tmp_path / "m.tflite:m")
    assert_negates(open_model(tmp_path / "m.tflite"))


def test_the_parts_of_a_tvm_model(shared, trusting_server):
    folder = shared / "tvm/branchy"
    graph, lib, params = (folder / n for n in ("graph.json", "operators-x86_64.so", "graph.params"))
    dumped = folder / "dump/_tvmdbg_device_CPU_0/_tvmdbg_graph_dump.json"

    def describe_model(model, **options):
        return describe(model, trusting_server.url, **options)

    for advice, model, options in [
        ("give them as --params, beside a graph.json", params, {}),
        ("give the graph.json as the model, with this as --lib", lib, {}),
        ("give the library as --lib", graph, {"params": params}),
        ("give those .* as --params", graph, {"lib": lib}),
        ("[Gg]ive the (one|graph) that TVM", dumped, {"lib": lib, "params": params}),
    ]:
        refusal(describe_model, advice, model, **options)
    assert len(describe_model(graph, lib=lib, params=params).inputs) == 2
