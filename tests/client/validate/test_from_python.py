import json
from collections import Counter

import numpy as np
import pytest

import nodestep
from support.quantized_pairs import images, onnxruntime_outputs, quantize, write_network
from support.servers import run_command
from support.tflite_builder import ModelBuilder


@pytest.fixture
def data(digits):
    return np.load(digits.parent / "samples.npz")["image"], np.load(digits.parent / "labels.npy")


def test_every_form_of_data_set_gives_the_same(open_model, digits, data):
    session, (stored, labels) = open_model(digits), data

    def refilling():
        buffer = np.empty_like(stored[:1])
        for buffer[0] in stored:
            yield buffer

    real = session.inputs[0].quantization.dequantize(stored)
    results = [
        nodestep.validate(session, stored, labels),
        nodestep.validate(session, {"image": stored}, np.eye(10)[labels]),
        nodestep.validate(session, refilling(), iter(labels)),
        nodestep.validate(session, real, labels.tolist(), against="reference"),
    ]
    tops = [int(session.run(each[None])[0].argmax()) for each in stored[::9]]
    for result in results:
        assert (result.correct, sum(each.correct for each in result.classes)) == (358, 358)
        assert [each["top"] for each in result.records()[::9]] == tops
    assert (results[0].agreement, results[-1].agreement) == (None, 1)


def test_bad_data_sets_are_refused(open_model, digits, data):
    session, stored, labels = open_model(digits), data[0][:6], data[1][:6]
    for arguments, message in [
        ((stored, labels[:5]), "5 labels for 6 samples"),
        ((map(np.copy, stored), labels[:5]), "more samples than the 5 labels"),
        ((map(np.copy, stored[:5]), labels), "6 labels for 5 samples"),
        ((stored, labels + 10), "class numbers from 0 to 9"),
        ((stored, ["cat"] * 6), "class numbers from 0 to 9"),
        ((stored + 128.0,), "outside the real range"),
        ((stored.astype(np.int64),), "int64"),
        ((zip(stored, labels, strict=True),), "labels separately"),
        (("samples.npz",), "load a file first"),
        (([],), "empty"),
    ]:
        with pytest.raises(nodestep.UsageError, match=message):
            nodestep.validate(session, *arguments)


def test_a_failure_in_the_middle_of_a_batch_names_its_sample(open_model):
    model = ModelBuilder()
    index, found = model.input("index", (1,), np.int32), model.tensor("found", (1,), np.float32)
    model.node("GATHER", [model.constant("table", np.float32([1, 2])), index], [found])
    samples = np.zeros((14, 1), np.int32)
    samples[11] = 9
    with pytest.raises(nodestep.TargetError, match=r"^in sample 11\b"):
        nodestep.validate(open_model(model.build([found])), samples)


def test_against_the_float_model(server, tmp_path):
    real = write_network(tmp_path / "float.onnx", outlier=100)
    damaged, samples = quantize(real, tmp_path / "int8.onnx"), images(40, seed=2)
    ours, theirs = (onnxruntime_outputs(each, samples).argmax(axis=1) for each in (damaged, real))
    labels = np.where(np.arange(40) % 4, theirs, 0)
    np.savez(tmp_path / "set.npz", x_test=samples, y_test=labels)
    arguments = [damaged, "-t", server.url, "-i", tmp_path / "set.npz", "--against", real]
    done = run_command("validate", *arguments, "--json", "--html", tmp_path / "page.html")
    assert done.returncode == 0, done.stderr

    result = json.loads(done.stdout)
    assert 0 < len(result["flipped"]) == np.sum(ours != theirs)
    assert result["agreement"] == np.mean(ours == theirs)
    assert result["top1_accuracy"] == np.mean(ours == labels)
    assert result["other_top1_accuracy"] == np.mean(theirs == labels)
    confusion = {(each["label"], each["top"]): each["samples"] for each in result["confusion"]}
    assert confusion == Counter(zip(labels, ours, strict=True))
    assert "Confusion matrix" in (tmp_path / "page.html").read_text()


@pytest.mark.slow
def test_the_float_model_gets_inputs_that_were_never_rounded(server, open_model, tmp_path):
    def relu(dtype, **encoding):
        model = ModelBuilder()
        x, y = (
            model.input("x", (1, 2), dtype, **encoding),
            model.tensor("y", (1, 2), dtype, **encoding),
        )
        model.node("RELU", [x], [y])
        path = tmp_path / f"{np.dtype(dtype)}.tflite"
        path.write_bytes(model.build([y]))
        return path

    # The input's steps are too coarse to tell the classes apart.
    coarse, real = relu(np.int8, scale=1.0), relu(np.float32)
    samples, labels = np.float32([[1.1, 1.3], [2.3, 2.1]] * 4), [1, 0] * 4
    session = open_model(coarse)
    result = nodestep.validate(session, samples, labels, against=real)
    assert (result.top1_accuracy, result.other_top1_accuracy) == (0.5, 1)

    np.savez(tmp_path / "set.npz", x_test=samples, y_test=labels)
    arguments = [coarse, "-t", server.url, "-i", tmp_path / "set.npz", "--against", real]
    done = run_command("validate", *arguments, "--quantize", "--json")
    assert json.loads(done.stdout)["other_top1_accuracy"] == 1

    ranking = nodestep.rank(session, samples, against=real)
    sqnr_db = 10 * np.log10(np.square(samples).sum() / np.square(samples % 1).sum())
    assert ranking.output_db == pytest.approx(sqnr_db, abs=0.01)
    assert f"the inputs alone brings the output down to {sqnr_db:.1f} dB" in "".join(ranking.notes)


def test_names_stay_text_in_a_notebook(open_model):
    model = ModelBuilder()
    x, y = model.input("x", (1, 4), np.float32), model.tensor("<img src=x>", (1, 4), np.float32)
    model.node("RELU", [x], [y])
    session = open_model(model.build([y]))
    session.run(np.ones((1, 4), np.float32))
    for result in (nodestep.compare(session), session.profile(repeat=1)):
        assert "&lt;img" in result._repr_html_() and "<img" not in result._repr_html_()
        assert result.records()[0]["name"] == "<img src=x>"
