"""What a page must say to someone who has not seen the terminal."""

import numpy as np
import pytest

from support.pages import first_view
from support.planted_faults import DIGITS, MODEL
from support.servers import ROOT, run_command

pytestmark = pytest.mark.slow


@pytest.fixture
def page_of(tmp_path):
    def run(*arguments, status):
        result = run_command(*arguments, "--html", tmp_path / "page.html")
        assert result.returncode == status, result.stderr
        return first_view(tmp_path / "page.html")

    return run


def column(view, label):
    return next(each["texts"] for each in view["columns"] if each["label"] == label)


def test_the_cause_and_the_next_step(page_of):
    view = page_of("compare", MODEL, "--kernels", ROOT / "examples" / "buggy_conv.c", status=1)
    said = dict(view["verdict"])
    assert (view["tone"], said["First wrong"]) == ("bad", "node 0 (CONV_2D 'conv')")
    assert said["Likely cause"] == "it pads with 0."
    assert said["Next step"].startswith("Skip the taps that lie outside the image")
    assert any(note.startswith("Also run: memory checks") for note in view["notes"])


def test_the_engine_and_the_outputs(page_of):
    view = page_of("run", MODEL, "-i", DIGITS / "seven.npy", "--engine", "litert", status=0)
    assert view["setup"]["engine"].startswith("litert ")
    assert view["setup"]["inputs"].endswith("seven.npy")
    assert view["listings"][0][-1].strip() == "largest at index 7"
    assert "arena" not in view["figures"]


def test_an_error_that_a_log_cannot_show_is_not_zero(page_of, server, shared):
    logs = shared / "cases" / "logs"
    options = "-t", server.url, "--log", logs / "drift.log", "-i", logs / "image.npy"
    view = page_of("compare", logs / "image.tflite", *options, status=1)
    assert column(view, "verdict") == ["exact", "exact", "wrong", "unchecked"]
    assert column(view, "own max") == ["0", "0", "", ""]
    own = view["charts"][0]["series"][0]["values"]
    assert [each is None for each in own] == [False, False, True, True]


def test_a_validation_that_fails_does_not_look_healthy(page_of, server, tmp_path):
    np.save(tmp_path / "labels.npy", (np.load(DIGITS / "labels.npy") + 1) % 10)
    data = "-i", DIGITS / "samples.npz", "--labels", tmp_path / "labels.npy"
    view = page_of("validate", MODEL, "-t", server.url, *data, "--min-accuracy", 0.9, status=1)
    assert view["tone"] == "bad"
    assert [text for _, text in view["verdict"]] == [
        "The accuracy is below 0.9.",
        "The outputs agree with reference in every sample.",
    ]
