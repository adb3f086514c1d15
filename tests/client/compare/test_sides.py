"""Dumps, other sessions and engines as the other side, and what is refused."""

import os
import signal

import numpy as np
import pytest

import nodestep
from support.graphs import ToyGraph, chain
from support.planted_faults import MODEL, Plant, digit_samples, planted
from support.servers import children_of, engine_processes
from support.tflite_builder import ModelBuilder

X = np.float32([[1, 2, 3, 4]])


@pytest.fixture
def dump_of(open_model, tmp_path):
    def dump(model, inputs):
        session, path = open_model(model), tmp_path / "dump.npz"
        session.run(inputs)
        session.dump(path)
        return path

    return dump


def adding(*addends):
    graph = ToyGraph()
    x = graph.input("x", (1, 4))
    for index, addend in enumerate(addends):
        x = graph.add(f"add{index}", x, graph.constant(f"addend{index}", [addend]))
    return graph.build(x)


def verdicts(comparison):
    return [each.verdict for each in comparison.nodes]


@pytest.mark.parametrize("side", ["dump", "session"])
def test_other_weights_are_blamed_on_the_nodes_that_have_them(side, open_model, dump_of):
    healthy = adding(1, 2, 3, 4)
    against = dump_of(healthy, [X]) if side == "dump" else open_model(healthy)
    found = nodestep.compare(open_model(adding(1, 2.5, 3, 6)), against, [X])
    assert verdicts(found) == ["exact", "wrong", "exact", "wrong"]
    assert [each.outputs[0].own.max for each in found.nodes] == [0, 0.5, 0, 2]
    assert [each.outputs[0].accumulated.max for each in found.nodes] == [0, 0.5, 0.5, 2.5]


def test_error_figures(open_model):
    found = nodestep.compare(open_model(adding(1)), open_model(adding(2)), [X])
    got, wanted = X[0] + 1.0, X[0] + 2.0
    own = found.nodes[0].outputs[0].own
    assert (own.max, own.mean) == (1, 1)
    assert own.cosine == pytest.approx(got @ wanted / np.linalg.norm(got) / np.linalg.norm(wanted))
    assert own.sqnr_db == pytest.approx(10 * np.log10(wanted @ wanted / 4))


def test_the_float_tolerance_is_a_share_of_the_peak(open_model):
    session, other = open_model(adding(1.001)), open_model(adding(1))
    assert verdicts(nodestep.compare(session, other, [X])) == ["wrong"]
    assert verdicts(nodestep.compare(session, other, [X], tolerance=0.00021)) == ["rounding"]
    assert verdicts(nodestep.compare(session, other, [X], tolerance=0.00019)) == ["wrong"]


def test_first_stops_there(open_model):
    session = open_model(adding(1, 5, 5, 5))
    other = open_model(adding(1, 2, 3, 4))
    found = nodestep.compare(session, other, samples=9, first=True, quick=True)
    assert verdicts(found) == ["exact", "wrong", "unchecked", "unchecked"]
    assert (found.samples, session.nodes_executed) == (1, 2)


@pytest.mark.parametrize("against", ["litert", "dump"])
@pytest.mark.slow
def test_two_faults_are_found_by_feeding_the_target(against, trusting_server, dump_of, tmp_path):
    (inputs,) = digit_samples(1)
    against = dump_of(MODEL, inputs) if against == "dump" else against
    kernels = planted(tmp_path, Plant(0, "EDGE_PADDING"), Plant(3, "TRUNCATION"))
    with nodestep.open(MODEL, trusting_server.url, kernels=kernels) as session:
        assert [node.index for node in nodestep.compare(session, against, inputs).wrong] == [0, 3]


@pytest.mark.slow
def test_a_custom_operator_is_unchecked_and_the_rest_is_judged(trusting_server, tmp_path):
    model = ModelBuilder()
    x, one = model.input("x", (1, 8)), model.constant("one", np.float32([1]))
    for index, op in enumerate(["ADD", "Mine", "ADD", "ADD"]):
        model.node(op, [x, one], [x := model.tensor(f"y{index}", (1, 8))])
    kernels = planted(
        tmp_path, Plant(1, "HEALTHY", kernel="add"), Plant(3, "NOT_A_NUMBER", kernel="add")
    )
    with nodestep.open(model.build([x]), trusting_server.url, kernels=kernels) as session:
        found = nodestep.compare(session)
    assert verdicts(found) == ["exact", "unchecked", "exact", "wrong"]
    assert found.nodes[1].findings == ("there is no reference kernel for it",)


def test_a_dump_that_a_script_wrote_may_have_gaps(open_model, tmp_path):
    np.savez(tmp_path / "part.npz", **{"input:0": X, "0:0": X + 1, "output:0": X + 9})
    found = nodestep.compare(open_model(chain(3)), tmp_path / "part.npz")
    assert (verdicts(found), [node.index for node in found.other_wrong]) == (["exact"] * 3, [2])
    assert "may also lie in node 1" in found.nodes[2].findings[-1]


def test_a_dump_with_other_scales_is_compared_by_real_values(open_model, dump_of):
    def doubling(scale):
        model = ModelBuilder()
        x = model.input("x", (1, 4), np.int8, scale=1.0)
        model.node("ADD", [x, x], [y := model.tensor("y", (1, 4), np.int8, scale=scale)])
        return model.build([y])

    dump = dump_of(doubling(1.0), [np.int8([[1, 2, 3, 4]])])
    found = nodestep.compare(open_model(doubling(0.5)), dump)
    assert verdicts(found) == ["exact"]
    assert found.nodes[0].outputs[0].expected.tolist() == [[4, 8, 12, 16]]


def test_no_replaced_tensor_outlasts_a_comparison(open_model):
    session, other = open_model(adding(1, 5)), open_model(adding(2, 5))
    session.set_input(0, X)
    other.set_input(0, X)
    nodestep.compare(session, other, [X], stress=True)
    assert session.run()[0].tolist() == (X + 6).tolist()
    nodestep.compare(session, other, [X])
    assert other.run()[0].tolist() == (X + 7).tolist()


def test_channels_that_never_varied_are_reported(open_model):
    found = nodestep.compare(open_model(chain(1)), samples=[[X], [X * np.float32([1, 2, 1, 2])]])
    assert found.nodes[0].outputs[0].constant_channels == (0, 2)
    assert "2 of 4 at node 0" in found.notes[0]


def rewired():
    graph = ToyGraph()
    x, one = graph.input("x", (1, 4)), graph.constant("one", [1])
    graph.add("add0", x, one)
    return graph.build(graph.add("add1", x, one))


@pytest.mark.parametrize("side", ["dump", "session"])
@pytest.mark.parametrize(
    ("other", "message"),
    [
        (chain(3), "it has 3 nodes, not 2"),
        (chain(2, size=5), r"its node 0 gives float32\[1, 5\], not float32\[1, 4\]"),
        (rewired(), "its node 1 reads float32.*, not output 0 of node 0"),
    ],
    ids=["longer", "wider", "rewired"],
)
def test_graphs_that_do_not_correspond_are_refused(side, other, message, open_model, dump_of):
    against = open_model(other)
    if side == "dump":
        against = dump_of(other, [np.zeros(against.inputs[0].shape, np.float32)])
    with pytest.raises(nodestep.UsageError, match=f"does not correspond.*{message}"):
        nodestep.compare(open_model(chain(2)), against)


def test_bad_calls_are_refused(open_model, dump_of, tmp_path):
    session, dump = open_model(chain(2)), dump_of(chain(2), [X])
    np.savez(tmp_path / "other.npz", x=X)
    np.savez(tmp_path / "extra.npz", **{"input:0": X, "7:0": X})
    np.savez(tmp_path / "damaged.npz", nodestep=np.array(b'{"format_version": 1}'))
    for message, arguments in {
        "made from other inputs: 4 of the 4": {"against": dump, "inputs": [X + 1]},
        "does not allow": {"against": dump, "stress": True},
        "is not a dump": {"against": tmp_path / "other.npz"},
        "matches its key '7:0'": {"against": tmp_path / "extra.npz"},
        "description in the dump .* is damaged": {"against": tmp_path / "damaged.npz"},
        "no node with the index, name or operator '7'": {"accept_unchecked": [7]},
        "no such file": {"against": "tflite_micro"},
        "with itself": {"against": session},
        "not both": {"inputs": [X], "samples": 2},
        "excludes tolerance": {"exact": True, "tolerance": 0.1},
        "samples is empty": {"samples": []},
        "needs each input once": {"inputs": {}},
        "nothing is cast": {"inputs": [X.astype(np.float64)]},
    }.items():
        with pytest.raises(nodestep.UsageError, match=message):
            nodestep.compare(session, **arguments)


@pytest.mark.slow
def test_an_engine_that_crashes_is_an_error_and_the_session_lives_on(open_model):
    session, before = open_model(chain(2)), set(children_of(os.getpid()))

    class Fatal(list):
        def __iter__(self):
            for private_server in set(children_of(os.getpid())) - before:
                for engine in engine_processes(private_server):
                    os.kill(engine, signal.SIGKILL)
            return super().__iter__()

    with pytest.raises(
        nodestep.ModelError, match=r"litert cannot run .*its process was killed by signal 9"
    ):
        nodestep.compare(session, "litert", Fatal([X]))
    assert session.run([X])[0].tolist() == (X + 2).tolist()


def test_the_inputs_that_are_set_are_the_default(open_model):
    session = open_model(chain(2))
    assert "random values were used" in nodestep.compare(session).notes[0]
    session.set_input(0, given := X.copy())
    given[:] = 0
    found = nodestep.compare(session)
    assert np.array_equal(found.nodes[0].inputs[0], X) and "random" not in found.table()


def test_a_target_that_is_compared_with_its_like_is_pointed_out(open_model):
    assert "share any fault" in nodestep.compare(open_model(chain(2)), "local", [X]).notes[0]
