"""No healthy model is called wrong, whichever engine it is held against."""

import platform

import numpy as np
import pytest

import nodestep
from support.onnx_models import OnnxBuilder
from support.tflite_builder import ModelBuilder
from support.tflite_more_cases import random_model
from support.tflite_stateful_cases import Code, variables

pytestmark = pytest.mark.slow

INT8 = ["kws_ref_model", "pretrainedResnet_quant", "vww_96_int8", "ad01_int8"]
SAMPLES = 3
# The tflite-micro wheel is for x86-64 Linux only.
ENGINES = ["litert"]
if (platform.system(), platform.machine()) == ("Linux", "x86_64"):
    ENGINES.append("tflite-micro")


def verdicts(comparison):
    return {each.verdict for each in comparison.nodes}


@pytest.mark.parametrize("name", [*INT8, "pretrainedResnet"])
def test_against_every_side(name, shared, open_model):
    session = open_model(shared / "models" / f"{name}.tflite")
    for against in ["reference", *ENGINES]:
        is_ours = against == "reference"
        found = nodestep.compare(
            session, against, samples=SAMPLES, stress=is_ours, quick=not is_ours
        )
        is_exact = name in INT8 and against != "litert"
        assert verdicts(found) <= ({"exact"} if is_exact else {"exact", "rounding"}), found.table()


@pytest.mark.parametrize("name", ["trained_lstm", "trained_lstm_int8"])
def test_each_sample_starts_from_the_first_state_on_both_sides(name, shared, open_model):
    found = nodestep.compare(open_model(shared / "models" / f"{name}.tflite"), "litert", samples=4)
    assert verdicts(found) <= {"exact", "rounding"}, found.table()


def test_both_ways_to_run_a_hybrid_node_are_right(shared, open_model):
    found = nodestep.compare(
        open_model(shared / "models" / "kws_ref_model_float32.tflite"), "litert"
    )
    assert verdicts(found) <= {"exact", "rounding"} and not found.other_wrong, found.table()


def test_litert_is_not_trusted_with_an_int8_svdf_state(shared, open_model):
    with pytest.raises(nodestep.ModelError, match="takes int16 state, and node 1 has int8"):
        nodestep.compare(open_model(shared / "models" / "keyword_scrambled_8bit.tflite"), "litert")


@pytest.mark.parametrize("order", ["aa", "ab", "ba", "bs", "sa", "sb"])
def test_litert_is_blamed_only_for_the_loops_that_it_gets_wrong(order, open_model):
    """The body gives two of its variables a and b and their sum s, in this order."""
    main, test, body = Code("float32"), Code("float32"), Code("float32")
    (count, *pair), (tested, *_), (left, a, b) = (
        (code.counter(), code.argument(), code.argument()) for code in (main, test, body)
    )
    values = {"a": a, "b": b, "s": body.apply("ADD", a, b)}
    fewer = body.apply("SUB", left, body.constant("one", np.int32(1)))
    outputs = [main.like(count), main.result(), main.result()]
    main.node(
        "WHILE",
        [count, *pair],
        outputs,
        cond_subgraph_index=main.subgraph(test, [test.is_positive(tested)]),
        body_subgraph_index=main.subgraph(body, [fewer, *map(values.get, order)]),
    )
    session, ramp = open_model(main.build(outputs)), np.arange(6, dtype=np.float32).reshape(2, 3)
    inputs = [np.int32(3), ramp, ramp * 7 + 1]
    found = nodestep.compare(session, "litert", inputs)
    assert (verdicts(found), bool(found.other_wrong)) == ({"exact"}, order in ("ba", "sa"))


def test_float16_weights_against_litert(open_model):
    model = ModelBuilder()
    x, w, y = model.input("x", (3, 8)), model.tensor("w", (8, 8)), model.tensor("y", (3, 8))
    model.node("DEQUANTIZE", [model.constant("half", np.eye(8, dtype=np.float16))], [w])
    model.node("FULLY_CONNECTED", [x, w, None], [y])
    assert verdicts(nodestep.compare(open_model(model.build([y])), "litert")) == {"exact"}


def test_sums_that_cancel_are_judged_by_their_terms(open_model):
    model = OnnxBuilder()
    x = model.input([4, 999])
    centred = model.node("Sub", x, model.node("ReduceMean", x, axes=[1]))
    model.node("ReduceMean", centred, axes=[1])
    model.node("MatMul", centred, np.ones((999, 1), np.float32))
    found = nodestep.compare(open_model(model.build()), "onnxruntime", samples=4)
    assert [each.verdict for each in found.nodes[2:]] == ["rounding"] * 2, found.table()


def test_sums_that_overflow_are_not_held_against_a_kernel(open_model):
    model = ModelBuilder()
    x, y = model.input("x", (1, 2)), model.tensor("y", (1, 8))
    weights = model.constant("w", np.tile(np.float32([4, -4]), (8, 1)))
    model.node("FULLY_CONNECTED", [x, weights, None], [y])
    model.node("ADD", [x, x], [z := model.tensor("z", (1, 2))])  # So that something is checked.
    found = nodestep.compare(open_model(model.build([y, z])), inputs=[np.float32([[1e38] * 2])])
    assert not found.wrong, found.table()


def test_int8_division_is_not_held_against_litert(open_model):
    model = random_model(["DIV", "SUB"], "int8", 3, seed=0)
    found = nodestep.compare(open_model(model.build()), "litert", list(model.input_sets()[0]))
    assert verdicts(found) <= {"exact", "rounding"}, found.table()


def test_litert_rounds_differently_and_that_grows(shared, open_model):
    session = open_model(shared / "models" / "pretrainedResnet_quant.tflite")
    found = nodestep.compare(session, "litert", samples=3)
    outputs = [each.outputs[0] for each in found.nodes]
    assert "rounding" in verdicts(found)
    assert max(each.own.max for each in outputs) == 1
    assert max(each.accumulated.max for each in outputs) > 1


def test_an_engine_for_another_format_is_refused(shared, open_model):
    session = open_model(shared / "models" / "ad01_int8.tflite")
    with pytest.raises(nodestep.UsageError, match="onnxruntime runs onnx models"):
        nodestep.compare(session, "onnxruntime")


def test_onnx_against_onnxruntime(open_model):
    model = OnnxBuilder()
    x = model.input((1, 3, 8, 8))
    x = model.node("Conv", x, model.random(4, 3, 3, 3), pads=[1, 1, 1, 1])
    x = model.node("QuantizeLinear", model.node("Relu", x), np.float32(0.05), np.int8(0))
    x = model.node("DequantizeLinear", x, np.float32(0.05), np.int8(0))
    model.node("Softmax", model.node("Flatten", x))
    found = nodestep.compare(open_model(model.build()), "onnxruntime", samples=SAMPLES)
    assert verdicts(found) == {"exact", "rounding"}, found.table()


@pytest.mark.parametrize("against", ENGINES)
def test_resource_variables_start_afresh_for_each_sample(against, open_model):
    found = nodestep.compare(open_model(variables("float32")), against, samples=3)
    assert not found.wrong, found.table()
