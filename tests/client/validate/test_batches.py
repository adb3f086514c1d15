"""Batches loop inside the worker, and run while the client reads and scores others."""

import numpy as np
import pytest

import nodestep
from nodestep._inputs.samples import load_samples
from nodestep_proto.generated import data_sets_pb2
from support.graphs import chain
from support.running_total import running_total
from support.servers import eventually
from support.tflite_builder import ModelBuilder

MANY = 1200
"""Enough for several full batches."""

FAILS_ON_NEGATIVES = """
#include <stdio.h>
static ns_status copy(const ns_call *call) {
    const float *x = ns_input(call, 0).data;
    if (x[0] < 0) { FAULT; }
    for (int i = 0; i < 4; i++) ((float *)ns_output(call, 0).data)[i] = x[i];
    return NS_OK;
}
NS_USER_KERNEL(copy, .node = 1);
"""


@pytest.fixture(autouse=True)
def batches_double_on_a_busy_machine_too(monkeypatch):
    monkeypatch.setattr("nodestep._validate.running._BATCH_SECONDS", float("inf"))


def one_hot(count):
    labels = np.random.default_rng(0).integers(4, size=count)
    return np.eye(4, dtype=np.float32)[labels] * np.float32(np.arange(count) + 1)[:, None], labels


def run_batch(session, samples):
    run = session.remote.start_samples(samples, None, True)
    session.remote.wait_for(run)
    return run


def test_each_sample_starts_from_the_first_state_and_keeps_its_place(open_model):
    session, (samples, labels) = open_model(running_total()), one_hot(MANY)
    assert "run_samples" in session.target.capabilities
    session.run([[[1e6, 0, 0, 0]]])
    result = nodestep.validate(session, samples, np.zeros(MANY))
    assert [each.top for each in result.outcomes] == labels.tolist()
    assert [each.lead for each in result.outcomes] == (samples.max(1) - samples[:, 0]).tolist()
    assert all(each.seconds > 0 for each in result.outcomes)


def test_the_session_ends_in_the_last_sample(open_model):
    model = ModelBuilder()
    a, b = model.input("a", (3,), np.float32), model.input("b", (), np.float32)
    total, product = model.tensor("total", (3,)), model.tensor("product", (3,))
    model.node("ADD", [a, b], [total])
    model.node("MUL", [total, b], [product])
    session = open_model(model.build([product, total]))
    session.run([[0, 0, 0], 0])
    session.set_node_output(0, 0, np.float32([9, 9, 9]))
    samples = [[np.float32([k, 1, 2]), np.array(k + 2, np.float32)] for k in range(5)]
    expected = [[((x + y) * y).tolist(), (x + y).tolist()] for x, y in samples]

    run = run_batch(session, samples)
    assert [[each.tolist() for each in done.outputs] for done in run.done] == expected
    assert session.get_output(0).tolist() == expected[-1][0]
    session.execute_node(0)  # A replay, from the last inputs and without the replacement.
    assert [each.tolist() for each in session.run()] == expected[-1]


@pytest.mark.parametrize("fault", ["*(volatile int *)0 = 0", 'return ns_fail(call, "negative")'])
def test_a_failure_names_its_sample_and_node_and_leaves_nothing_stale(open_with, fault):
    session = open_with(chain(3), FAILS_ON_NEGATIVES.replace("FAULT", fault))
    samples, labels = one_hot(MANY)
    samples[700, 0] = -100
    with pytest.raises(nodestep.TargetError, match=r"^in sample 700: node 1 ") as raised:
        nodestep.validate(session, samples, labels)
    assert raised.value.node == 1

    run = run_batch(session, [[each[None]] for each in samples[697:703]])
    assert (len(run.done), run.failure.node) == (3, 1)
    with pytest.raises(nodestep.StaleTensorError):
        session.get_output()
    assert session.debug_get_output(0)[0, 0] == -99


def test_ctrl_c_stops_the_batches_that_are_under_way(open_with, tmp_path):
    marker = tmp_path / "stuck"
    slow = f'fclose(fopen("{marker}", "w")); for (volatile int i = 0; i < 50000000; i++) {{}}'
    session = open_with(chain(3), FAILS_ON_NEGATIVES.replace("FAULT", slow))
    before = session.run([[[1, 2, 3, 4]]])[0]
    executed = session.nodes_executed

    def samples():
        yield from np.ones((255, 4), np.float32)
        yield from np.full((257, 4), -9, np.float32)  # The first full batch, and one more.
        eventually(marker.exists)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        nodestep.validate(session, samples(), np.zeros(MANY))
    assert session.nodes_executed - executed < 3 * (255 + 128)
    assert np.array_equal(session.get_output(), before)


def test_the_samples_may_come_from_the_session_itself(open_model):
    session, (samples, labels) = open_model(chain(3)), one_hot(520)

    def passed_through():
        for index, sample in enumerate(samples):
            if index in (511, 512):  # A full batch has just been sent.
                session.set_input(0, sample[None])
                assert np.array_equal(session.run()[0][0], sample + 3)
            yield sample

    assert nodestep.validate(session, passed_through(), labels).top1_accuracy == 1


@pytest.mark.parametrize(
    ("count", "size", "message"),
    [
        (0, 0, "takes 1 to 4,096 samples, not 0"),
        (2, 1000, "take 2,000 bytes, but 1,000 were given"),
        (2000, 2_000_000, "send fewer samples"),
        (2, 2000, "bytes other than 0 and 1"),
    ],
)
def test_a_request_that_does_not_fit_the_model_is_refused(open_model, count, size, message):
    model = ModelBuilder()
    x, y = model.input("x", (1000,), np.bool_), model.tensor("y", (1000,), np.bool_)
    model.node("LOGICAL_NOT", [x], [y])
    session = open_model(model.build([y]))
    data = bytes(size)[1:] + b"\2" * bool(size)
    request = data_sets_pb2.RunSamplesRequest(count=count, data=data)
    with pytest.raises(nodestep.UsageError, match=message):
        list(session.remote._lease.stream(request, data_sets_pb2.RunSamplesResponse))


def test_a_file_that_shrinks_while_it_is_read_is_reported(open_model, tmp_path):
    path = tmp_path / "samples.npy"
    np.save(path, np.zeros((100_000, 4), np.float32))
    data = load_samples(open_model(chain(1)).model, [str(path)])
    path.write_bytes(b"")
    with pytest.raises(nodestep.UsageError, match=r"samples\.npy is a damaged or truncated \.npy"):
        data[90_000].read()
