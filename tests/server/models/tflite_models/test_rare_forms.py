"""The rarer quantization and options that an engine takes, and the referee's view of them."""

import numpy as np
import pytest

import nodestep
from support.litert_checks import assert_passes_match, called_wrong, litert_passes
from support.tflite_cases import RandomModel
from support.tflite_litert_cases import LITERT_CASES, litert_results
from support.tflite_micro_oracle import Oracle
from support.tflite_more_cases import ALL_CASES
from support.tflite_rare_forms import RARE_FORMS, packed, rare_model, weights_of_two_bits
from support.tools import M4

ENGINES = ["tflite-micro", "litert"]
TARGETS = ["local", pytest.param(M4, marks=pytest.mark.needs(M4))]
INT16 = np.arange(-32768, 32768).astype(np.int16)


def engine_passes(engine, data, input_sets):
    if engine == "litert":
        return litert_passes(data, input_sets)
    oracle = Oracle(data)
    return [[each for node in oracle.trace(inputs) for each in node] for inputs in input_sets]


def forms_of(engine):
    chosen = {form: types for form, (its, types) in RARE_FORMS.items() if its == engine}
    return [(form, dtype) for form, types in chosen.items() for dtype in types.split()]


def assert_matches(server, target, engine, model):
    data, input_sets = model.build(), model.input_sets()
    with nodestep.open(data, server.url if target == "local" else target) as session:
        found = assert_passes_match(session, input_sets, engine_passes(engine, data, input_sets))
    assert called_wrong(data, input_sets, found) == []


def assert_no_alarm(session, engine):
    result = nodestep.compare(session, engine, samples=2)
    assert not (result.wrong or result.other_wrong or result.unchecked), result.table()


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("target", TARGETS)
def test_forms_match_their_engine(server, target, engine):
    assert_matches(server, target, engine, rare_model(forms_of(engine), 6))


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_compare_raises_no_alarm(open_model, engine):
    assert_no_alarm(open_model(rare_model(forms_of(engine), 2).build()), engine)


def test_int2_weights_give_what_the_same_int8_ones_give(open_model):
    model = RandomModel(0, np.int8)
    specs = [weights_of_two_bits(model) for _ in range(6)]
    unpacked, inputs = model.build(), model.input_sets()[0]
    for spec in specs:
        spec.dtype, spec.data = "INT2", packed(np.frombuffer(spec.data, np.int8), 2)
    session = open_model(data := model.build())
    Oracle(unpacked).check(session, inputs)
    # TFLite Micro lacks the type. LiteRT rounds otherwise, so it only confirms the layout.
    for ours, theirs in zip(session.run(list(inputs)), litert_results(data, inputs), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1)


_IN_MICRO = """
    DEPTH_TO_SPACE DYNAMIC_UPDATE_SLICE EMBEDDING_LOOKUP GATHER GATHER_ND MAXIMUM MINIMUM PAD
    RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR REVERSE_V2 SELECT_V2 SLICE SPACE_TO_DEPTH SPLIT
    SPLIT_V SQUEEZE STRIDED_SLICE TRANSPOSE BATCH_TO_SPACE_ND BROADCAST_TO EXPAND_DIMS FILL
    MIRROR_PAD PACK UNPACK
"""
RELABELLING = {
    "tflite-micro": _IN_MICRO,
    "litert": "AVERAGE_POOL_2D MAX_POOL_2D MAXIMUM MINIMUM PAD RESHAPE SELECT SPLIT TOPK_V2",
}


def relabelling_model(engine):
    """Each output has a quantization of its own."""
    model = RandomModel(0, np.int8)
    for op in RELABELLING[engine].split():
        (ALL_CASES.get(op) or LITERT_CASES[op][0])(model, op)
    model.dtype = np.dtype(np.int16)
    ALL_CASES["CONCATENATION"](model, "CONCATENATION")
    for node in model.builder.nodes:
        for spec in (model.builder.tensors[index] for index in node.outputs):
            if spec.scale:
                spec.scale *= model.rng.uniform(1.2, 3)
                spec.zero_point = model.between(-100, 100) if spec.dtype == np.int8 else 0
    return model


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("target", TARGETS)
def test_stored_values_pass_through_a_change_of_quantization(server, target, engine):
    assert_matches(server, target, engine, relabelling_model(engine))


@pytest.mark.slow
def test_a_change_of_quantization_is_noted_and_is_no_fault_of_a_kernel(open_model):
    session = open_model(relabelling_model("litert").build())
    (note,) = session.model.notes
    assert "0 (AVERAGE_POOL_2D), 1 (MAX_POOL_2D)" in note
    assert "and 5 more" in note
    assert_no_alarm(session, "litert")


def test_what_both_engines_refuse_stays_refused(open_model):
    model = RandomModel(0, np.int8)
    x = model.input([2], {"scale": 0.5})
    model.node("CONCATENATION", [x, x], [4], {"scale": 1.0}, axis=0)
    with pytest.raises(nodestep.ModelError, match="cannot change quantization"):
        open_model(model.build())


@pytest.mark.parametrize("op", ["EXP", "LOG", "SQRT"])
def test_int16_functions_on_every_value(open_model, op):
    model, x = RandomModel(0, np.int16), INT16.clip(0) if op == "SQRT" else INT16
    for peak in (0.01, 1, 6, 40):
        highest = {"EXP": np.exp(min(peak, 3)), "LOG": 8, "SQRT": 0.9 * peak**0.5}[op]
        source = model.input(x.shape, {"scale": peak / 32767})
        model.node(op, [source], x.shape, {"scale": highest / 32767})
    data, inputs = model.build(), [x] * 4
    found = open_model(data).run(inputs)
    np.testing.assert_array_equal(found, litert_results(data, inputs))
    assert called_wrong(data, [inputs], [found]) == []
    off = [np.int16(each * 0.98) for each in found]
    assert called_wrong(data, [inputs], [off]) == [0, 1, 2, 3]


def test_an_int8_logarithm_of_a_negative_number_is_the_lowest_value(open_model):
    model, x = RandomModel(0, np.int8), np.int8([-128, -1, 0, 1, 127])
    model.node("LOG", [model.input([5], {"scale": 0.1})], [5], {"scale": 0.05, "zero_point": 9})
    data = model.build()
    np.testing.assert_equal(open_model(data).run([x]), litert_results(data, [x]))


@pytest.mark.parametrize("scale", [5.1, 9, 7e33])
def test_int16_softmax_of_coarse_steps(open_model, scale):
    """A mask's -1e38 gives such a scale. Both engines overflow on it."""
    model = RandomModel(0, np.int16)
    x = np.int16([[0, -32768, 0, -32767], [32767, 32766, -32768, 32765], [5, 5, 5, 4]])
    source = model.input(x.shape, {"scale": scale})
    model.node("SOFTMAX", [source], x.shape, {"scale": 2**-15}, beta=1.0)
    exponentials = np.exp(scale * (x - x.max(1, keepdims=True).astype(float)))
    expected = 32768 * exponentials / exponentials.sum(1, keepdims=True)
    np.testing.assert_allclose(open_model(model.build()).run([x])[0], expected, atol=2)
