"""A call that borrows a session gives it back as it was, however it ends."""

import numpy as np
import pytest

import nodestep
from nodestep._rpc.listeners import progress_listeners
from support.graphs import ToyGraph, chain
from support.servers import run_command
from support.tflite_builder import ModelBuilder
from support.tools import M4

X = np.float32([[1, 2, 3, 4]])


def remembering(addend=1):
    """Nodes 0 and 2 add, and node 1 remembers its last four inputs."""
    rng, model = np.random.default_rng(0), ModelBuilder()

    def add(x):
        constant = model.constant("c", np.float32([addend]))
        model.node("ADD", [x, constant], [y := model.tensor("", (1, 4))])
        return y

    def weights():
        return model.constant("w", rng.normal(size=(4, 4)).astype(np.float32))

    state = model.tensor("state", (1, 16), is_variable=True)
    inputs = [add(model.input("x", (1, 4))), weights(), weights(), None, state]
    model.node("SVDF", inputs, [y := model.tensor("y", (1, 4))], rank=1)
    return model.build([add(y)])


def get_under_way(session, complete):
    session.run([X])
    session.set_input(0, 2 * X)
    session.set_node_output(0, 0, 5 * X)
    if complete:
        session.run()
    session.execute_node(1)


def what_follows(session):
    """The cursor, the replacement and, through the next pass, the state and whether it moves on."""
    seen = [session.cursor, session.get_node_output(1).tolist()]
    seen.append(session.debug_get_output(0).tolist())
    seen.append(session.run([3 * X])[0].tolist())
    return seen


def compare_well(session, other):
    nodestep.compare(session, other, samples=2, stress=True, check_memory=True)


def compare_until_a_bad_sample(session, other):
    with pytest.raises(nodestep.UsageError, match="shape"):
        nodestep.compare(session, other, samples=[[7 * X], [X[:, :3]]])


def compare_until_ctrl_c(session, other):
    def interrupt(*_):
        raise KeyboardInterrupt

    progress_listeners.append(interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            nodestep.compare(session, other, samples=2)
    finally:
        progress_listeners.remove(interrupt)


def profile_both(session, other):
    session.profile(["stack"], repeat=1)
    other.profile(repeat=1)


def validate_one(session, other):
    nodestep.validate(session, [[7 * X]], against=other)


@pytest.mark.parametrize("complete", [False, True])
@pytest.mark.parametrize(
    "borrow",
    [compare_well, compare_until_a_bad_sample, compare_until_ctrl_c, profile_both, validate_one],
)
@pytest.mark.slow
def test_both_sessions_carry_on_as_if_left_alone(open_model, borrow, complete):
    sessions = open_model(remembering(1)), open_model(remembering(2))
    expected = []
    for session in sessions:
        get_under_way(session, complete)
        expected.append(what_follows(session))
        session.reset_state()
        get_under_way(session, complete)
    borrow(*sessions)
    assert [what_follows(session) for session in sessions] == expected


@pytest.mark.parametrize("target", [M4])
def test_a_board_is_given_back_too(target):
    with nodestep.open(remembering(), target) as session:
        get_under_way(session, complete=True)
        expected = what_follows(session)
        session.reset_state()
        get_under_way(session, complete=True)
        nodestep.compare(session)
        assert what_follows(session) == expected


def test_inputs_that_were_not_set_stay_so(open_model):
    session = open_model(chain(2))
    nodestep.compare(session, inputs=[X])
    with pytest.raises(nodestep.UsageError, match="not set"):
        session.run()


@pytest.mark.slow
def test_a_page_is_timed_on_a_dumps_own_inputs(server, digits, tmp_path):
    arguments = digits, "-t", server.url
    run_command("run", *arguments, "--dump", "dump.npz", cwd=tmp_path, check=True)
    options = "--against", "dump.npz", "--html", "page.html"
    run_command("compare", *arguments, *options, cwd=tmp_path, check=True)
    assert "could not be timed" not in (tmp_path / "page.html").read_text()


def test_a_generator_may_refill_one_buffer(open_model):
    def doubling(second_operand):
        graph = ToyGraph()
        x = graph.input("x", (1, 4))
        return graph.build(graph.add("add", x, second_operand(graph, x)))

    session = open_model(doubling(lambda graph, x: x))
    other = open_model(doubling(lambda graph, x: graph.constant("ones", [[1, 1, 1, 1]])))
    executed = []

    def samples():
        buffer = np.empty((1, 4), np.float32)
        for value in (1, 5, 1):
            buffer[:] = value
            executed.append(session.nodes_executed)
            yield [buffer]

    (node,) = nodestep.compare(session, other, samples=samples()).nodes
    assert (node.verdict, node.sample) == ("wrong", "sample 1")
    assert node.inputs[0].tolist() == [[5, 5, 5, 5]]
    assert executed[0] < executed[1] < executed[2], "each is judged before the next is read"
