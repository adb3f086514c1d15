"""A partial session runs what it can, and never makes up the rest."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nodestep
from nodestep import Watchpoint
from support.servers import run_command
from support.tflite_builder import ModelBuilder

X = np.float32([[1, 2, 3, 4]])


def model(*, outputs=2):
    """Doubles x, splits it with an unknown operator, and adds the two parts."""
    builder = ModelBuilder()
    x = builder.input("x", (1, 4))
    doubled, a, b, total = (builder.tensor(name, (1, 4)) for name in ("doubled", "a", "b", "total"))
    builder.node("ADD", [x, x], [doubled])
    builder.node("Mystery", [doubled], [a, b][:outputs])
    builder.node("ADD", [a, b] if outputs else [doubled, x], [total])
    return builder.build([total])


@pytest.fixture
def session(open_model):
    session = open_model(model(), partial=True)
    session.set_input(0, X)
    return session


def refused(call, message="cannot run"):
    with pytest.raises(nodestep.UsageError, match=f"node 1 .*Mystery.* {message}") as error:
        call()
    assert error.value.node == 1


def test_without_the_option_the_model_is_refused(open_model):
    with pytest.raises(nodestep.ModelError, match="Mystery"):
        open_model(model())


def test_nothing_is_made_up_for_a_node_that_cannot_run(session):
    assert_array_equal(session.debug_get_output(0), 2 * X)
    session.execute_node(1)
    for call in [
        session.run,
        session.watch,
        session.check_memory,
        lambda: list(session.trace(nodes=[0])),
        lambda: session.execute_node(2),
        lambda: session.get_node_output(1),
        lambda: session.get_node_statistics(1, 1),
        lambda: session.debug_get_output(1),
        lambda: session.debug_get_output(2),
        lambda: session.set_node_output(2, 0, X),
        lambda: session.run_individual_node(2),
        lambda: session.remote.execute_expecting(1, 1, [0, 0]),
    ]:
        refused(call)


def test_what_comes_before_it_is_reported(session):
    traced = []
    refused(lambda: traced.extend(node.index for node, _ in session.trace()))
    assert traced == [0]
    assert session.watch(Watchpoint(maximum=5)).node == 0
    assert session.run_individual_node(0).min > 0


def test_the_pass_goes_on_once_every_output_is_supplied(session):
    session.set_node_output(1, 0, X)
    assert_array_equal(session.get_node_output(1, 0), X)
    refused(session.run)
    session.set_node_output(1, 1, 10 * X)
    assert_array_equal(session.run()[0], 11 * X)
    traced = [output.tolist() for _, outputs in session.trace() for output in outputs]
    assert traced == [(factor * X).tolist() for factor in (2, 1, 10, 11)]
    assert session.run_individual_node(2).min > 0

    for call in (session.benchmark, session.run_individual, session.profile):
        refused(call, "cannot run, so it cannot be timed")
    refused(lambda: session.run([X]))


def test_a_node_without_outputs_cannot_be_passed(open_model):
    session = open_model(model(outputs=0), partial=True)
    refused(lambda: session.run([X]), "cannot run.*no output to supply")


def test_the_command_line_takes_the_option(server, tmp_path):
    path = tmp_path / "model.tflite"
    path.write_bytes(model())
    result = run_command("run", path, "-t", server.url, "--partial")
    assert result.returncode != 0
    assert "set_node_output(1, ...)" in result.stderr
