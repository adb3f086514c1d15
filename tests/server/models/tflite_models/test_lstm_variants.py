"""The forms of LSTM that LiteRT has and TFLite Micro lacks."""

import itertools

import numpy as np
import pytest

import nodestep
from support.litert_checks import assert_passes_match, called_wrong, litert_passes
from support.tflite_cases import RandomModel
from support.tflite_stateful_cases import LSTM_PARTS, lstm_variant
from support.tools import M4

FORMS = [parts for count in range(1, 5) for parts in itertools.combinations(LSTM_PARTS, count)]
FLOAT_FORMS = [("diagonal",), ("RELU",), ("RELU6", "projected"), ("RELU_N1_TO_1", "coupled")]


class LongerModel(RandomModel):
    def shape(self, rank):
        """A peephole takes a few steps to show."""
        return [size + 2 for size in super().shape(rank)]


def every_form(dtype, seed=0):
    model = LongerModel(seed, dtype)
    for parts in FORMS if dtype == "int8" else FORMS + FLOAT_FORMS:
        # With another width than the cells', LiteRT misplaces int8 peepholes.
        lstm_variant(model, parts, resizes=dtype != "int8" or "peepholes" not in parts)
    return model


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize("target", ["local", pytest.param(M4, marks=pytest.mark.needs(M4))])
def test_every_form_matches_litert(server, target, dtype):
    model = every_form(dtype)
    data, input_sets = model.build(), model.input_sets()[:1] * 3
    with nodestep.open(data, server.url if target == "local" else target) as session:
        assert_passes_match(session, input_sets, litert_passes(data, input_sets))


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_the_referee_passes_litert_and_tells_the_forms_apart(dtype):
    model = every_form(dtype)
    data, input_sets = model.build(), model.input_sets()
    right = litert_passes(data, input_sets)
    assert called_wrong(data, input_sets, right) == []

    for node in model.builder.nodes:
        node.inputs[9:12] = [None] * 3
    without_peepholes = litert_passes(model.build(), input_sets)
    least = 3 if dtype == "int8" else 0.01
    moved = {
        index
        for passes in zip(right, without_peepholes, strict=True)
        for index, (a, b) in enumerate(zip(*passes, strict=True))
        if np.abs(a.astype(float) - b).max() >= least
    }
    assert len(moved) >= 5
    assert moved <= set(called_wrong(data, input_sets, without_peepholes))


def test_a_nan_stays_in_its_cell_of_a_diagonal_layer(open_model):
    model = LongerModel(0, "float32")
    lstm_variant(model, ["diagonal"])
    bias = model.builder.tensors[model.builder.nodes[0].inputs[14]]
    bias.data = np.float32(np.nan).tobytes() + bias.data[4:]
    data, input_sets = model.build(), model.input_sets()[:1]
    ((right,),) = litert_passes(data, input_sets)
    assert not np.isnan(right[..., 1:]).any()
    np.testing.assert_allclose(open_model(data).run(list(input_sets[0]))[0], right, atol=1e-5)
    assert called_wrong(data, input_sets, [[right]]) == []


def with_int8_weights(model):
    for node in model.builder.nodes:
        for index in filter(None, [*node.inputs[1:12], node.inputs[16]]):
            spec = model.builder.tensors[index]
            values = np.frombuffer(spec.data, np.float32)
            spec.dtype, spec.scale = np.int8, np.abs(values).max() / 127
            spec.data = np.rint(values / spec.scale).astype(np.int8).tobytes()
    return model


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["float32", "hybrid", "int8"])
def test_compare_raises_no_alarm(open_model, kind):
    model = RandomModel(1, "int8" if kind == "int8" else "float32")
    for parts in (LSTM_PARTS, LSTM_PARTS[1:], LSTM_PARTS[:2]):
        lstm_variant(model, parts, resizes=kind != "int8")
    data = (with_int8_weights(model) if kind == "hybrid" else model).build()
    result = nodestep.compare(open_model(data), "litert")
    assert not (result.wrong or result.other_wrong or result.unchecked)


def test_int8_peepholes_under_a_projection_of_another_size(open_model):
    model = RandomModel(0, "int8")
    for _ in range(6):
        lstm_variant(model, ("peepholes", "projected"))
    data, input_sets = model.build(), model.input_sets()
    session = open_model(data)
    assert called_wrong(data, input_sets, [session.run(list(x)) for x in input_sets]) == []
    with pytest.raises(nodestep.ModelError, match="misplaces peepholes"):
        open_model(data, engine="litert")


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
