"""A model's state in a session, in the shell and in a dump."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nodestep

ONES = np.ones((1, 4), np.float32)
ADD = 3


@pytest.fixture
def session(total, server):
    with nodestep.open(total, server.url) as session:
        yield session


def test_a_loop_that_reads_a_middle_node_moves_the_state(session):
    for frame in range(4):
        session.set_input(0, ONES)
        assert_array_equal(session.debug_get_output(ADD), (frame + 1) * ONES)


def test_timing_leaves_the_state_alone(session):
    session.set_input(0, ONES)
    session.run_individual_node(ADD, 2, 1)
    session.benchmark(2, 1)
    assert_array_equal(session.run([ONES])[0], ONES)


def test_the_state_is_read_at_the_cursor(session):
    session.run([ONES])
    session.set_input(0, 2 * ONES)
    session.execute_node(ADD)
    assert_array_equal(session.get_state()["total"], ONES)
    session.run()
    assert_array_equal(session.get_state()["total"], 3 * ONES)


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"totl": ONES}, "no state named 'totl'"),
        ({"total": ONES.astype(np.float64)}, "float64"),
        ([ONES], "expected a dict"),
    ],
)
def test_wrong_state_is_refused_and_changes_nothing(session, state, message):
    session.run([ONES])
    with pytest.raises(nodestep.UsageError, match=message):
        session.set_state(state)
    assert_array_equal(session.run([ONES])[0], 2 * ONES)


def test_a_dump_holds_the_starting_state_and_the_replacements(session, tmp_path):
    session.run([5 * ONES])
    session.set_input(0, ONES)
    session.set_node_output(ADD, 0, 9 * ONES)
    session.dump(tmp_path / "pass.npz")

    dump = nodestep.load(tmp_path / "pass.npz")
    assert dump.nodes == session.nodes
    assert dump.replaced == session.nodes[ADD].outputs
    assert_array_equal(dump.get_state()["total"], 5 * ONES)
    assert_array_equal(dump.get_output(), 9 * ONES)
    assert dump.get_node_statistics(ADD) == session.get_node_statistics(ADD)

    session.reset_state()
    session.run([7 * ONES])
    dump.restore(session)
    assert_array_equal(session.debug_get_output(ADD - 1), 5 * ONES)
    assert_array_equal(session.run()[0], 9 * ONES)


def test_an_engine_is_not_dumped_in_mid_stream(total, server, tmp_path):
    with nodestep.open(total, server.url, engine="litert") as session:
        session.run([ONES])
        session.dump(tmp_path / "first.npz")
        session.run([ONES])
        with pytest.raises(nodestep.UsageError, match="a dump holds the state"):
            session.dump(tmp_path / "second.npz")
    assert_array_equal(nodestep.load(tmp_path / "first.npz").get_output(), ONES)
    assert not (tmp_path / "second.npz").exists()


def test_the_shell_sets_saves_restores_and_resets_state(total, command):
    script = """
        set in0 = 1
        run
        set state1[0, 1] = 20
        save pass.npz
        print out0[0]
        reset
        r
        print state1[0]
        restore pass.npz
        print state1[0]
    """
    printed = command("shell", total, input=script).stdout.splitlines()
    values = [line for line in printed if line.startswith("[")]
    assert values == ["[ 2. 21.  2.  2.]", "[1. 1. 1. 1.]", "[ 1. 20.  1.  1.]"]
