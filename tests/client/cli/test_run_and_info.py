import csv
import json
import subprocess
import sys

import numpy as np
import pytest

from support.graphs import ToyGraph
from support.servers import ROOT, run_command

A, B = np.float32([[1, 2]]), np.float32([[10, 20]])
HOSTILE_NAME = "=cmd|\x1b[2J\n" + "long/" * 30


@pytest.fixture
def model(tmp_path):
    graph = ToyGraph()
    total = graph.add(HOSTILE_NAME, graph.input("a", (1, 2)), graph.input("b=", (1, 2)))
    (tmp_path / "sum.tflite").write_bytes(graph.build(graph.add("out", total, graph.inputs[0])))
    np.save(tmp_path / "a.npy", A)
    np.save(tmp_path / "b.npy", B)
    return tmp_path / "sum.tflite"


@pytest.fixture
def run(model, server):
    return lambda *arguments: run_command(
        "run", model, "-t", server.url, *arguments, cwd=model.parent
    )


def test_the_example_on_the_private_server(digits):
    result = run_command("run", digits, "-i", digits.with_name("seven.npy"))
    assert result.returncode == 0
    assert "largest at index 7" in result.stdout
    assert "measured whole run" in result.stdout
    header = next(line for line in result.stdout.splitlines() if "operator" in line).split()
    assert header == [
        "#",
        "node",
        "operator",
        "kernel",
        "time",
        "share",
        "shape",
        "inputs",
        "outputs",
    ]


def test_the_stepping_example():
    script = ROOT / "examples" / "step_through.py"
    output = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert "The digit is 7" in output.stdout


@pytest.mark.slow
def test_random_inputs_are_seeded_and_announced(run):
    assert "random values (seed 0)" in run().stdout
    assert (
        json.loads(run("--json").stdout)["outputs"] == json.loads(run("--json").stdout)["outputs"]
    )


@pytest.mark.slow
def test_every_way_to_give_inputs(run, tmp_path):
    np.savez(tmp_path / "named.npz", **{"b=": B, "a": A})
    np.savez_compressed(tmp_path / "ordered.npz", A.astype(">f4"), np.asfortranarray(B))
    np.save(tmp_path / "loose.npy", [1, 2])
    assert run("-i", "a.npy", "-i", "b.npy", "--dump", "dump.npz").returncode == 0
    for arguments in (
        ["b==b.npy", "a.npy"],
        ["1=b.npy", "0=loose.npy"],
        ["named.npz"],
        ["ordered.npz"],
        ["dump.npz"],
    ):
        result = run("--json", *(f"-i{each}" for each in arguments))
        assert json.loads(result.stdout)["outputs"][0]["values"] == [[12, 24]]
    with np.load(tmp_path / "dump.npz") as dump:
        assert json.loads(dump["nodestep"].item())["format_version"] == 1
        assert dump["0:0"].tolist() == [[11, 22]]


@pytest.mark.slow
def test_bad_inputs_are_one_line_each(run, tmp_path):
    np.save(tmp_path / "lossy.npy", [[0.1, 0.2]])
    np.save(tmp_path / "pickled.npy", np.array([{}]))
    np.savez(tmp_path / "other.npz", a=A, c=B)
    (tmp_path / "cut.npy").write_bytes((tmp_path / "a.npy").read_bytes()[:-1])
    for arguments, message in [
        (["a.npy"], "no value was given for input 'b='"),
        (["a.npy", "lossy.npy"], "lossy.npy: input 1 ('b=') is float32[1, 2]"),
        (["pickled.npy"], "never loaded"),
        (["cut.npy"], "cut.npy is damaged or cut short"),
        (["other.npz"], "holds 'a', 'c', but the model's inputs are"),
        (["c=a.npy"], "no input named 'c'"),
        (["absent.npy"], "cannot read the input absent.npy"),
    ]:
        result = run(*(f"-i{each}" for each in arguments))
        assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
        assert message in result.stderr


@pytest.mark.slow
def test_missing_and_truncated_models(run, model):
    model.write_bytes(model.read_bytes()[:200])
    result = run()
    assert result.returncode == 2
    assert "truncated" in result.stderr
    model.unlink()
    assert "cannot read the model" in run().stderr


@pytest.mark.slow
def test_names_stay_text_and_tables_fit(run, model, server, open_model):
    for output in (run().stdout, run_command("info", model, "-t", server.url).stdout):
        assert "\x1b" not in output
        assert max(map(len, output.splitlines())) <= 80
    session = open_model(model)
    session.run([A, B])
    rows = list(csv.DictReader(session.profile().csv().splitlines()))
    assert [row["name"][:6] for row in rows] == ["'=cmd|", "out"]


def test_info_gives_the_plan(model, server, open_model):
    info = json.loads(run_command("info", model, "-t", server.url, "--json").stdout)
    assert [node["name"] for node in info["nodes"]] == [HOSTILE_NAME, "out"]
    top = max(tensor["arena_offset"] + tensor["bytes"] for tensor in info["tensors"])
    assert top == info["model"]["arena_bytes"] == open_model(model).arena_bytes
