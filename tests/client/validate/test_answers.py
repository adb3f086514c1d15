"""`validate` pairs each sample with its own answer, or refuses and says how to."""

import numpy as np
import pytest

from support.planted_faults import DIGITS, MODEL, digit_samples
from support.servers import run_command

COUNT = 12
LABELS = np.load(DIGITS / "labels.npy")[:COUNT]
AS_TEXT = sorted(range(COUNT), key=str)
ALL_RIGHT = f"Top-1 accuracy: {COUNT} of {COUNT}"


@pytest.fixture
def validate(server, tmp_path):
    (tmp_path / "set").mkdir()
    for index, (sample,) in enumerate(digit_samples(COUNT)):
        np.save(tmp_path / "set" / f"{index}.npy", sample)
    return lambda *options: run_command(
        "validate", MODEL, "-t", server.url, "-i", "set", *options, cwd=tmp_path
    )


@pytest.mark.slow
def test_a_plain_list_needs_an_order_where_there_are_two(validate, tmp_path):
    np.savetxt(tmp_path / "text.txt", LABELS[AS_TEXT], "%d")
    np.save(tmp_path / "numeric.npy", LABELS)
    for name, order in [("text.txt", "text"), ("numeric.npy", "numeric")]:
        refused = validate("--labels", name)
        assert refused.returncode == 2 and "'10.npy' before '2.npy'" in refused.stderr
        assert f"--order {order}" in refused.stderr
        report = validate("--labels", name, "--order", order).stdout
        assert ALL_RIGHT in report
        assert "First labels: 0.npy is {}, 1.npy is {}, 2.npy is {}".format(*LABELS) in report


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("row,label,path", "{row},{label},data/set/{index}.npy"),
        ("sep=;\nTest set;;\n;class;where", "{row};{label};C:\\set\\{index}.npy"),
        ("index,id,label", "{row},{index},{label}"),
    ],
)
def test_a_table_is_paired_by_its_names(header, line, validate, tmp_path):
    lines = [line.format(row=row, index=at, label=LABELS[at]) for row, at in enumerate(AS_TEXT)]
    (tmp_path / "labels.csv").write_text("\n".join([header, *lines]))
    assert ALL_RIGHT in validate("--labels", "labels.csv").stdout


def test_row_numbers_never_stand_in_for_names_that_do_not_match(validate, tmp_path):
    lines = [f"{row},{label},other{row}.png" for row, label in enumerate(LABELS)]
    (tmp_path / "labels.csv").write_text("\n".join(["row,label,path", *lines]))
    assert "no label for the sample '0.npy'" in validate("--labels", "labels.csv").stderr


@pytest.mark.slow
def test_expected_values_are_not_clipped_or_ordered_by_a_guess(validate, open_model, tmp_path):
    session = open_model(MODEL)
    stored = np.concatenate([session.run(each)[0] for each in digit_samples(COUNT)])[AS_TEXT]
    real = session.outputs[0].quantization.dequantize(stored)
    assert (stored == -128).any()
    np.save(tmp_path / "real.npy", np.where(stored == -128, real - 100, real))
    np.save(tmp_path / "floats.npy", np.float32(stored))
    np.save(tmp_path / "stored.npy", stored)

    assert "Add --order text" in validate("--expected", "stored.npy").stderr
    in_order = "--order", "text", "--expected"
    assert "Add --clip-expected" in validate(*in_order, "real.npy").stderr
    assert validate(*in_order, "real.npy", "--clip-expected").returncode == 0
    assert "save them as int8" in validate(*in_order, "floats.npy").stderr
    assert validate(*in_order, "stored.npy").returncode == 0
