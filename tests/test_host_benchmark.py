"""What benchmarks/host_kernels.py races, and what it reports. No time is judged."""

import importlib
import shutil
from pathlib import Path

import pytest

import nodestep

ROOT = Path(__file__).resolve().parents[1]
DIGITS = ROOT / "examples" / "digits" / "digits.tflite"


@pytest.fixture
def benchmark(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("host_kernels")


@pytest.mark.slow
def test_a_folder_gives_a_row_for_each_model_and_says_what_was_not_raced(benchmark, tmp_path):
    shutil.copy(DIGITS, tmp_path)
    (tmp_path / "cut.tflite").write_bytes(DIGITS.read_bytes()[:100])
    cut, digits, nowhere, mean = benchmark.measure([tmp_path, tmp_path / "nowhere"], seconds=0)
    assert (cut.name, cut.ratio) == ("cut / LiteRT", None)
    assert "damaged" in cut.detail
    assert (digits.name, digits.limit) == ("digits / LiteRT", 1.1)
    assert "CONV_2D" in digits.detail
    assert nowhere.ratio is None
    assert "no .tflite file" in nowhere.detail
    assert (mean.ratio, mean.detail) == (pytest.approx(digits.ratio), "1 of 2 models")


@pytest.mark.slow
def test_sides_that_compute_different_things_are_not_raced(benchmark):
    with nodestep.open(DIGITS, kernels=ROOT / "examples" / "buggy_conv.c") as session:
        benchmark.random_inputs(session)
        with pytest.raises(benchmark.CannotRaceError, match=r"differ at node \d+ \(CONV_2D\)"):
            benchmark.require_same_results(session)


def test_the_mean_is_geometric_and_leaves_out_what_was_not_raced(benchmark, capsys):
    rows = [benchmark.Row("a", ratio, 1.1, "why") for ratio in (0.5, None, 8)]
    benchmark.show([*rows, benchmark.geometric_mean(rows)])
    assert [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()] == [
        "a 0.50 at most 1.1 why",
        "a not measured: why",
        "a 8.00 BEHIND 1.1 why",
        "Geometric mean / LiteRT 2.00 BEHIND 0.9 2 of 3 models",
    ]
