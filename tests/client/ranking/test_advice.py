import numpy as np
import pytest
from onnxruntime.quantization import QuantType

import nodestep
from support.quantized_pairs import images, quantize, sqnr_db, write_network


def spoiled(name, high):
    span = {"rmin": np.float32(0), "rmax": np.float32(high)}
    return {"per_channel": True, "extra_options": {"TensorQuantOverrides": {name: [span]}}}


DAMAGE = {
    "per-tensor weights": ({"spread": 40}, {}, "per_channel", "conv7"),
    "a wide range": ({}, spoiled("relu4:0", 150), "range", "conv3"),
    "a narrow range before a pool": ({}, spoiled("relu1:0", 0.5), "range", "conv0"),
    "an outlier channel": ({"outlier": 40}, {"per_channel": True}, "float", "conv5"),
}


@pytest.mark.slow
@pytest.mark.parametrize("damage", DAMAGE)
def test_the_real_quantizer_gains_what_the_advice_promised(open_model, tmp_path, damage):
    network, options, kind, culprit = DAMAGE[damage]
    real = write_network(tmp_path / "float.onnx", **network)
    damaged = quantize(real, tmp_path / "damaged.onnx", **options)
    ranking = nodestep.rank(open_model(damaged), images(16, seed=2), against=real)
    assert (ranking.advice[0].kind, ranking.layers[0].node.name) == (kind, culprit)
    worst = ranking.layers[0]
    assert (worst.output_range_db < worst.weights_db) == (kind == "range")
    assert ranking.output_db == pytest.approx(sqnr_db(damaged, real, images(16, seed=2)), abs=0.5)

    unseen = images(64, seed=3)
    for advice in ranking.advice:
        followed = eval(f"dict({advice.code})", {"np": np, "QuantType": QuantType})
        mended = quantize(real, tmp_path / "mended.onnx", **options | followed)
        gain = sqnr_db(mended, real, unseen) - sqnr_db(damaged, real, unseen)
        print(f"{advice.kind}: promised {advice.gain_db:.1f} dB, gained {gain:.1f}")
        assert gain == pytest.approx(advice.gain_db, abs=3)


@pytest.mark.slow
def test_a_healthy_model_gets_no_advice(open_model, tmp_path):
    real = write_network(tmp_path / "float.onnx")
    session = open_model(quantize(real, tmp_path / "int8.onnx", per_channel=True))
    ranking = nodestep.rank(session, iter(images(16, seed=2)), against=real)
    assert ranking.advice == ()
    assert "none gains enough" in ranking.table()


@pytest.mark.slow
def test_an_error_that_is_not_rounding_gets_no_advice(open_model, tmp_path):
    real, other = (write_network(tmp_path / f"{k}.onnx", outlier=k) for k in (1, -1))
    session = open_model(quantize(other, tmp_path / "int8.onnx"))
    ranking = nodestep.rank(session, images(8, seed=2), against=open_model(real))
    assert ranking.advice == ()
    assert "rounding does not explain the error" in ranking.notes[-1]


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"reduce_range": True}, {"weight_type": QuantType.QInt4}])
def test_narrow_weights_get_no_more_bits_from_a_scale_per_channel(open_model, tmp_path, options):
    real, samples = write_network(tmp_path / "float.onnx", spread=10), images(8, seed=2)
    whole, split = (
        quantize(real, tmp_path / f"{each}.onnx", per_channel=each, **options)
        for each in (False, True)
    )
    ranking = nodestep.rank(open_model(whole), samples, against=real)
    (advice,) = (each for each in ranking.advice if each.kind == "per_channel")
    gain = sqnr_db(split, real, samples) - sqnr_db(whole, real, samples)
    print(f"promised {advice.gain_db:.1f} dB, gained {gain:.1f}")
    assert gain == pytest.approx(advice.gain_db, abs=3)
