"""`bench` with several configurations, with a renamed model, and with no target at all."""

import json
import shutil

import pytest

from support.servers import ROOT, run_command

QUICK = "--repeat", 2, "--min-repeat-ms", 0


@pytest.fixture(scope="module")
def measured(tmp_path_factory, server, digits):
    folder = tmp_path_factory.mktemp("configured")
    shutil.copy(digits, folder / "old.tflite")
    configurations = "--config", "plain=--kernels reference", "--config", "two=--threads 2"
    arguments = "old.tflite", "-t", f"lab={server.url}", *configurations, "--save", "a.json"
    result = run_command("bench", *arguments, *QUICK, "--csv", "a.csv", cwd=folder)
    assert result.returncode == 0, result.stderr
    return folder, result.stdout


def test_each_configuration_gets_its_own_options_and_a_column(measured):
    folder, text = measured
    plain, two = json.loads((folder / "a.json").read_text())["results"]
    assert [each["target"]["name"] for each in (plain, two)] == ["lab/plain", "lab/two"]
    assert (plain["threads"], two["threads"]) == (1, 2)
    assert {node["kernel"].partition("/")[0] for node in plain["nodes"]} <= {"reference", ""}
    assert "# operator lab/plain lab/two" in " ".join(text.split())


def test_saved_results_are_shown_as_they_were_when_measured(measured):
    folder, text = measured
    files = "--csv", "b.csv", "--html", "b.html", "--chrome-trace", "b.json"
    result = run_command("bench", "--load", "a.json", *files, cwd=folder)
    assert result.returncode == 0
    assert result.stdout.splitlines()[1:] == text.splitlines()[1:]
    assert (folder / "b.csv").read_text() == (folder / "a.csv").read_text()
    assert "B live" not in (folder / "b.html").read_text()
    assert "live bytes" not in (folder / "b.json").read_text()


def test_a_saved_failure_is_not_hidden_by_the_earlier_result_that_was_kept(measured):
    folder, _ = measured
    document = json.loads((folder / "a.json").read_text())
    target = document["results"][0]["target"]
    document["failures"] = [{"target": target, "model": {"path": "old.tflite"}, "error": "no link"}]
    (folder / "failed.json").write_text(json.dumps(document))
    result = run_command("bench", "--load", "failed.json", "--max-time", "1000s", cwd=folder)
    assert (result.returncode, "Within budget" in result.stdout) == (2, False)
    assert "old.tflite on lab/plain: no link" in result.stderr


def test_saving_does_not_replace_a_baseline_that_it_cannot_read(measured):
    folder, _ = measured
    merged = (folder / "a.json").read_text() + ">>>>>>> theirs\n"
    (folder / "merged.json").write_text(merged)
    result = run_command("bench", "old.tflite", "--save", "merged.json", cwd=folder)
    assert (result.returncode, (folder / "merged.json").read_text()) == (2, merged)
    assert "would lose its entries" in result.stderr


def test_two_saved_files_are_gated_and_a_renamed_model_is_paired_when_told(measured):
    folder, _ = measured
    document = json.loads((folder / "a.json").read_text())
    for entry in document["results"]:
        entry["model"] |= {"name": "new.tflite", "path": "new.tflite", "digest": "0" * 64}
        entry["whole"]["results_seconds"], entry["yardstick"] = [3600.0], None
    (folder / "new.json").write_text(json.dumps(document))
    gate = "bench", "--load", "new.json", "--baseline", "a.json", "--fail-over", "5%", "--brief"
    assert run_command(*gate, cwd=folder).returncode == 2
    result = run_command(*gate, "--renamed", "old.tflite=new.tflite", cwd=folder)
    assert result.returncode == 1
    assert "Slower: new.tflite on lab/two: the whole run" in result.stdout


def test_a_benchmark_of_the_first_release_is_shown():
    saved = ROOT / "tests/formats/version_1/bench.json"
    result = run_command("bench", "--load", saved, "--baseline", saved, "--fail-over", "1%")
    assert (result.returncode, result.stdout.splitlines()[-1]) == (0, "No regression over 1%.")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--load", "a.json", "--threads", 2], "takes no --threads"),
        (["--load", "a.json", "--baseline", "a.json", "--renamed", "x=y"], "no model 'x'"),
        (["old.tflite", "--config", "a=--repeat 3"], "in 'a': No such option"),
    ],
)
def test_options_that_cannot_apply_are_refused(measured, arguments, message):
    result = run_command("bench", *arguments, cwd=measured[0])
    assert result.returncode == 2
    assert message in result.stderr
