"""Advice for TFLite's converter, with a min-max quantizer in its place and LiteRT as the judge."""

import ast
import json

import numpy as np
import pytest

import nodestep
from support.browser import running_browser
from support.litert_outputs import litert_outputs
from support.servers import run_command
from support.tflite_builder import ModelBuilder

WIDTH = 16


def weights(outlier=1):
    layers = np.float32(np.random.default_rng(0).normal(0, 0.35, (5, WIDTH, WIDTH)))
    layers[1, 0] = np.abs(layers[1, 0]) * outlier  # The next layer undoes it.
    layers[2, :, 0] /= outlier
    return layers


def draw(count, seed):
    return np.float32(np.random.default_rng(seed).uniform(0, 1, (count, 1, WIDTH)))


def activations(layers, samples):
    values = [samples]
    for layer in layers:
        values.append(np.maximum(values[-1] @ layer.T, 0))
    return values


def convert(layers, calibration=None, float_ends=False):
    model, dtype, grids = ModelBuilder(), np.float32, [{}] * (len(layers) + 1)
    if calibration is not None:
        peaks = [float(each.max()) for each in activations(layers, calibration)]
        dtype, grids = np.int8, [{"scale": peak / 255, "zero_point": -128} for peak in peaks]
    tensors = [model.tensor(f"t{k}", (1, WIDTH), dtype, **grid) for k, grid in enumerate(grids)]
    if float_ends:
        model.node("QUANTIZE", [model.input("x", (1, WIDTH))], tensors[:1])
    else:
        model.inputs.append(tensors[0])
    for k, layer in enumerate(layers):
        scales, per_channel = np.abs(layer).max(axis=1) / 127, {}
        if calibration is not None:
            layer = np.int8(np.rint(layer / scales[:, None]))
            per_channel = {"scale": scales.tolist(), "zero_point": [0] * WIDTH}
        operands = [tensors[k], model.constant(f"w{k}", layer, **per_channel), -1]
        model.node("FULLY_CONNECTED", operands, [tensors[k + 1]], fused_activation_function="RELU")
    if float_ends:
        model.node("DEQUANTIZE", tensors[-1:], [model.tensor("y", (1, WIDTH))])
    return model.build([len(model.tensors) - 1 if float_ends else tensors[-1]])


def sqnr_db(layers, calibration):
    unseen = draw(400, seed=3)
    model = convert(layers, calibration, float_ends=True)
    found = np.array(litert_outputs(model, [[each] for each in unseen]))[:, 0]
    true = activations(layers, unseen)[-1]
    return 10 * np.log10(np.square(true).sum() / np.square(found - true).sum())


@pytest.fixture
def advise(open_model):
    def run(layers, calibration, samples, float_ends):
        session = open_model(convert(layers, calibration, float_ends))
        ranking = nodestep.rank(session, samples, against=open_model(convert(layers)))
        for advice in ranking.advice:
            ast.parse(advice.code)
        return {advice.kind: advice for advice in ranking.advice}, ranking.notes[-1]

    return run


def spoiled():
    calibration = draw(200, seed=1)
    calibration[7] *= 20
    return calibration


@pytest.mark.slow
def test_a_new_calibration_comes_first_and_gains_what_was_promised(advise):
    layers, samples = weights(), draw(100, seed=2)
    advice, note = advise(layers, spoiled(), samples, float_ends=True)
    assert list(advice)[:2] == ["range", "int16"]
    assert "converter.representative_dataset" in advice["range"].code
    gain = sqnr_db(layers, samples) - sqnr_db(layers, spoiled())
    assert advice["range"].gain_db == pytest.approx(gain, abs=3)
    assert "can clip new ones" not in note
    assert "tf.int16" not in advice["int16"].code


@pytest.mark.slow
def test_integer_ends_become_16_bits_too(advise):
    advice, note = advise(weights(), spoiled(), draw(16, seed=2), float_ends=False)
    for end in ("input", "output"):
        assert f"converter.inference_{end}_type = tf.int16" in advice["int16"].code
    assert "only 16 samples can clip new ones" in note


@pytest.mark.slow
def test_the_deny_list_keeps_integer_ends(advise):
    advice, _ = advise(weights(outlier=40), draw(200, seed=1), draw(8, seed=2), float_ends=False)
    assert "fully_quantize=True" in advice["float"].code
    assert "t2" in advice["float"].nodes


@pytest.mark.slow
def test_the_page_shows_the_code_as_it_is_printed(server, tmp_path):
    (tmp_path / "float.tflite").write_bytes(convert(weights(outlier=40)))
    (tmp_path / "int8.tflite").write_bytes(convert(weights(outlier=40), draw(200, seed=1), True))
    np.save(tmp_path / "samples.npy", draw(8, seed=2))
    options = "--against", "float.tflite", "-i", "samples.npy", "--json", "--html", "page.html"
    done = run_command("compare", "int8.tflite", "-t", server.url, *options, cwd=tmp_path)
    code = [each["code"] for each in json.loads(done.stdout)["advice"]]
    assert "fully_quantize=False)\n" in code[0]
    with running_browser() as browser:
        browser.open(tmp_path / "page.html")
        assert browser.texts("pre") == code
