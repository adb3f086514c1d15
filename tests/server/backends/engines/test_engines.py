"""Engines as the runtime that is debugged, against the same engines called directly."""

import csv
import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from numpy.testing import assert_array_equal
from onnx import helper

import nodestep
from nodestep._inputs.random_values import random_inputs
from nodestep._rpc.diagnosing import diagnosing
from support import onnx_models
from support.backends import HAS_TFLITE_MICRO_WHEEL
from support.graphs import chain
from support.onnx_models import OnnxBuilder
from support.servers import run_command, running_server
from support.tflite_builder import ModelBuilder
from support.tflite_stateful_cases import Code, variables

slow = pytest.mark.slow


def litert_output(path, x, resolver):
    interpreter = Interpreter(str(path), experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


@slow
def test_the_outputs_are_those_of_the_configuration_that_was_asked_for(shared, open_model):
    path, outputs = shared / "models" / "pretrainedResnet.tflite", []
    for options, resolver in (
        ({}, OpResolverType.AUTO),
        ({"xnnpack": "off"}, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES),
    ):
        session = open_model(path, engine="litert", engine_options=options)
        (x,) = random_inputs(session.model, 0)
        outputs += session.run([x])
        assert_array_equal(outputs[-1], litert_output(path, x, resolver))
    assert not np.array_equal(*outputs)
    assert session.target.facts["engine"].endswith("(xnnpack=off)")


@slow
@pytest.mark.parametrize(
    ("name", "engine"),
    [
        ("pretrainedResnet_quant", "litert"),
        ("kws_ref_model_float32", "litert"),
        ("trained_lstm_int8", "litert"),
        *([("kws_ref_model", "tflite-micro")] if HAS_TFLITE_MICRO_WHEEL else []),
    ],
)
def test_a_healthy_model_raises_no_alarm(name, engine, shared, open_model):
    found = nodestep.compare(open_model(shared / "models" / f"{name}.tflite", engine=engine))
    assert not found.wrong, found.table()
    assert found.target.startswith(f"{engine} ")


@slow
def test_a_profile_shows_what_is_fused_and_how_it_was_timed(open_model):
    model = OnnxBuilder()
    convolved = model.node("Conv", model.input([1, 16, 8, 8]), model.random(16, 16, 3, 3))
    model.node("Softsign", model.node("Sin", model.node("Relu", convolved)))
    session = open_model(model.build(), engine="onnxruntime", threads=2)
    session.run(onnx_models.random_inputs(session))
    profile = session.profile(repeat=2)
    assert [group.nodes for group in profile.groups] == [(0, 1)]
    assert all(each.min > 0 for each in (*profile.timings, profile.groups[0].timing))
    text = " ".join(profile.table().split())
    assert "0..1 Conv + Relu" in text and "a model of its own" in text and "(2 threads)" in text
    assert [each["nodes"] for each in json.loads(profile.json())["groups"]] == [[0, 1]]


@slow
def test_the_engine_gives_the_shapes_that_the_importer_cannot(open_model):
    """The branches read a tensor from outside, and state no shapes."""
    model = OnnxBuilder()
    x, flag = model.node("Neg", model.input([3])), model.input([], bool)
    branches = {
        f"{key}_branch": helper.make_graph(
            [helper.make_node(op, [x], [key])],
            key,
            [],
            [helper.make_tensor_value_info(key, 1, None)],
        )
        for key, op in (("then", "Abs"), ("else", "Relu"))
    }
    model.node("Add", model.node("If", flag, **branches), x)
    session = open_model(model.build(), engine="onnxruntime")
    assert session.nodes[1].outputs[0].shape == (3,)
    assert session.run([np.float32([1, -2, 3]), np.array(True)])[0].tolist() == [0, 4, 0]
    assert session.debug_get_output(1).tolist() == [1, 2, 3]
    assert session.run_individual_node(1).min > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"engine": "tensorrt"}, "no engine 'tensorrt': choose from litert"),
        ({"engine_options": {"xnnpack": "off"}}, "need an engine"),
        ({"engine": "litert", "engine_options": {"xnpack": "off"}}, r"It has xnnpack=on\|off"),
        ({"engine": "litert", "engine_options": {"xnnpack": 0}}, r"takes xnnpack=on\|off, not '0'"),
        ({"engine": "litert", "kernels": "reference"}, "has its own kernels"),
        ({"engine": "tflite-micro", "threads": 2}, "runs on one thread"),
        ({"engine": "onnxruntime"}, "runs onnx models"),
    ],
)
def test_a_wrong_option_is_refused(options, message, open_model):
    with pytest.raises(nodestep.UsageError, match=message):
        open_model(chain(1), **options)


@slow
def test_a_provider_that_is_missing_is_not_replaced_by_the_cpu(open_model):
    model = OnnxBuilder()
    model.node("Relu", model.input([1]))
    with pytest.raises(nodestep.ModelError, match="has no provider NoSuch, only"):
        open_model(model.build(), engine="onnxruntime", engine_options={"providers": "NoSuch"})


@slow
def test_a_delegate_is_native_code_and_gets_its_options(tmp_path, open_model):
    library, source = tmp_path / "idle.so", Path(__file__).with_name("idle_delegate.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    options, x = {"delegate": library}, np.float32([[1, 2, 3, 4]])
    with pytest.raises(nodestep.AccessError, match="allow-native-code"):
        open_model(chain(2), engine="litert", engine_options=options)
    with running_server("--allow-native-code") as server:
        with nodestep.open(
            chain(2), server.url, engine="litert", engine_options=options
        ) as session:
            assert_array_equal(session.run([x])[0], x + 2)
        options["delegate.refuse"] = "no such device"
        with pytest.raises(nodestep.ModelError, match="no such device"):
            nodestep.open(chain(2), server.url, engine="litert", engine_options=options)


@slow
def test_bench_sets_engines_side_by_side_and_the_gate_keeps_them_apart(server, tmp_path):
    model, saved, sheet = (tmp_path / name for name in ("m.tflite", "b.json", "b.csv"))
    model.write_bytes(chain(3))
    bench = "bench", model, "-t", f"pi={server.url}", "--repeat", 2
    both = "--engine", "nodestep", "--engine", "litert", "--kernels", "reference"
    files = "--save", saved, "--csv", sheet, "--html", tmp_path / "b.html"
    assert "pi/litert is litert " in run_command(*bench, *both, *files).stdout
    ours, theirs = json.loads(saved.read_text())["results"]
    assert (ours["target"]["name"], theirs["target"]["name"]) == ("pi", "pi/litert")
    assert theirs["yardstick"] and theirs["model"]["arena_bytes"] is None
    assert [each["nodes"] for each in theirs["groups"]] == [[0, 1, 2]]
    rows = csv.DictReader(sheet.read_text(encoding="utf-8-sig").splitlines())
    assert {row["measurement"] for row in rows if row["engine"]} == {"whole", "alone", "group"}

    option = "--engine", "litert", "--engine-option", "litert:xnnpack=off"
    again = run_command(*bench, *option, "--baseline", saved, "--json")
    (result,) = json.loads(again.stdout)["results"]
    assert result["whole"]["change"]["baseline_seconds"] == theirs["whole"]["median_seconds"]
    assert any("(xnnpack=off)" in note for note in result["baseline"]["notes"])


TFLITE_ENGINES = ["litert", *(["tflite-micro"] if HAS_TFLITE_MICRO_WHEEL else [])]


@slow
@pytest.mark.parametrize("engine", TFLITE_ENGINES)
def test_a_signature_is_run_and_timed(engine, open_model):
    main, other = Code("float32"), Code("float32")
    x, a, b = main.argument(), other.argument(), other.argument()
    y, result = main.apply("NEG", x), other.apply("NEG", other.apply("SUB", a, b))
    index = main.subgraph(other, [result])
    main.signatures = [("subtract", index, {"b": b, "a": a}, {"result": result})]
    session = open_model(main.build([y]), engine=engine, signature="subtract")
    ones = np.ones((2, 3), np.float32)
    assert_array_equal(session.run({"a": 5 * ones, "b": ones})[0], -4 * ones)
    assert_array_equal(session.debug_get_output(0), 4 * ones)
    assert all(each.min > 0 for each in session.run_individual(1, 1))


@slow
@pytest.mark.parametrize("engine", TFLITE_ENGINES)
def test_timing_leaves_the_state_alone(engine, open_model):
    timed, untimed = (open_model(variables("float32"), engine=engine) for _ in range(2))
    inputs = random_inputs(timed.model, 0)
    first = timed.run(inputs)
    untimed.run(inputs)
    timed.profile(repeat=2)
    second = timed.run(inputs)
    assert_array_equal(second[0], untimed.run(inputs)[0])
    assert not np.array_equal(first[0], second[0])


@slow
def test_a_node_that_cannot_be_loaded_is_named_in_plain_text(open_model):
    model = ModelBuilder()
    x, y, z = model.input("x", (4,)), model.tensor("y", (4,)), model.tensor("z", (4,))
    model.node("NEG", [x], [y])
    model.node("Mystery", [y], [z], custom_options=b"")
    with pytest.raises(nodestep.ModelError, match=r"node 1 .*litert cannot run") as refusal:
        open_model(model.build([z]), engine="litert")
    assert refusal.value.node == 1 and "\0" not in str(refusal.value)


def test_state_that_is_an_output_has_its_value_or_none(open_model):
    builder, ones = ModelBuilder(), np.ones((2, 2), np.float32)
    weights = [builder.constant(name, ones) for name in ("input", "recurrent")]
    operands = [builder.input("x", (1, 2)), *weights, builder.constant("bias", ones[0])]
    state, y = builder.tensor("state", (1, 2), is_variable=True), builder.tensor("y", (1, 2))
    builder.node("RNN", [*operands, state], [y])
    session = open_model(builder.build([y, state]), engine="litert")
    session.set_input(0, ones[:1])
    with pytest.raises(nodestep.UsageError, match="state"):
        session.get_output(1)
    with diagnosing(session.remote):
        assert [each.tolist() for each in session.run()] == [[[3, 3]], [[3, 3]]]
