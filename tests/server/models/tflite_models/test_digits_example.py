"""The example model does what its README says."""

import numpy as np
import pytest

from support.servers import ROOT
from support.tflite_micro_oracle import Oracle

EXAMPLE = ROOT / "examples" / "digits"
MODEL = EXAMPLE / "digits.tflite"


@pytest.fixture
def held_out():
    with np.load(EXAMPLE / "samples.npz") as samples:
        return samples["image"][:, np.newaxis]


@pytest.mark.slow
def test_accuracy(open_model, held_out):
    session = open_model(MODEL)
    guesses = [session.run([image])[0].argmax() for image in held_out]
    assert (np.sum(guesses == np.load(EXAMPLE / "labels.npy")), len(guesses)) == (358, 360)


def test_every_node_is_bit_exact(open_model, held_out):
    session, oracle = open_model(MODEL), Oracle(MODEL.read_bytes())
    for image in held_out[:100]:
        oracle.check(session, [image])


@pytest.mark.parametrize(("name", "digit"), [("zero", 0), ("three", 3), ("seven", 7)])
def test_single_samples(open_model, name, digit):
    assert open_model(MODEL).run([np.load(EXAMPLE / f"{name}.npy")])[0].argmax() == digit
