import json

import numpy as np
import pytest

import nodestep
from nodestep._bench.baseline import read_baselines
from nodestep._bench.measuring import Plan, run_jobs
from nodestep._bench.results import Budgets, Job
from nodestep._cli._options import InputOptions
from nodestep._open_options import OpenOptions
from support.graphs import chain
from support.servers import run_command, running_server
from support.slow_kernels import spinning, wasteful_add
from support.tools import M4

pytestmark = pytest.mark.needs(M4)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, server):
    """Holds a model, and its baseline from two servers and a board."""
    folder = tmp_path_factory.mktemp("boards")
    (folder / "chain.tflite").write_bytes(chain(4, 32))
    with running_server() as second:
        targets = "-t", f"one={server.url}", "-t", f"two={second.url}", "-t", f"m4={M4}"
        result = run_command("bench", "chain.tflite", *targets, "--save", "base.json", cwd=folder)
    assert result.returncode == 0, result.stderr
    assert "Emulated instructions are not cycles" in " ".join(result.stdout.split())
    return folder


def test_two_servers_and_a_board_in_one_command(folder):
    one, two, board = json.loads((folder / "base.json").read_text())["results"]
    assert [each["target"]["name"] for each in (one, two, board)] == ["one", "two", "m4"]
    assert [each["clock"]["virtual"] for each in (one, two, board)] == [False, False, True]
    assert board["target"]["facts"]["cpu"] == "cortex-m4"
    # Three ways of counting, which have to agree where nothing is left to chance.
    total = pytest.approx(board["whole"]["instructions"], abs=8)
    for method in ("alone", "in_sequence"):
        assert sum(node[method]["instructions"] for node in board["nodes"]) == total


def test_a_slow_kernel_trips_the_gate_at_its_node(folder):
    kernel = wasteful_add(folder, 2, spinning(500))
    gate = "--baseline", "base.json", "--fail-over", "5%", "--json"
    result = run_command(
        "bench", "chain.tflite", "-t", f"m4={M4}", "--kernels", kernel, *gate, cwd=folder
    )
    assert result.returncode == 1
    assert json.loads(result.stdout)["results"][0]["baseline"]["slower_nodes"] == [2]


def test_twenty_unchanged_runs_never_trip_it(folder):
    baselines = read_baselines(str(folder / "base.json"))
    plan = Plan(
        InputOptions((), 0), OpenOptions(), 1, None, None, 0, None, baselines, 0.01, Budgets()
    )
    with running_server("--target", M4) as lab:
        job = Job("m4", lab.url, str(folder / "chain.tflite"))
        for _ in range(20):
            report = run_jobs([job], plan, in_turn=False)
            (result,) = report.results
            assert [change.verdict for change in result.check.nodes] == ["fine"] * 4
            assert report.passed


@pytest.mark.parametrize("target", ["local", M4])
def test_stack_is_measured_per_node(tmp_path, target):
    hog = "volatile char frame[2000]; for (int i = 0; i < 2000; i++) frame[i] = 1; (void)frame;"
    with nodestep.open(chain(3), target, kernels=wasteful_add(tmp_path, 1, hog)) as session:
        session.set_input(0, np.ones((1, 4), np.float32))
        wanted = ["stack", "instructions"] if target == M4 else ["stack"]
        profile = session.profile(wanted, repeat=1)
    first, hogging, last = profile.counts["stack"]
    assert first == last < 2000 <= hogging < 3000
    if target == M4:
        assert profile.counts["instructions"] == tuple(t.instructions for t in profile.timings)
