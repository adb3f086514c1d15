import numpy as np
import pytest

import nodestep
from nodestep._inputs.random_values import random_inputs
from support import faulty_model
from support.faulty_model import NODE, X
from support.tflite_builder import ModelBuilder
from support.tools import M4

PUBLIC_MODELS = [
    "ad01_int8",
    "keyword_scrambled_8bit",
    "kws_ref_model",
    "kws_ref_model_float32",
    "micro_speech_quantized",
    "pretrainedResnet",
    "pretrainedResnet_quant",
    "trained_lstm",
    "trained_lstm_int8",
    "vww_96_int8",
]


@pytest.fixture(scope="module", params=["local", "qemu:mps2-an386"])
def session(request):
    with nodestep.open(faulty_model.model(), request.param, kernels=faulty_model.KERNELS) as opened:
        yield opened


def check(session, fault, offset=0):
    distance = offset - session.nodes[NODE].outputs[0].arena_offset
    for index, value in enumerate(faulty_model.inputs(fault, distance)):
        session.set_input(index, value)
    return session.check_memory()


def only_finding(result, kind):
    assert [(each.node, each.kind) for each in result.findings] == [(NODE, kind)], str(result)
    return result.findings[0]


def test_a_healthy_pass_ends_with_its_outputs(session):
    assert check(session, "HEALTHY").findings == ()
    assert session.cursor == 4
    np.testing.assert_array_equal(session.get_output(), 2 * X + 3)


@pytest.mark.parametrize(
    ("fault", "kind", "words"),
    [
        ("SCRATCH_OVERRUN", "stray_write", "past the end of its 64 B of scratch"),
        ("UNWRITTEN_TAIL", "unwritten_output", "never writes 2 of the 16 values"),
        ("UNWRITTEN_TAIL", "unwritten_output", "from [1, 6] to [1, 7]"),
        ("UNINITIALIZED_SCRATCH", "uninitialized_scratch", "reads scratch"),
        ("ACCUMULATES", "unwritten_output", "reads before writing 1 of the 16 values"),
        ("KEEPS_COUNT", "unrepeatable", "different results"),
        ("WRITES_INPUT", "stray_write", "overwrites 'a', the output of node 2"),
    ],
)
def test_planted_fault(session, fault, kind, words):
    assert words in only_finding(check(session, fault), kind).message


def test_a_stray_write_names_the_tensor(session):
    skip = session.nodes[0].outputs[0]
    result = check(session, "STRAY_WRITE", skip.arena_offset + 5)
    assert only_finding(result, "stray_write").tensor == skip


def test_unused_memory(session):
    offset = faulty_model.unused_offset(session)
    finding = only_finding(check(session, "WRITES_UNUSED", offset), "stray_write")
    assert f"arena bytes {offset:,} to {offset:,}" in finding.message
    only_finding(check(session, "READS_UNUSED", offset), "stray_read")


def test_reaching_the_scratch_from_the_output(session):
    result = check(session, "WRITES_UNUSED", session.nodes[NODE].scratch_offset)
    assert "they are its scratch" in only_finding(result, "stray_write").message


def test_a_write_past_the_arena(session):
    result = check(session, "WRITES_UNUSED", session.arena_bytes + 9)
    assert "past the end of the arena" in only_finding(result, "stray_write").message


def test_damage_to_the_runtime_ends_the_check_but_not_the_session(session):
    result = check(session, "WRITES_BOOKKEEPING", 0)
    assert "runtime's own data" in only_finding(result, "stray_write").message
    assert result.stack_bytes[4] is None
    np.testing.assert_array_equal(session.run(faulty_model.inputs("HEALTHY"))[0], 2 * X + 3)


def test_stack_use(session):
    plain, deep = check(session, "HEALTHY").stack_bytes, check(session, "DEEP_STACK").stack_bytes
    assert 0 < plain[NODE] < 2000
    assert 3000 <= deep[NODE] <= 3000 + plain[NODE]


def test_a_failure_without_findings_is_an_error(session):
    with pytest.raises(nodestep.TargetError, match="not today") as raised:
        check(session, "GIVES_UP")
    assert (raised.value.node, session.cursor) == (NODE, -1)


def test_replacements_hold(session):
    session.run(faulty_model.inputs("HEALTHY"))
    session.set_node_output(2, 0, np.zeros_like(X))
    assert session.check_memory().findings == ()
    np.testing.assert_array_equal(session.get_output(), X + 1)


def test_statistics_and_watchpoints(session):
    x = X.copy()
    x[1, 2] = np.nan
    session.run([x, faulty_model.inputs("HEALTHY")[1]])
    hit = session.watch()
    assert (hit.node, session.cursor, hit.statistics.nans) == (0, 0, 1)
    assert session.get_node_statistics(0) == hit.statistics
    assert hit.statistics.mean == pytest.approx(np.mean(x[np.isfinite(x)] + 1))
    assert session.watch(nodestep.Watchpoint(node=3, minimum=2.5), resume=True).node == 3


def test_a_write_to_a_weight(trusting_server):
    model = faulty_model.model()
    with nodestep.open(model, trusting_server.url, kernels=faulty_model.KERNELS) as session:
        assert only_finding(check(session, "WRITES_WEIGHT"), "stray_write").tensor.name == "gain"
        assert only_finding(check(session, "HEALTHY"), "damaged_weight").tensor.name == "gain"


def test_state_moves_on_once_however_often_a_node_is_probed(open_with):
    builder = ModelBuilder()
    total, y = builder.tensor("total", (1,), is_variable=True), builder.tensor("y", (1,))
    builder.node("TALLY", [builder.input("x", (1,)), total], [y])
    session = open_with(
        builder.build([y]),
        """static ns_status tally(const ns_call *call) {
            float *total = ns_input(call, 1).data;
            *(float *)ns_output(call, 0).data = *total += *(float *)ns_input(call, 0).data;
            return NS_OK;
        }
        NS_USER_KERNEL(tally, .node = 0, .scratch_bytes = 8);""",
    )
    session.set_input(0, [2])
    assert session.check_memory().findings == ()
    assert session.get_output() == 2
    assert session.run([[5]])[0] == 7


def test_a_users_kernel_within_a_branch(open_with):
    builder, branch = ModelBuilder(), ModelBuilder()
    inner, middle, last = (
        branch.input("x", (1,)),
        branch.tensor("m", (1,)),
        branch.tensor("y", (1,)),
    )
    branch.node("TRIPLE", [inner], [middle])
    branch.node("ADD", [middle, inner], [last])
    index, y = builder.subgraph(branch, [last]), builder.tensor("y", (1,))
    operands = [builder.input("flag", (1,), np.bool_), builder.input("x", (1,))]
    builder.node("IF", operands, [y], then_subgraph_index=index, else_subgraph_index=index)
    session = open_with(
        builder.build([y]),
        """static ns_status triple(const ns_call *call) {
            *(float *)ns_output(call, 0).data = 3 * *(float *)ns_input(call, 0).data;
            return NS_OK;
        }
        NS_USER_KERNEL(triple, .op = "TRIPLE");""",
    )
    assert session.run([[True], [2]])[0] == 8
    assert session.check_memory().findings == ()
    assert session.get_output() == 8


@pytest.mark.parametrize("kernels", ["reference", "tuned"])
@pytest.mark.parametrize("name", PUBLIC_MODELS)
def test_no_finding_on_the_public_models(shared, open_model, name, kernels):
    session = open_model(shared / "models" / f"{name}.tflite", kernels=kernels)
    expected = session.run(random_inputs(session.model, 0))
    assert session.check_memory().findings == ()
    np.testing.assert_array_equal(session.get_output(), expected[0])


@pytest.mark.needs(M4)
def test_no_finding_with_the_boards_tuned_kernels(digits):
    with nodestep.open(digits, "qemu:mps2-an386") as session:
        session.set_input(0, np.load(digits.with_name("seven.npy")))
        result = session.check_memory()
        assert result.findings == ()
        assert [bool(used) for used in result.stack_bytes] == [
            bool(node.kernel) for node in session.nodes
        ]
        assert session.get_output().argmax() == 7
