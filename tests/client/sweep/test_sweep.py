import json
import subprocess
import sys

import numpy as np
import pytest

import nodestep
from nodestep.testing import assert_kernels_pass
from support.boards import build_firmware, running_board
from support.lab_results import anonymous
from support.servers import ROOT, run_command
from support.tflite_builder import ModelBuilder

DENSE = """#include "nodestep/user_kernel.h"
static ns_status dense(const ns_call *call) {
    const ns_tensor x = ns_input(call, 0), w = ns_input(call, 1), y = ns_output(call, 0);
    const int32_t *bias = ns_input(call, 2).data, units = w.shape[0], depth = w.shape[1];
    const int32_t low = ns_int_attribute(call, "activation_min");
    const int32_t high = ns_int_attribute(call, "activation_max");
    for (int32_t at = 0; at < (int32_t)y.count; at++) {
        const int32_t unit = at % units;
        const int8_t *row = (const int8_t *)x.data + at / units * depth;
        int32_t sum = bias ? bias[unit] : 0, end = depth;
        FAULT;
        for (int32_t i = 0; i < end; i++) {
            const int32_t value = row[i] - ns_quantization_of(call, &x).zero_points[0];
            sum += value * ((const int8_t *)w.data)[unit * depth + i];
        }
        sum = ns_apply_multiplier(sum, ns_find_attribute(call, "multipliers").ints[unit],
                                  ns_find_attribute(call, "shifts").ints[unit]);
        sum += ns_quantization_of(call, &y).zero_points[0];
        ((int8_t *)y.data)[at] = (int8_t)(sum < low ? low : sum > high ? high : sum);
    }
    return NS_OK;
}
NS_USER_KERNEL(dense, FIELDS, .when = "inputs[0].dtype == 'int8'");
"""
CUSTOM = """static ns_status mine(const ns_call *call) { return ns_fail(call, "never run"); }
NS_USER_KERNEL(mine, .op = "Mine");"""
DROPPED_TAIL = "if (depth > 8 && unit > 1) end = depth / 8 * 8"


@pytest.fixture
def dense(tmp_path):
    def write(fault="", fields='.op = "FULLY_CONNECTED"', more=""):
        path = tmp_path / "dense.c"
        path.write_text(DENSE.replace("FAULT", fault).replace("FIELDS", fields) + more)
        return path

    return write


@pytest.mark.slow
def test_a_right_kernel_passes_and_one_that_cannot_be_swept_does_not(trusting_server, dense):
    result = assert_kernels_pass(dense(), trusting_server.url, cases=20)
    (row,) = result.kernels
    assert (row.kernel, row.op, row.failures) == ("user/dense", "FULLY_CONNECTED", 0)
    assert row.passed > 35
    with pytest.raises(AssertionError, match="user/mine was not swept: no nodes can be generated"):
        assert_kernels_pass(dense(more=CUSTOM), trusting_server.url, cases=0)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["", "sum += 1 << 20"], ids=["right", "wrong"])
def test_two_targets_find_what_one_finds(trusting_server, dense, fault):
    url = trusting_server.url
    alone, shared = (nodestep.sweep(dense(fault), to, cases=10) for to in (url, [url, url]))
    assert anonymous(shared) == anonymous(alone)
    assert [f"found on {url} #" in str(each) for each in shared.failures] == [True] * bool(fault)


@pytest.mark.slow
def test_the_command_shrinks_a_failure_and_saves_it(trusting_server, dense, tmp_path):
    source = dense(DROPPED_TAIL, more=CUSTOM)
    command = [sys.executable, "-m", "nodestep", "sweep", "--kernels", source, "--json"]
    done = subprocess.run(
        [*command, "-t", trusting_server.url, "--cases", "30"], cwd=tmp_path, capture_output=True
    )
    assert done.returncode == 1, done.stderr
    (failure,) = json.loads(done.stdout)["failures"]
    assert failure["needs"] == {"depth": "9", "units": "3"}

    folder = tmp_path / "sweep-failures" / failure["name"]
    with nodestep.open(folder / "model.tflite", trusting_server.url, kernels=source) as session:
        assert [str(each) for each in session.nodes[0].inputs[:2]] == ["int8[1, 9]", "int8[3, 9]"]
        assert nodestep.compare(session, inputs=dict(np.load(folder / "inputs.npz"))).wrong
    for fault, status in ((DROPPED_TAIL, 1), ("", 0)):
        (folder / "kernels" / "dense.c").write_text(dense(fault).read_text())
        subprocess.run(["sh", "build.sh", "-O0"], cwd=folder, check=True)
        assert subprocess.run(["./node_test"], cwd=folder).returncode == status


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "needs", "words"),
    [
        ("row -= (uintptr_t)x.data % 8", {"alignment": "least"}, "wrong"),
        ("if (!bias) *(volatile int *)0 = 0", {"bias": "none"}, "signal"),
        ("if (at / units) ((int8_t *)y.data)[y.count] = 1", {"batch": "2"}, "past"),
    ],
)
def test_a_fault_is_reported_once_with_what_it_needs(trusting_server, dense, fault, needs, words):
    (failure,) = nodestep.sweep(dense(fault), trusting_server.url, cases=10).failures
    assert failure.needs == needs
    assert words in str(failure)


@pytest.mark.slow
def test_a_cause_that_fits_one_pass_by_chance_is_not_named(trusting_server, dense):
    # The first pass is as if the bias were left out, and the others are not.
    kernel = dense("sum = row[0] == 1 ? 0 : 3 * sum")
    model = ModelBuilder()
    x, y = (
        model.input("x", (1, 1), np.int8, scale=1.0),
        model.tensor("y", (1, 2), np.int8, scale=1.0),
    )
    weights = model.constant("weights", np.int8([[1], [2]]), scale=1.0)
    model.node(
        "FULLY_CONNECTED", [x, weights, model.constant("bias", np.int32([10, 20]), scale=1.0)], [y]
    )
    path = kernel.with_name("dense.tflite")
    path.write_bytes(model.build([y]))
    samples = [np.int8([[1]]), np.int8([[2]])]
    with nodestep.open(path, trusting_server.url, kernels=kernel) as session:
        one, both = (
            nodestep.compare(session, samples=each, quick=True) for each in (samples[:1], samples)
        )
    assert one.nodes[0].cause.description == "it leaves out the bias"
    assert (both.nodes[0].verdict, both.nodes[0].cause) == ("wrong", None)


@pytest.mark.slow
def test_a_failure_that_does_not_come_back_is_still_one(trusting_server, dense):
    second_node = """static const void *first, *second;
        if (!first) first = w.data;
        if (!second && w.data != first) second = w.data;
        if (w.data == second) sum += 1 << 20"""
    (failure,) = nodestep.sweep(dense(second_node), trusting_server.url, cases=0).failures
    assert "fails only after other nodes" in str(failure)


@pytest.mark.slow
def test_the_command_does_not_pass_a_kernel_that_it_left_out(trusting_server, dense):
    arguments = "--kernels", dense(more=CUSTOM), "--cases", 0, "-t", trusting_server.url
    result = run_command("sweep", *arguments)
    assert (result.returncode, "user/mine could not be swept" in result.stderr) == (2, True)


@pytest.mark.slow
def test_a_wired_board_runs_the_kernels_that_it_was_built_with(dense, tmp_path):
    source = dense("if (!bias) sum = 999")
    elf = build_firmware("posix", tmp_path / "board", "--arena", "8K", "--kernels", source)
    with running_board("posix", elf) as board:
        (failure,) = nodestep.sweep(source, board.url, cases=5).failures
        assert failure.needs == {"bias": "none"}
        with pytest.raises(nodestep.ModelError, match="built from other sources"):
            nodestep.sweep(dense(), board.url, cases=0)


@pytest.mark.slow
def test_a_sum_of_int16_products_that_overflows_is_found(trusting_server, shared):
    files = [shared / "cases/kernels" / name for name in ("layers.h", "int16_overflow.c")]
    failures = nodestep.sweep(files, trusting_server.url, cases=0).failures
    assert {"depth": "600", "weights": "highest"} in [each.needs for each in failures]


def test_a_kernel_for_one_node_needs_its_operator_named(trusting_server, dense):
    source = dense(fields=".node = 7")
    with pytest.raises(nodestep.UsageError, match=r"user/dense: .* name its operator"):
        nodestep.sweep(source, trusting_server.url)
    assert_kernels_pass(source, trusting_server.url, ops="FULLY_CONNECTED", cases=0)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"ops": "CONV2D"}, "choose from .*CONV_2D"),
        ({"ops": "GATHER"}, "no tuned kernel"),
        ({"cases": -1}, "whole numbers from 0"),
        ({"cases": 10**6}, "the most is 5,000"),
    ],
)
def test_bad_options_are_refused(server, options, words):
    with pytest.raises(nodestep.Error, match=words):
        nodestep.sweep(target=server.url, **options)


@pytest.mark.slow
def test_the_example_fails_at_the_edges_until_it_is_fixed(trusting_server):
    example = ROOT / "examples" / "buggy_conv.c"
    failures = nodestep.sweep(example, trusting_server.url, cases=20).failures
    assert any("input_zero_point" in each.needs for each in failures)
    assert_kernels_pass(example, trusting_server.url, cases=20, cflags="-DFIXED")


@pytest.mark.slow
@pytest.mark.parametrize("target", ["local", "qemu:mps2-an386"])
def test_our_tuned_kernels_pass(target):
    result = assert_kernels_pass(target=target, ops=["CONV_2D", "MatMul"], cases=10)
    assert {each.op for each in result.kernels} == {"CONV_2D", "MatMul"}
    assert not any(each.kernel.startswith("reference/") for each in result.kernels)
