"""`nodestep compare` and `nodestep validate`, as a user runs them."""

import json
import subprocess

import numpy as np
import pytest

import nodestep
from nodestep._compare import reproduce
from nodestep._validate.expected import SampleNames
from nodestep._validate.labels import read_labels
from nodestep_proto.support.folders import NODE_TEST
from nodestep_proto.support.rounding import Rules
from support.planted_faults import DIGITS, MODEL, digit_samples
from support.servers import ROOT, run_command

BUGGY = ROOT / "examples" / "buggy_conv.c"
DATA = ("-i", DIGITS / "samples.npz")


@pytest.mark.slow
def test_the_walk_through(tmp_path):
    arguments = "compare", MODEL, *DATA, "--samples", 16, "--kernels", BUGGY
    found = run_command(*arguments, "--reproduce", tmp_path / "test")
    assert found.returncode == 1
    ending = "First wrong: node 0 (CONV_2D 'conv')\nLikely cause: it pads with 0.\nNext step: Skip"
    assert ending in found.stdout.split("\n\n")[-1]
    assert "where: all four borders" in found.stdout
    assert max(map(len, found.stdout.splitlines()[2:])) <= 80

    for flags, status in (([], 1), (["-DFIXED"], 0)):
        subprocess.run(["sh", tmp_path / "test" / "build.sh", "-O0", *flags], check=True)
        assert subprocess.run([tmp_path / "test" / "node_test"]).returncode == status

    assert run_command(*arguments, "--reproduce", tmp_path / "test").returncode == 1
    (tmp_path / "test" / "build.sh").write_text("mine")
    again = run_command(*arguments, "--reproduce", tmp_path / "test")
    assert again.returncode == 2 and "edited or added there: build.sh" in again.stderr
    assert (tmp_path / "test" / "build.sh").read_text() == "mine"

    fixed = run_command(*arguments, "--cflags", "-DFIXED", "--json")
    result = json.loads(fixed.stdout)
    assert (fixed.returncode, result["first_wrong"], result["samples"]) == (0, None, 16)
    assert {node["verdict"] for node in result["nodes"]} == {"exact"}


@pytest.mark.slow
def test_a_fixed_kernel_passes_a_test_made_against_an_engine(tmp_path):
    options = "--kernels", BUGGY, "--against", "litert", "--html", tmp_path / "page.html"
    assert run_command("compare", MODEL, *options, "--reproduce", tmp_path / "t").returncode == 1
    subprocess.run(["sh", tmp_path / "t" / "build.sh", "-O0", "-DFIXED"], check=True)
    assert subprocess.run([tmp_path / "t" / "node_test"]).returncode == 0
    assert "random values (seed 0)" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("option", ["run --dump", "run --csv", "compare --html", "bench --save"])
def test_no_result_replaces_the_model(tmp_path, option):
    (model := tmp_path / "m.tflite").write_bytes(MODEL.read_bytes())
    result = run_command(*option.split(), "./m.tflite", model, cwd=tmp_path)
    assert (result.returncode, "would replace" in result.stderr) == (2, True)
    assert model.read_bytes() == MODEL.read_bytes()


@pytest.mark.slow
def test_a_built_in_kernel_is_reproduced_with_its_own_weights(open_model, tmp_path):
    session = open_model(MODEL)
    result = nodestep.compare(session).nodes[2]
    NODE_TEST.write(tmp_path, reproduce.test_sources(session, result, Rules()))
    subprocess.run(["sh", tmp_path / "build.sh", "-O0"], check=True)
    ran = subprocess.run([tmp_path / "node_test"], capture_output=True, text=True)
    assert (ran.returncode, ran.stdout.count("0 wrong values, 0 stray bytes")) == (0, 2)


@pytest.mark.slow
def test_a_dump_brings_its_own_inputs(server, tmp_path):
    common, dump = (MODEL, "-t", server.url), tmp_path / "seven.npz"
    run_command("run", *common, "-i", DIGITS / "seven.npy", "--dump", dump)
    assert run_command("compare", *common, "--against", dump).returncode == 0
    other = run_command("compare", *common, "--against", dump, "-i", DIGITS / "three.npy")
    assert other.returncode == 2 and "made from other inputs" in other.stderr and not other.stdout


@pytest.mark.slow
def test_another_target(server):
    result = run_command("compare", MODEL, "-t", server.url, "--against", "local", "--stress")
    assert result.returncode == 0 and "No node is wrong: 9 exact." in result.stdout


@pytest.mark.slow
def test_validate_reports_agreement_accuracy_and_the_worst(server, open_model, tmp_path):
    session, samples = open_model(MODEL), digit_samples(20)
    outputs = np.concatenate([session.run(each)[0] for each in samples])
    labels = outputs.argmax(axis=1)
    labels[[4, 5]] = (labels[[4, 5]] + 1) % 10
    for sample, by in ((3, 2), (7, 9)):
        outputs[sample, outputs[sample].argmin()] += by
    np.savez(tmp_path / "data.npz", image=np.concatenate([x for (x,) in samples]))
    np.save(tmp_path / "expected.npy", outputs)
    (tmp_path / "labels.txt").write_text("\n".join(map(str, labels)))
    arguments = "validate", MODEL, "-t", server.url, "-i", "data.npz", "--labels", "labels.txt"

    found = run_command(*arguments, "--expected", "expected.npy", "--json", cwd=tmp_path)
    result = json.loads(found.stdout)
    assert (found.returncode, result["agreement"], result["top1_accuracy"]) == (1, 0.9, 0.9)
    assert result["worst"][:2] == ["data.npz[7]", "data.npz[3]"]
    assert set(result["worst"][2:]) == {"data.npz[4]", "data.npz[5]"}
    assert all(each["seconds"] > 0 for each in result["samples"])

    allowed = run_command(*arguments, "--expected", "expected.npy", "--steps", 9, cwd=tmp_path)
    assert allowed.returncode == 0 and "Top-1 accuracy: 18 of 20 (90.0%)" in allowed.stdout
    assert run_command(*arguments, "--min-accuracy", 0.95, cwd=tmp_path).returncode == 1


def test_validate_runs_each_sample_once(open_model):
    session = open_model(MODEL)
    nodestep.validate(session, digit_samples(5))
    assert session.nodes_executed == 5 * len(session.nodes)


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("3\r\n\r\n7\r\n", [3, 7]),
        ("\ufefffile,label\nb.png,7\na.png,3\nc.png,0\n", [3, 7]),
        ("# by stem\na 3\nb 7.0", [3, 7]),
        ("3.000000000000000000e+00\n7.000000000000000000e+00\n", [3, 7]),
        ("class;file;fold\n7;b.png;1\n;;\n3;a.png;2\n", [3, 7]),
        ("3\n", "holds 1 labels for 2 samples"),
        ("3\n10\n", "has the label 10, but the classes are 0 to 9"),
        ("3\nseven\n", "line 2"),
        ("a.png,3\n", "no label for the sample 'b.png'"),
        ("a,3\nb,7\na,4\n", "line 3: 'a' already has another label"),
    ],
)
def test_label_files(text, outcome, open_model, tmp_path):
    path = tmp_path / "labels.csv"
    path.write_bytes(text.encode())
    arguments = open_model(MODEL).model, path, SampleNames(["a.png", "b.png"], is_folder=True)
    if isinstance(outcome, list):
        assert read_labels(*arguments) == outcome
    else:
        with pytest.raises(nodestep.UsageError, match=outcome):
            read_labels(*arguments)
