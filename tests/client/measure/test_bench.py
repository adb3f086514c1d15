import csv
import json
import os
import shutil

import pytest

from nodestep import UsageError
from nodestep._bench.baseline import read_baselines
from support.graphs import chain
from support.servers import run_command
from support.slow_kernels import spinning, wasteful_add

# Far beyond what a loaded machine does to the fastest of several repeats.
GATE = ("--fail-over", "2000%")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bench")
    (folder / "chain.tflite").write_bytes(chain(3, 256))
    return folder


@pytest.fixture(scope="module")
def bench(folder):
    return lambda *arguments: run_command("bench", "--repeat", 5, *arguments, cwd=folder)


@pytest.fixture(scope="module")
def saved(bench, folder, server):
    result = bench("chain.tflite", "-t", f"lab={server.url}", "--save", "base.json")
    assert result.returncode == 0, result.stderr
    return (folder / "base.json").read_text()


def flat(text):
    return " ".join(text.split())


def test_a_result_records_how_it_was_taken(saved, server, open_model):
    (result,) = json.loads(saved)["results"]
    assert result["target"]["url"] == server.url
    assert {"cpu", "compiler", "flags"} <= result["target"]["facts"].keys()
    assert result["model"]["digest"] == open_model(chain(3, 256)).model.digest
    assert (result["clock"]["name"], result["threads"]) == ("monotonic", 1)
    assert result["method"]["repeat"] == 5
    for node in result["nodes"]:
        assert "add" in node["kernel"]
        for timing in (node["alone"], node["in_sequence"], result["whole"]):
            assert timing["median_seconds"] == sorted(timing["results_seconds"])[2] > 0


@pytest.mark.slow
def test_a_slow_kernel_exits_1_though_another_target_fails(bench, saved, folder):
    kernel = wasteful_add(folder, 1, spinning(1_000_000))
    result = bench(
        *("chain.tflite", "-t", "lab=local", "-t", "broken=qemu:none", "--kernels", kernel),
        *("--baseline", "base.json", *GATE, "--csv", "slow.csv"),
    )
    assert result.returncode == 1
    assert "chain.tflite on broken: " in result.stderr
    assert result.stderr.count("measuring again") == 2
    assert "Slower: chain.tflite on lab: node 1 (ADD 'add1')" in flat(result.stdout)
    assert "1 of 3 kernels changed" in flat(result.stdout)
    assert max(map(len, result.stdout.splitlines())) <= 80
    rows = csv.DictReader((folder / "slow.csv").read_text().splitlines())
    assert [row["index"] for row in rows if row["verdict"] == "slower"] == ["", "1"]


@pytest.mark.slow
def test_baselines_are_matched_by_name_and_model(bench, saved, folder, server):
    shutil.copy(folder / "chain.tflite", folder / "renamed.tflite")
    (folder / "next").mkdir()
    (folder / "next" / "chain.tflite").write_bytes(chain(4, 256))
    (folder / "other.tflite").write_bytes(chain(2))
    models = "renamed.tflite", "next/chain.tflite", "other.tflite"
    result = bench(*models, "-t", f"lab={server.url}", "--baseline", "base.json", *GATE, "--json")
    assert result.returncode == 0
    renamed, grown, other = (each["baseline"] for each in json.loads(result.stdout)["results"])
    assert (renamed["status"], renamed["notes"]) == ("compared", [])
    assert grown["notes"] == [
        "the model's graph changed, so only the whole run is compared",
        "the outputs were not compared, since the model changed",
    ]
    assert other["status"] == "missing"


@pytest.mark.slow
def test_a_gate_that_cannot_compare_does_not_pass(bench, saved, folder, server):
    result = bench("chain.tflite", "-t", f"new={server.url}", "--baseline", "base.json", *GATE)
    assert result.returncode == 2
    assert "no target named 'new'; it has 'lab'" in flat(result.stdout)

    # As PowerShell would have written it.
    (folder / "48.json").write_text(saved.replace('"hz": 1000000000', '"hz": 48000000'), "utf-16")
    result = bench("chain.tflite", "-t", f"lab={server.url}", "--baseline", "48.json", *GATE)
    assert result.returncode == 2
    assert "the clock changed from monotonic at 48,000,000 Hz" in flat(result.stdout)


def test_prepare_runs_first_and_fails_only_its_own_target(bench, folder, server):
    script = (
        'printf "\\033[2Jflashing %s\\n" "$NODESTEP_BENCH_NAME"; '
        'test "$NODESTEP_BENCH_NAME" != bad && cp chain.tflite "$NODESTEP_BENCH_MODEL"'
    )
    targets = "-t", f"bad={server.url}", "-t", f"$(touch oops)={server.url}"
    result = bench("built.tflite", *targets, "--prepare", script, "--save", "part.json")
    assert result.returncode == 2
    assert "[bad] \\x1b[2Jflashing bad" in result.stderr
    assert "the --prepare command ended with status 1" in result.stderr
    document = json.loads((folder / "part.json").read_text())
    assert [each["target"]["name"] for each in document["results"]] == ["$(touch oops)"]
    assert [each["target"]["name"] for each in document["failures"]] == ["bad"]
    assert not (folder / "oops").exists()


@pytest.mark.slow
def test_what_a_target_prints_or_fails_with_stays_text(bench, folder):
    shouting = r'puts("\033[2J<b>"); if (call) return ns_fail(call, "\033]0;title");'
    kernel = wasteful_add(folder, 0, shouting, "#include <stdio.h>\n")
    result = bench("chain.tflite", "--kernels", kernel)
    assert result.returncode == 2
    assert "\\x1b[2J<b>" in result.stderr
    assert "\\x1b]0;title" in result.stderr
    assert "\x1b" not in result.stderr


@pytest.mark.slow
def test_targets_run_side_by_side(bench, folder, server):
    """Each end of a named pipe waits for the other, so in turn this would never finish."""
    os.mkfifo(folder / "pipe")
    script = 'if [ "$NODESTEP_BENCH_NAME" = a ]; then echo > pipe; else cat pipe; fi'
    targets = "-t", f"a={server.url}", "-t", "b=local"
    arguments = "bench", "chain.tflite", *targets, "--prepare", script
    assert run_command(*arguments, cwd=folder, timeout=120).returncode == 0


def test_no_result_leaves_the_old_baseline(bench, saved, folder, server):
    assert bench("absent.tflite", "-t", server.url, "--save", "base.json").returncode == 2
    assert (folder / "base.json").read_text() == saved


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--fail-over", "5%"], "needs a --baseline"),
        (["--baseline", "base.json", "--fail-over", "0.05"], "not a percentage"),
        (["-t", "local", "-t", "local"], "two targets are named 'local'"),
        (["--save", "nowhere/base.json"], "there is no folder 'nowhere'"),
        (["--max-time", "5"], "not a time with its unit"),
        (["--max-time", "0ms"], "not a time with its unit"),
        (["--max-time", "5ms", "--max-time", "1s"], "at most one time"),
        (["--max-arena", "lots"], "not a size"),
        (["--baseline", "absent.json"], "cannot read the baseline"),
    ],
)
def test_bad_arguments(bench, arguments, message):
    result = bench("chain.tflite", *arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("{", "", "is not JSON"),
        ("nodestep-bench", "other", "is not a baseline"),
        ('"format_version": 1', '"format_version": 2', "format version 2"),
        ('"whole"', '"hole"', "'whole' is missing"),
        ('"results_seconds": [', '"results_seconds": [NaN, ', "are not times"),
        ('"mean_seconds": [', '"mean_seconds": [0, ', "are not times"),
        ('"values": [', '"values": [null, ', "is damaged"),
        ('"nodes": [', '"nodes": [3, ', "is damaged"),
    ],
)
def test_damaged_baselines(saved, tmp_path, old, new, message):

    (tmp_path / "base.json").write_text(saved.replace(old, new, 1))
    with pytest.raises(UsageError, match=message):
        read_baselines(str(tmp_path / "base.json"))
