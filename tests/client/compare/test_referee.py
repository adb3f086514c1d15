"""Who is wrong: the target, the other side or neither. And what is left unchecked is no pass."""

import json

import numpy as np
import pytest

import nodestep
from nodestep._compare.against import open_other
from nodestep._compare.compare import Plan
from nodestep._compare.logs import compare_log
from nodestep._recordings.tap_logs import read_log
from support.planted_faults import DIGITS, MODEL, Plant, digit_samples, planted
from support.servers import run_command, running_server
from support.tap_logs import tap_log
from support.tflite_builder import ModelBuilder
from support.tflite_micro_oracle import Oracle

ZEROS = """#include <string.h>
#include "nodestep/user_kernel.h"
static ns_status zeros(const ns_call *call) {
    memset(ns_output(call, 0).data, 0, ns_output(call, 0).bytes);
    return NS_OK;
}
NS_USER_KERNEL(zeros, %s);
"""


@pytest.fixture(scope="module")
def url():
    with running_server("--allow-native-code") as server:
        yield server.url


def indices(nodes):
    return [node.index for node in nodes]


@pytest.fixture
def compare(shared, url):
    def compare(path, against="reference", kernels=None):
        if against == "tflite-micro":
            Oracle.require()
        model = shared / path
        inputs = [np.load(given)] if (given := model.with_suffix(".npy")).exists() else None
        with nodestep.open(model, url, kernels=kernels) as session:
            found = nodestep.compare(session, against, inputs)
        assert not found.unchecked, found.table()
        return found

    return compare


@pytest.mark.parametrize(
    ("name", "kernels", "wrong"),
    [("masked_add", "flip_add", 0), ("masked_softmax", "zero_softmax", 1)],
)
@pytest.mark.slow
def test_a_mask_excuses_no_other_element(compare, shared, name, kernels, wrong):
    found = compare(f"cases/verdicts/{name}.onnx", kernels=shared / f"cases/verdicts/{kernels}.c")
    assert (indices(found.wrong), found.other_wrong) == ([wrong], ())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "against", "other_wrong"),
    [
        ("verdicts/sigmoid_tail.onnx", "onnxruntime", []),
        ("verdicts/gelu_tail.onnx", "onnxruntime", []),
        ("verdicts/layernorm_flat.onnx", "onnxruntime", []),
        ("models/tie.onnx", "onnxruntime", []),
        ("verdicts/nearest_i8.tflite", "litert", []),
        ("models/lstm_dynamic_range.tflite", "litert", []),
        ("verdicts/depthwise_16x8.tflite", "tflite-micro", [0]),
        ("models/tcn.tflite", "tflite-micro", [0]),
    ],
)
def test_a_healthy_target_is_not_blamed_for_an_engine(compare, path, against, other_wrong):
    found = compare(f"cases/{path}", against)
    assert (found.wrong, indices(found.other_wrong)) == ((), other_wrong), found.table()
    assert (f"{against}, is wrong at node 0" in found.table()) == bool(other_wrong)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "which", "wrong"),
    [
        ("models/kws_ref_model_float32.tflite", ".node = 2", 2),
        (
            "cases/models/lstm_dynamic_range.tflite",
            '.op = "FULLY_CONNECTED", .when = "outputs[0].shape[-1] == 64"',
            1,
        ),
    ],
)
def test_a_hybrid_node_that_writes_zeros_is_wrong(compare, tmp_path, path, which, wrong):
    (tmp_path / "zeros.c").write_text(ZEROS % which)
    assert indices(compare(path, "litert", tmp_path / "zeros.c").wrong) == [wrong]


@pytest.mark.slow
def test_no_side_judges_itself(url, tmp_path):
    kernels = planted(tmp_path, Plant(0, "EDGE_PADDING"), Plant(3, "HEALTHY"))
    with nodestep.open(MODEL, url, kernels=kernels) as session:
        found = nodestep.compare(session, url, digit_samples(1)[0])
    assert (indices(found.wrong), found.unchecked) == ([0], ())
    assert (found.nodes[0].outputs[0].found != found.nodes[0].outputs[0].expected).any()

    data = "-i", DIGITS / "samples.npz", "--labels", DIGITS / "labels.npy"
    result = run_command("validate", MODEL, "-t", url, "--kernels", kernels, *data)
    assert result.returncode == 1
    assert "Agree with reference" in result.stdout and "Top-1 accuracy" in result.stdout


@pytest.mark.slow
def test_an_unchecked_node_is_no_pass_unless_it_is_accepted(url, tmp_path):
    model = ModelBuilder()
    x = model.input("x", (1, 8))
    for op in ("Mine", "ABS"):
        model.node(op, [x], [x := model.tensor(op, (1, 8))])
    (tmp_path / "m.tflite").write_bytes(model.build([x]))
    (tmp_path / "k.c").write_text(ZEROS % '.op = "Mine"')
    arguments = "compare", "m.tflite", "-t", url, "--kernels", "k.c", "--json"
    result = run_command(*arguments, cwd=tmp_path)
    assert (result.returncode, json.loads(result.stdout)["unchecked"]) == (2, [0])
    assert "--accept-unchecked 0" in " ".join(result.stderr.split())
    assert run_command(*arguments, "--accept-unchecked", "Mine", cwd=tmp_path).returncode == 0


def test_a_log_that_skips_nodes_is_refused(shared, url):
    model, folder = shared / "models/kws_ref_model.tflite", shared / "cases/logs"
    arguments = "--log", folder / "untapped.log", "-i", folder / "untapped.npy"
    result = run_command("compare", model, "-t", url, *arguments)
    assert result.returncode == 2
    assert "DEPTHWISE_CONV_2D is not tapped" in " ".join(result.stderr.split())


def svdf(taps):
    model, rng = ModelBuilder(), np.random.default_rng(0)
    state = model.tensor("state", (1, taps.size), is_variable=True)
    features = model.constant("features", np.float32(rng.normal(size=(len(taps), 1))))
    inputs = [model.input("x", (1, 1)), features, model.constant("taps", taps), None, state]
    model.node("SVDF", inputs, [y := model.tensor("y", (1, len(taps)))], rank=1)
    return model.build([y])


def test_a_fault_in_the_oldest_of_32_taps_is_found(open_model):
    taps = np.float32(np.random.default_rng(1).normal(size=(4, 32)))
    without_oldest = np.where(np.arange(32) == 0, np.float32(0), taps)
    found = nodestep.compare(open_model(svdf(without_oldest)), open_model(svdf(taps)))
    assert (indices(found.wrong), found.sequence_passes) == ([0], 33)


def remembering_lstm():
    """int8, with a forget gate that stays open."""
    model, rng, units = ModelBuilder(), np.random.default_rng(0), 8

    def weights(depth):
        values = np.int8(rng.integers(-127, 128, (units, depth)))
        return model.constant("w", values, scale=1 / 1024)

    inputs = [model.input("x", (1, 1, 4), np.int8, scale=1 / 64)]
    inputs += [*(weights(depth) for depth in [4] * 4 + [units] * 4), *[None] * 3]
    for bias in (-2, 6, 0, 3):
        inputs.append(model.constant("b", np.full(units, bias << 16, np.int32), scale=2.0**-16))
    inputs += [None, None, model.tensor("h", (1, units), np.int8, scale=1 / 128, is_variable=True)]
    inputs += [model.tensor("c", (1, units), np.int16, scale=2.0**-12, is_variable=True)]
    y = model.tensor("y", (1, 1, units), np.int8, scale=1 / 128)
    options = {"time_major": False, "fused_activation_function": "TANH"}
    model.node("UNIDIRECTIONAL_SEQUENCE_LSTM", [*inputs, *[None] * 4], [y], **options)
    return model.build([y])


@pytest.mark.parametrize("leak", [0, 1 / 32])
def test_a_log_with_state_is_judged_over_all_its_runs(open_model, tmp_path, leak):
    """The firmware's cell loses a share of its value after each run, or nothing."""
    session, x, text = open_model(remembering_lstm()), np.int8([[[100, -80, 60, 90]]]), ""
    for run in range(1, 25):
        text += tap_log([x], [session.run([x])], run)
        session.set_input(0, x)
        cell = session.get_state()["c"]
        session.set_state({"c": np.int16(cell - cell * leak)})
    (tmp_path / "uart.log").write_text(text)
    log = read_log(str(tmp_path / "uart.log"), session.model, 1)
    with open_other(session, "reference") as other:
        found = compare_log(session, other, log, [], Plan()).comparison
    assert (found.samples, found.nodes[0].verdict) == (24, "wrong" if leak else "exact")
    assert any("once state had carried over" in each for each in found.nodes[0].findings) == bool(
        leak
    )
