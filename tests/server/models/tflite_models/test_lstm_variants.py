"""The forms of LSTM that LiteRT has and TFLite Micro lacks."""

import itertools

import pytest

import nodestep
from support.litert_checks import assert_passes_match, litert_passes
from support.tflite_cases import RandomModel
from support.tflite_stateful_cases import LSTM_PARTS, lstm_variant
from support.tools import M4

FORMS = [parts for count in range(1, 5) for parts in itertools.combinations(LSTM_PARTS, count)]
FLOAT_FORMS = [("diagonal",), ("RELU",), ("RELU6", "projected"), ("RELU_N1_TO_1", "coupled")]


def every_form(dtype, seed=0):
    model = RandomModel(seed, dtype)
    for parts in FORMS if dtype == "int8" else FORMS + FLOAT_FORMS:
        # With another width than the cells', LiteRT misplaces int8 peepholes.
        lstm_variant(model, parts, resizes=dtype != "int8" or "peepholes" not in parts)
    return model


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize("target", ["local", pytest.param(M4, marks=pytest.mark.needs(M4))])
def test_every_form_matches_litert(target, dtype):
    model = every_form(dtype)
    data, input_sets = model.build(), model.input_sets()[:1] * 3
    with nodestep.open(data, target) as session:
        assert_passes_match(session, input_sets, litert_passes(data, input_sets))


@pytest.mark.parametrize(
    ("dtype", "parts", "cause"),
    [
        ("int8", ("RELU",), "expected TANH"),
        ("float32", ("NONE",), "no activation"),
        ("int16", ("coupled",), "all float32 or int8"),
        ("int8", ("normalized",), "expected 5 intermediate tensors"),
    ],
)
def test_refusals(open_model, dtype, parts, cause):
    lstm_variant(model := RandomModel(0, dtype), parts)
    model.builder.nodes[0].intermediates = ()
    with pytest.raises(nodestep.ModelError, match=cause):
        open_model(model.build())
