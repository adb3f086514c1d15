"""The same tensors get the same verdicts from a session, a dump and a log."""

import json

import numpy as np
import pytest

import nodestep
from nodestep._compare.against import open_other
from nodestep._compare.compare import Plan, run_comparison
from nodestep._compare.judge import Judge
from nodestep._compare.logs import compare_log
from nodestep._compare.recorded import Recorded
from nodestep._recordings.dump_reader import read_dump
from nodestep._recordings.tap_logs import read_log
from nodestep_proto.support.rounding import Rules
from support.graphs import chain
from support.onnx_models import OnnxBuilder
from support.planted_faults import MODEL, Plant, digit_samples, planted
from support.servers import run_command
from support.tap_logs import tap_log

# What goes wrong, and where, depends on the bits of the input.
ERRATIC_ADD = """#include <math.h>
#include <string.h>
#include "nodestep/user_kernel.h"
static ns_status add(const ns_call *call) {
    const float *x = ns_input(call, 0).data, *addend = ns_input(call, 1).data;
    float *y = ns_output(call, 0).data;
    uint32_t dice;
    memcpy(&dice, x, sizeof dice);
    dice = dice * 2654435761u >> 16;
    for (int k = 0; k < 8; k++) y[k] = x[k] + addend[0];
    y += 1 + dice / 16 % 7;
    switch (dice % 16) {
    case 0: *y = NAN; break;
    case 1: *y = INFINITY; break;
    case 2: *y = -*y; break;
    case 3: *y *= 1.01f; break;
    case 4: case 5: case 6: case 7: *y = nextafterf(*y, 0); break;
    }
    return NS_OK;
}
NS_USER_KERNEL(add, .op = "ADD");
"""


def outcome(comparison):
    return [
        (each.verdict, each.findings, [output.wrong for output in each.outputs])
        for each in comparison.nodes
    ]


def by_every_route(session, other, inputs, rules, folder):
    outputs = [outputs for _, outputs in session.trace(inputs)]
    session.dump(folder / "dump.npz")
    (folder / "uart.log").write_text(tap_log(inputs, outputs))

    dump = Recorded(session.model, read_dump(session.model, folder / "dump.npz"))
    log = read_log(str(folder / "uart.log"), session.model, 1)
    return [
        nodestep.compare(session, inputs=inputs, exact=rules.exact, quick=True),
        run_comparison(Judge(dump, other, session, rules), dump.samples(), 1, Plan(rules)),
        compare_log(session, other, log, [], Plan(rules)).comparison,
    ]


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.slow
def test_every_route_gives_the_same_verdicts(dtype, trusting_server, tmp_path):
    if dtype == "int8":
        plants = Plant(0, "EDGE_PADDING"), Plant(2, "ROUNDS_ONCE"), Plant(3, "TRUNCATION")
        model, kernels, samples = MODEL, planted(tmp_path, *plants), digit_samples(8)
    else:
        model, kernels = chain(6, size=8), tmp_path / "erratic.c"
        kernels.write_text(ERRATIC_ADD)
        samples = [[x] for x in np.random.default_rng(0).normal(size=(12, 1, 8)).astype(dtype)]

    seen = set()
    with (
        nodestep.open(model, trusting_server.url, kernels=kernels) as session,
        open_other(session, "reference") as other,
    ):
        for index, inputs in enumerate(samples):
            rules = Rules(exact=index % 4 == 3)
            live, dump, log = by_every_route(session, other, inputs, rules, tmp_path)
            assert outcome(live) == outcome(dump) == outcome(log), f"sample {index}"
            seen |= {each.verdict for each in live.nodes}
    assert seen >= {"exact", "rounding", "wrong"}


def verdicts_of(folder, *arguments):
    result = run_command("compare", *arguments, "--json", cwd=folder)
    assert result.stdout, result.stderr
    return result.returncode, [node["verdict"] for node in json.loads(result.stdout)["nodes"]]


@pytest.mark.slow
def test_a_relu_that_reads_nan_has_one_verdict(shared, trusting_server):
    folder = shared / "cases" / "logs"
    arguments = "nan.onnx", "-i", "nan.npy", "-t", trusting_server.url
    from_the_log = verdicts_of(folder, *arguments, "--log", "nan.log")
    assert from_the_log == verdicts_of(folder, *arguments, "--kernels", "nan_relu.c")
    assert "wrong" not in from_the_log[1]


def test_a_lookup_that_is_off_by_one_is_wrong(shared, trusting_server):
    model, kernels = (shared / "cases/kernels" / f"lookup_off_by_one.{x}" for x in ("tflite", "c"))
    with nodestep.open(model, trusting_server.url, kernels=kernels) as session:
        assert [node.index for node in nodestep.compare(session).wrong] == [0]


@pytest.mark.slow
def test_a_log_is_judged_against_an_engine_without_our_kernels(shared, server):
    arguments = "softsign.onnx", "--log", "softsign.log", "--against", "onnxruntime"
    found = verdicts_of(shared / "cases" / "logs", *arguments, "-t", server.url)
    assert found == (0, ["exact", "exact"])


@pytest.mark.slow
def test_the_other_side_supplies_what_a_partial_session_cannot_compute(server):
    model = OnnxBuilder()
    model.node("Neg", model.node("Softsign", model.node("Relu", model.input((1, 4)))))
    with nodestep.open(model.build(), server.url, partial=True) as session:
        supplied = nodestep.compare(session, "onnxruntime")
        stuck = nodestep.compare(session, "reference")
    assert [each.verdict for each in supplied.nodes] == ["exact", "unchecked", "exact"]
    assert "cannot run it" in supplied.nodes[1].findings[0]
    assert [each.verdict for each in stuck.nodes] == ["exact", "unchecked", "unchecked"]
    assert "stops at node 1" in stuck.nodes[2].findings[0]
