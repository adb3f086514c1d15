"""Files that the converter would write differently, but that LiteRT reads all the same."""

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from nodestep import ModelError
from nodestep_server.model.importers.tflite import import_tflite
from support.tflite_builder import ModelBuilder

X = np.float32([1, -2, 3, -4])
APPENDED_AT = 4096


def litert_result(data, x):
    resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=data, experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def editable(op, *constants, shape=X.shape, **options):
    """A model of one node on X, as the objects of LiteRT's own schema."""
    model = ModelBuilder()
    inputs = [model.input("x", X.shape), *(model.constant("c", each) for each in constants)]
    y = model.tensor("y", shape)
    model.node(op, inputs, [y], **options)
    return schema.ModelT.InitFromPackedBuf(model.build([y]), 0)


def packed(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


@pytest.fixture
def expect(open_model):
    def check(data, right):
        np.testing.assert_array_equal(litert_result(data, X), right)
        np.testing.assert_array_equal(open_model(data).run([X])[0], right)

    return check


@pytest.mark.parametrize("left_out", ["builtinCode", "deprecatedBuiltinCode"])
def test_an_operators_code_in_one_field_only(expect, left_out):
    model = editable("MUL", np.float32(10))
    setattr(model.operatorCodes[0], left_out, 0)
    expect(packed(model), 10 * X)


def test_a_custom_operators_code_in_the_new_field_only():
    model = editable("MyFilter")
    model.operatorCodes[0].deprecatedBuiltinCode = 0
    assert import_tflite(packed(model)).nodes[0].op == "MyFilter"


def test_options_on_an_operator_that_has_none_are_ignored(expect):
    expect(packed(editable("RELU", options_table="AddOptions")), [1, 0, 3, 0])


def test_options_that_are_left_out_read_as_zeros(expect):
    expect(packed(editable("SOFTMAX")), [0.25] * 4)


def test_a_padded_buffer(expect):
    model = editable("MUL", np.float32(10))
    model.buffers[1].data = np.float32([10, 99]).view(np.uint8)
    expect(packed(model), 10 * X)


@pytest.mark.parametrize(("keeps_data", "factor"), [(True, 10), (False, 20)])
def test_appended_data_counts_only_for_a_buffer_without_its_own(expect, keeps_data, factor):
    model = editable("MUL", np.float32(10))
    buffer = model.buffers[1]
    buffer.offset, buffer.size, buffer.data = APPENDED_AT, 4, buffer.data if keeps_data else None
    expect(packed(model).ljust(APPENDED_AT, b"\0") + np.float32(20).tobytes(), factor * X)


@pytest.mark.parametrize(("begin", "mask", "right"), [(-2, 0, X[2:]), (1, 1, X[:2])])
def test_a_slices_offset_counts_from_where_it_really_begins(expect, begin, mask, right):
    bounds = np.int32([[begin], [2], [1]])
    model = editable("STRIDED_SLICE", *bounds, shape=(2,), offset=True, begin_mask=mask)
    expect(packed(model), right)


@pytest.mark.parametrize("name", ["FLOAT8_E4M3FN", "FLOAT8_E5M2"])
def test_a_newer_type_is_refused_by_its_name(open_model, name):
    model = editable("MUL", np.float32(10))
    model.subgraphs[0].tensors[1].type = getattr(schema.TensorType, name)
    with pytest.raises(ModelError, match=f"unsupported type {name}"):
        open_model(packed(model))


@pytest.mark.parametrize("name", ["mul_read_as_add", "aeq_oscar", "aeq_weight_only_int4"])
def test_files_of_other_writers(open_model, shared, name):
    data = (shared / "cases" / "models" / f"{name}.tflite").read_bytes()
    session = open_model(data)
    x = np.random.default_rng(0).normal(size=session.inputs[0].shape).astype(np.float32)
    # For aeq_oscar, LiteRT quantizes the activations and we do not.
    np.testing.assert_allclose(session.run([x])[0], litert_result(data, x), atol=1e-4)
