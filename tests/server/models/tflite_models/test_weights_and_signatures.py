"""Weights that are widened at load, and the choice of a signature."""

import flatbuffers
import numpy as np
import pytest

from nodestep import UsageError
from support.tflite_builder import ModelBuilder
from support.tflite_cases import RandomModel, random_values
from support.tflite_micro_oracle import Oracle
from support.tflite_stateful_cases import Code

# Its random weights magnify the rounding in TFLite Micro's own MEAN a hundredfold by the end.
AMPLIFYING = "mobilenet_v3_small_float32"
HYBRID = "kws_ref_model_float32"


def widened_file(data):
    """The same model with float32 weights, rewritten through TFLite Micro's own schema."""
    Oracle.require()
    from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema

    model = schema.ModelT.InitFromPackedBuf(data, 0)
    for tensor in model.subgraphs[0].tensors:
        if tensor.type == schema.TensorType.INT8:
            buffer, (scale,) = model.buffers[tensor.buffer], tensor.quantization.scale
            buffer.data = (buffer.data.view(np.int8) * np.float32(scale)).view(np.uint8)
            tensor.type, tensor.quantization = schema.TensorType.FLOAT32, None
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def test_the_public_hybrid_model_equals_its_widened_form(open_model, shared, caplog):
    data = (shared / "models" / f"{HYBRID}.tflite").read_bytes()
    session = open_model(data)
    assert "widened to float32" in caplog.text
    x = random_values(np.random.default_rng(0), session.inputs[0].shape, np.float32)
    Oracle(widened_file(data)).check(session, [x])


@pytest.mark.slow
def test_every_public_model_runs(open_model, shared):
    paths = sorted((shared / "models").glob("*.tflite"))
    assert len(paths) >= 10
    for path in paths:
        session, rng = open_model(path), np.random.default_rng(0)
        inputs = [random_values(rng, info.shape, info.dtype) for info in session.inputs]
        if path.stem == AMPLIFYING:
            Oracle(path.read_bytes()).check_each_node_alone(session, inputs)
        elif path.stem != HYBRID:
            Oracle(path.read_bytes()).check(session, inputs)
        assert all(np.isfinite(output).all() for output in session.run(inputs)), path
        session.close()


def test_hybrid_weights_that_another_node_needs_as_they_are(open_model):
    stored, scales = np.int8([[1, -2, 3], [40, 50, -60]]), np.float32([0.5, 0.25])
    model = ModelBuilder()
    x, w = model.input("x", (1, 3)), model.constant("w", stored, scale=scales)
    y, raw = model.tensor("y", (1, 2)), model.tensor("raw", (2, 3), np.int8)
    model.node("FULLY_CONNECTED", [x, w, None], [y])
    model.node("RESHAPE", [w], [raw], new_shape=[2, 3])
    found = open_model(model.build([y, raw])).run([np.ones((1, 3), np.float32)])
    np.testing.assert_equal(found, [[stored.sum(axis=1) * scales], stored])


def test_a_hybrid_embedding(open_model):
    model = RandomModel(0, np.float32)
    table = model.builder.constant("table", random_values(model.rng, (5, 4), np.int8), scale=0.3)
    model.node("EMBEDDING_LOOKUP", [model.input((3,), {"dtype": np.int32}), table], (3, 4), {})
    data = model.build()
    Oracle(data).check(open_model(data), [np.int32([4, 0, 2])])


def test_float16_weights(open_model, caplog):
    half = np.float16([[0.1, -2.5, 6e-8], [65504, 3, -0.333]])
    model = ModelBuilder()
    x, w, y = model.input("x", (3, 3)), model.tensor("w", (2, 3)), model.tensor("y", (3, 2))
    model.node("DEQUANTIZE", [model.constant("half", half)], [w])
    model.node("FULLY_CONNECTED", [x, w, None], [y])
    session = open_model(model.build([y]))
    assert "DEQUANTIZE" in caplog.text
    (_, (weights,)), (_, (found,)) = session.trace([np.eye(3, dtype=np.float32)])
    np.testing.assert_array_equal(weights, np.float32(half), strict=True)
    np.testing.assert_array_equal(found, weights.T)


def test_int4_weights(open_model):
    model = RandomModel(0, np.int8)
    w = model.builder.tensor("w", (5, 7), "INT4", scale=0.1, data=model.rng.bytes(18))
    x = model.input((3, 7), model.encoding(0.1))
    model.node("FULLY_CONNECTED", [x, w, None], (3, 5), {"scale": 0.3})
    data = model.build()
    Oracle(data).check(open_model(data), model.input_sets()[0])


def two_signatures():
    main, other = Code("float32"), Code("float32")
    x, a, b = main.argument(), other.argument(), other.argument()
    y, difference = main.apply("NEG", x), other.apply("SUB", a, b)
    index = main.subgraph(other, [difference])
    main.signatures = [
        ("negate", 0, {"value": x}, {"negated": y}),
        ("subtract", index, {"amount": b, "start": a}, {"rest": difference}),
    ]
    return main.build([y])


def test_a_signature_is_chosen_by_name_and_names_the_inputs(open_model, caplog):
    session = open_model(two_signatures(), signature="subtract")
    ones = np.ones((2, 3), np.float32)
    session.run({"amount": ones, "start": 5 * ones})
    np.testing.assert_array_equal(session.get_output("rest"), 4 * ones)
    assert not caplog.text


def test_the_signatures_are_listed_when_none_or_a_wrong_one_is_named(open_model, caplog):
    session = open_model(two_signatures())
    assert [node.op for node in session.nodes] == ["NEG"]
    assert "'negate', 'subtract'" in caplog.text
    with pytest.raises(UsageError, match="no signature 'add': choose from 'negate', 'subtract'"):
        open_model(two_signatures(), signature="add")
