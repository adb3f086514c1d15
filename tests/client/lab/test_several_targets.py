"""Several targets and no cluster. The oracle is the same job on one target."""

import os

import numpy as np
import pytest

import nodestep
from support.boards import build_firmware, running_board
from support.lab_results import anonymous
from support.servers import ROOT, run_command, running_server

BUGGY = ROOT / "examples" / "buggy_conv.c"


@pytest.fixture(scope="module")
def images(digits):
    (array,) = np.load(digits.with_name("samples.npz")).values()
    return array[:40].reshape(40, *np.load(digits.with_name("seven.npy")).shape)


@pytest.mark.slow
def test_a_comparison_adds_up_to_that_of_one_target(trusting_server, digits, images):
    url = trusting_server.url
    with (
        nodestep.open(digits, url, kernels=BUGGY) as one,
        nodestep.open_lab(digits, [url, url], kernels=BUGGY) as lab,
    ):
        for options in ({"samples": list(images[:6])}, {"samples": 6, "first": True}):
            alone, shared = (nodestep.compare(each, **options) for each in (one, lab))
            assert shared.first_wrong == alone.first_wrong is not None
            assert anonymous(shared) == anonymous(alone)
        with pytest.raises(nodestep.UsageError, match="cannot be shared"):
            nodestep.compare(lab, samples=2, stream=True)


@pytest.mark.slow
def test_state_carries_over_on_one_target(server, shared):
    model = shared / "models" / "trained_lstm_int8.tflite"
    with nodestep.open(model, server.url) as one, nodestep.open_lab(model, [server.url] * 2) as lab:
        alone, together = (nodestep.compare(each, samples=4) for each in (one, lab))
    assert together.sequence_passes and anonymous(together) == anonymous(alone)
    assert f"Every other pass was made on {server.url} #" in together.notes[-1]


@pytest.mark.slow
def test_a_wrong_result_names_its_target(trusting_server, digits, images, tmp_path):
    """Both targets say the same of themselves, and one computes wrongly."""
    source = BUGGY.read_text().replace(
        "padding = zero_point", 'padding = getenv("BAD") ? 0 : zero_point'
    )
    kernels = tmp_path / "conv.c"
    kernels.write_text(f"#include <stdlib.h>\n{source}")
    with running_server("--allow-native-code", env={**os.environ, "BAD": "1"}) as bad:
        targets = [trusting_server.url, bad.url]
        with nodestep.open_lab(digits, targets, kernels=kernels, cflags="-DFIXED") as lab:
            validation = nodestep.validate(lab, np.concatenate([images] * 50))
            comparison = nodestep.compare(lab, samples=30, quick=True)
    assert {each.target for each in validation.outcomes if not each.agrees} == {bad.url}
    good = sum(each.target == trusting_server.url for each in validation.outcomes)
    assert f"On {trusting_server.url}: {good:,} samples, 0 differing" in validation.table()
    counts = comparison.nodes[comparison.first_wrong.index].findings[-1].partition(": ")[2]
    is_right = {each.split()[-1]: each.startswith("0 of") for each in counts.split(", ")}
    assert is_right == {trusting_server.url: True, bad.url: False}


@pytest.mark.slow
def test_boards_that_differ_and_boards_that_die(digits, images, tmp_path, caplog):
    usual = build_firmware("posix", tmp_path / "usual", "--model", digits)
    odd = build_firmware("posix", tmp_path / "odd", "--model", digits, "--kernels", BUGGY)
    with (
        running_board("posix", usual) as first,
        running_board("posix", usual) as second,
        running_board("posix", odd) as third,
    ):
        with pytest.raises(nodestep.UsageError, match=f"must be alike.* on {third.url}"):
            nodestep.open_lab(digits, [first.url, third.url])

        def killing(board):
            yield from images[:10]
            board.process.kill()
            # Until the loss is seen, since the other board might do all that is left.
            while "is lost" not in caplog.text:
                yield images[0]

        with nodestep.open_lab(
            digits, [f"{each.url}?timeout=2" for each in (first, second)]
        ) as lab:
            assert nodestep.validate(lab, killing(first)).agreement == 1
            assert f"{first.url}?timeout=2 is lost" in caplog.text
            second.process.kill()
            with pytest.raises(nodestep.LinkError, match="no target is left"):
                nodestep.validate(lab, images)


@pytest.mark.slow
def test_the_commands(trusting_server, digits, tmp_path):
    targets = ["-t", trusting_server.url] * 2
    files = ["--html", tmp_path / "page.html", "--reproduce", tmp_path / "test"]
    result = run_command("compare", digits, *targets, "--kernels", BUGGY, "--samples", 3, *files)
    assert result.returncode == 1 and "wrong samples: " in result.stdout
    assert (tmp_path / "test" / "build.sh").exists() and (tmp_path / "page.html").exists()
    result = run_command("sweep", *targets, "--op", "ADD", "--cases", 1, "--kernels", "reference")
    assert result.returncode == 0 and f"{trusting_server.url} #2" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["validate", "--stream"], "a stream cannot be shared"),
        (["compare", "--against", "local"], "against a target or a dump cannot be shared"),
        (["validate", "-t", "labgrid:///", "-t", "labgrid:///?pack=off"], "one board"),
    ],
)
@pytest.mark.slow
def test_what_cannot_be_shared_is_refused(digits, arguments, said):
    result = run_command(*arguments, digits, "-t", "local", "-t", "local")
    assert result.returncode == 2 and said in result.stderr
