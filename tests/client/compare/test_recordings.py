"""What a dump or a log may hold that must not pass for a healthy pass."""

import logging
import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nodestep
from nodestep._compare import log_report
from nodestep._compare.against import open_other
from nodestep._compare.compare import Plan
from nodestep._compare.data_sets import recorded_sample
from nodestep._compare.logs import compare_log
from nodestep._compare.two_dumps import compare_dumps
from nodestep._recordings.tap_logs import read_log
from nodestep._shell.dumps import DumpShell
from support.graphs import chain
from support.servers import ROOT
from support.tap_logs import tap_log

X = np.arange(8, dtype=np.float32).reshape(1, 8)
ADD = """#include "nodestep/user_kernel.h"
static ns_status add(const ns_call *call) {
    const float *x = ns_input(call, 0).data;
    for (int k = 0; k < 8; k++) ((float *)ns_output(call, 0).data)[k] = x[k] + 1;
    return NS_OK;
}
NS_USER_KERNEL(add, .op = "ADD");
"""


@pytest.fixture(scope="module")
def session(tmp_path_factory, trusting_server):
    source = tmp_path_factory.mktemp("kernel") / "add.c"
    source.write_text(ADD)
    with nodestep.open(chain(3, size=8), trusting_server.url, kernels=source) as session:
        yield session


@pytest.fixture
def healthy(session, tmp_path):
    session.run([X])
    session.dump(tmp_path / "healthy.npz")
    return tmp_path / "healthy.npz"


@pytest.fixture
def replaced(session, tmp_path):
    session.set_input(0, X)
    session.set_node_output(1, 0, 100 + X)
    session.dump(tmp_path / "replaced.npz")
    return tmp_path / "replaced.npz"


def with_other(dump, key):
    arrays = dict(np.load(dump))
    np.savez(dump.with_name("changed.npz"), **arrays | {key: arrays[key] + 50})
    return dump.with_name("changed.npz")


def verdicts(comparison):
    return [each.verdict for each in comparison.nodes]


def test_a_node_whose_output_is_replaced_is_neither_blamed_nor_cleared(session, replaced):
    comparison = nodestep.compare(session, replaced, quick=True)
    assert verdicts(comparison) == ["exact", "unchecked", "exact"]
    assert comparison.unchecked == session.nodes[1:2]


def test_two_dumps_of_one_kernel_that_differ_are_wrong(session, healthy):
    comparison = compare_dumps(session.model, with_other(healthy, "1:0"), healthy, Plan())
    assert verdicts(comparison)[:2] == ["unchecked", "wrong"]


def test_an_output_that_was_overwritten_is_kept_as_the_pass_left_it(open_model, tmp_path):
    session, healthy = open_model(chain(3, size=8)), tmp_path / "healthy.npz"
    session.run([X])
    session.dump(healthy)
    changed = with_other(healthy, "output:0")
    dump = nodestep.load(changed)
    assert_array_equal(dump.get_output(), X + 53)
    assert_array_equal(dump.get_node_output(2), X + 3)
    assert nodestep.validate(session, [X], against=changed).agreeing == 0
    assert compare_dumps(session.model, healthy, changed, Plan()).unchecked == session.nodes[2:]


def test_the_shell_says_that_a_dumps_state_is_not_that_at_the_end(capsys):
    dump = nodestep.load(ROOT / "tests/formats/version_2/stateful_dump.npz")
    DumpShell(dump).execute("print state0")
    assert "the state that its pass began with" in capsys.readouterr().out


def judged(session, against, text, folder, samples=()):
    (folder / "uart.log").write_text(text)
    log = read_log(str(folder / "uart.log"), session.model, 1)
    with open_other(session, against) as other:
        return compare_log(session, other, log, samples, Plan())


OUTPUTS = [[X + 1], [X + 2], [X + 3]]


def test_a_log_is_not_held_against_a_pass_that_began_otherwise(session, replaced, tmp_path):
    with pytest.raises(nodestep.UsageError, match="different state or replacements"):
        judged(session, replaced, tap_log([X], OUTPUTS), tmp_path)


def test_ticks_of_different_clocks_are_not_mixed(session, tmp_path):
    fast = tap_log([X], OUTPUTS, rate=1_000_000, ticks=2000)
    slow = tap_log([X], OUTPUTS, rate=1000, ticks=2)
    result = judged(session, "reference", fast + slow, tmp_path)
    assert result.ticks[0] / result.ticks_per_second == 0.002


def test_a_wrong_input_is_named_beside_a_node_without_a_verdict(session, tmp_path):
    log = tap_log([X + 128], OUTPUTS, whole=())
    result = judged(session, "reference", log, tmp_path, recorded_sample("x", [X]))
    assert result.differing
    assert "off by 128" in " ".join(log_report.as_text(result).split())


@pytest.fixture
def live_log(session):
    """Reads one run from a serial port, on which the text arrives at once."""
    (board, port), notices = os.openpty(), logging.getLogger("nodestep")

    def read(text):
        def answer(record):  # Opening the port drops what came before.
            return "Listening" not in record.getMessage() or os.write(board, text.encode())

        notices.addFilter(answer)
        try:
            return read_log(f"serial://{os.ttyname(port)}", session.model, 1)
        finally:
            notices.removeFilter(answer)

    yield read
    os.close(board)
    os.close(port)


def test_a_port_is_not_read_into_the_next_run(live_log):
    log = live_log(tap_log([X], OUTPUTS) + tap_log([X], OUTPUTS[:1], run=2))
    assert [run.number for run in log.runs] == [1]


def test_a_port_whose_runs_never_end_is_not_read_for_ever(live_log):
    log = live_log("".join(tap_log([X], OUTPUTS[:2], run, whole=()) for run in range(1, 9)))
    assert [run.number for run in log.runs] == [1, 2, 3, 4]
