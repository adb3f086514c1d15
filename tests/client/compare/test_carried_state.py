"""Faults that show only once a model's state has carried over from pass to pass."""

import numpy as np
import pytest

import nodestep
from support.servers import run_command
from support.tflite_builder import ModelBuilder
from support.tflite_stateful_cases import Code, loop
from support.tools import M4

pytestmark = pytest.mark.slow

FILTERS, MEMORY = 8, 4

SVDF = """#include <string.h>
#include "nodestep/user_kernel.h"

static ns_status svdf(const ns_call *call) {
    const float *x = ns_input(call, 0).data, *features = ns_input(call, 1).data;
    const float *taps = ns_input(call, 2).data;
    float *y = ns_output(call, 0).data;
    for (int f = 0; f < 8; f++) {
        float *past = (float *)ns_input(call, 4).data + 4 * f;
        %s
    }
    return NS_OK;
}
NS_USER_KERNEL(svdf, .node = 1);
"""
SOUND = """memmove(past, past + 1, 3 * sizeof *past);
        past[3] = features[f] * x[0];
        y[f] = 0;
        for (int t = 0; t < 4; t++) y[f] += taps[4 * f + t] * past[t];"""
NEWEST_FIRST = """memmove(past + 1, past, 3 * sizeof *past);
        past[0] = features[f] * x[0];
        y[f] = 0;
        for (int t = 0; t < 4; t++) y[f] += taps[4 * f + t] * past[3 - t];"""
MOVES_BYTES = SOUND.replace("3 * sizeof *past", "3")
WRONG_AT_ONCE = MOVES_BYTES + " if (f == 0) y[f] += 1;"


def two_svdfs():
    """Node 0 adds 1, and nodes 1 and 3 have state."""
    rng, model = np.random.default_rng(0), ModelBuilder()

    def weights(*shape):
        return model.constant("w", rng.normal(size=shape).astype(np.float32))

    def add_one(x, size):
        model.node("ADD", [x, model.constant("1", np.float32([1]))], [y := model.tensor("", size)])
        return y

    def svdf(x, depth):
        state = model.tensor("state", (1, FILTERS * MEMORY), is_variable=True)
        inputs = [x, weights(FILTERS, depth), weights(FILTERS, MEMORY), None, state]
        model.node("SVDF", inputs, [y := model.tensor("y", (1, FILTERS))], rank=1)
        return y

    first = svdf(add_one(model.input("x", (1, 1)), (1, 1)), 1)
    return model.build([svdf(add_one(first, (1, FILTERS)), FILTERS)])


@pytest.fixture
def compare(tmp_path):
    def compare(source, against="reference", target="local", model=None, **options):
        (tmp_path / "k.c").write_text(source)
        with nodestep.open(model or two_svdfs(), target, kernels=tmp_path / "k.c") as session:
            return nodestep.compare(session, against, **options)

    return compare


@pytest.mark.parametrize(
    ("against", "target"),
    [
        ("reference", "local"),
        ("litert", "local"),
        pytest.param("reference", "qemu:mps2-an386", marks=pytest.mark.needs(M4)),
    ],
)
def test_a_fault_in_carried_state_is_blamed_on_its_node_alone(compare, against, target):
    found = compare(SVDF % MOVES_BYTES, against, target)
    assert [node.index for node in found.wrong] == [1], found.table()
    assert "only once state had carried over" in found.nodes[1].findings[-1]
    assert found.nodes[1].outputs[0].accumulated is None
    assert "of the sequence" in found.nodes[1].sample
    assert "unchecked" not in {each.verdict for each in found.nodes}


@pytest.mark.parametrize("body", [SOUND, NEWEST_FIRST], ids=["ours", "its own"])
def test_a_sound_kernel_may_lay_out_its_state_as_it_likes(compare, body):
    found = compare(SVDF % body, samples=3, stress=True)
    assert {each.verdict for each in found.nodes} <= {"exact", "rounding"}, found.table()
    assert (found.samples, found.stress_passes, found.sequence_passes) == (3, 5, 16)


def test_a_node_that_is_wrong_at_once_is_shown_from_the_first_state(compare):
    result = compare(SVDF % WRONG_AT_ONCE).nodes[1]
    assert (result.verdict, result.sample) == ("wrong", "seed 0")
    assert "carried over" not in " ".join(result.findings)


def test_a_stray_write_into_state_is_blamed_on_the_writer(compare):
    source = """#include "nodestep/user_kernel.h"
    static ns_status add(const ns_call *call) {
        const float *x = ns_input(call, 0).data;
        for (int i = 0; i < 8; i++) ((float *)ns_output(call, 0).data)[i] = x[i] + 1;
        *(float *)((char *)x + %d) = 99;
        return NS_OK;
    }
    NS_USER_KERNEL(add, .node = 2);"""
    with nodestep.open(two_svdfs(), kernels="reference") as session:
        node = session.nodes[1]
    distance = node.inputs[4].arena_offset + 12 - node.outputs[0].arena_offset
    found = compare(source % distance, check_memory=True)
    assert [node.index for node in found.wrong] == [2], found.table()
    assert found.nodes[1].findings == ("its state had been overwritten",)


@pytest.mark.parametrize("when", ["1", "past[0] != 0"], ids=["at once", "on carried state"])
def test_a_stray_write_into_a_later_nodes_state_is_blamed_on_the_writer(compare, when):
    with nodestep.open(two_svdfs(), kernels="reference") as session:
        own, other = (session.nodes[node].inputs[4].arena_offset for node in (1, 3))
    stray = f" if (f == 0 && {when}) past[{(other - own) // 4 + 3}] = 99;"
    found = compare(SVDF % (SOUND + stray), check_memory=True)
    assert [node.index for node in found.wrong] == [1], found.table()
    assert found.nodes[3].findings[0] == "its state had been overwritten"


def test_a_chaotic_lstm_is_not_called_wrong(open_model):
    """Strong recurrence makes the last bit of one pass the first of a later one."""
    rng, model, units = np.random.default_rng(0), ModelBuilder(), 32

    def gates(spread, *shape):
        return [model.constant("w", np.float32(rng.normal(0, spread, shape))) for _ in range(4)]

    inputs = [model.input("x", (1, 20, 4)), *gates(0.2, units, 4), *gates(1, units, units)]
    inputs += [*[None] * 3, *gates(0.1, units), None, None]
    inputs += [model.tensor("state", (1, units), is_variable=True) for _ in range(2)] + [None] * 4
    y = model.tensor("y", (1, 20, units))
    options = {"time_major": False, "fused_activation_function": "TANH"}
    model.node("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, [y], **options)
    found = nodestep.compare(open_model(model.build([y])), "litert")
    assert (found.nodes[0].verdict, found.other_wrong) == ("rounding", ()), found.table()
    assert found.nodes[0].outputs[0].own.max > 1e-3


@pytest.mark.parametrize("against", ["reference", "litert"])
def test_a_model_that_is_sound_for_only_eight_passes_keeps_its_verdicts(open_model, against):
    main, first = Code("int32"), Code("int32")
    first.assign("position", first.number(0, (2, 3)))
    main.node("CALL_ONCE", [], [], init_subgraph_index=main.subgraph(first, []))
    x, position = main.input("x", (8,)), main.read("position")
    main.assign("position", main.apply("ADD", position, main.number(1)))
    main.node("GATHER", [x, position], [y := main.tensor("y", (2, 3))])
    found = nodestep.compare(open_model(main.build([y])), against)
    assert (found.nodes[-1].verdict, found.sequence_passes) == ("exact", 8), found.table()
    assert f"{against} failed in pass 8 of the sequence" in " ".join(found.notes)


def test_a_step_too_many_in_a_branch_with_state_is_wrong(compare):
    main, step = Code("int8"), Code("int8")
    step.assign("total", total := step.apply("ADD", step.read("total"), step.number(1)))
    branch = main.subgraph(step, [total])
    main.argument()
    condition, output = main.is_positive(main.constant("one", np.int32(1))), main.result()
    main.node("IF", [condition], [output], then_subgraph_index=branch, else_subgraph_index=branch)
    source = """#include "nodestep/user_kernel.h"
    static ns_status add(const ns_call *call) {
        const int8_t *x = ns_input(call, 0).data;
        for (int i = 0; i < 6; i++) ((int8_t *)ns_output(call, 0).data)[i] = x[i] + 2;
        return NS_OK;
    }
    NS_USER_KERNEL(add, .op = "ADD");"""
    assert compare(source, model=main.build([output])).nodes[1].verdict == "wrong"


def test_the_command_says_what_it_cannot_do(tmp_path):
    (tmp_path / "m.tflite").write_bytes(two_svdfs())
    (tmp_path / "k.c").write_text(SVDF % MOVES_BYTES)

    def run(*arguments):
        return run_command(*arguments, "m.tflite", cwd=tmp_path)

    refused = run("compare", "--kernels", "k.c", "--reproduce", "test", "--html", "page.html")
    assert "1 sample, then 16 in sequence" in refused.stdout
    assert "cannot be reproduced: it was wrong only once state" in refused.stderr
    assert (tmp_path / "page.html").exists() and not (tmp_path / "test").exists()

    run("run", "--dump", "sound.npz")
    cleared = run("compare", "--kernels", "k.c", "--against", "sound.npz")
    assert cleared.returncode == 0
    assert "sound.npz has one pass, so a fault in carried state may be hidden" in cleared.stdout


def test_a_loop_whose_first_output_is_its_smallest_can_be_wrong(compare):
    source = """#include <string.h>
    #include "nodestep/user_kernel.h"
    static ns_status zeros(const ns_call *call) {
        memset(ns_output(call, 0).data, 0, ns_output(call, 0).bytes);
        return NS_OK;
    }
    NS_USER_KERNEL(zeros, .op = "SUB", .when = "inputs[0].dtype == 'int8'");"""
    ramp = np.arange(6, dtype=np.int8).reshape(2, 3)
    found = compare(source, model=loop("int8"), inputs=[np.int32(1), ramp, ramp * 2])
    assert found.first_wrong.op == "WHILE"
