"""A gated recurrent layer in int8, spelled out inside a WHILE as converters write it."""

import numpy as np
import pytest

import nodestep
from support.tflite_builder import ModelBuilder
from support.tflite_cases import random_values
from support.tflite_micro_oracle import Oracle
from support.tools import M4

STEPS, DEPTH, UNITS = 6, 5, 8
INPUT = {"scale": 0.02, "zero_point": -7}
HIDDEN = {"scale": 1 / 120, "zero_point": 3}
SUM = {"scale": 0.04, "zero_point": 5}
GATE, SQUASHED = {"scale": 1 / 256, "zero_point": -128}, {"scale": 1 / 128}


def variables(model):
    return [
        model.input("step", [], np.int32),
        model.input("x", [STEPS, 1, DEPTH], np.int8, **INPUT),
        model.input("hidden", [1, UNITS], np.int8, **HIDDEN),
        model.input("outputs", [STEPS, 1, UNITS], np.int8, **HIDDEN),
    ]


def loop_body(rng):
    body = ModelBuilder()
    step, x, hidden, outputs = variables(body)

    def apply(op, inputs, encoding, shape=(1, UNITS), **options):
        result = body.tensor(op.lower(), shape, **{"dtype": np.int8, **encoding})
        body.node(op, inputs, [result], **options)
        return result

    def integers(values):
        return body.constant("integers", np.int32(values))

    def dense(source):
        spec, scales = body.tensors[source], rng.uniform(0.002, 0.004, UNITS)
        values = random_values(rng, [UNITS, spec.shape[1]], np.int8)
        offsets = rng.integers(-900, 900, UNITS, np.int32)
        weights = body.constant("weights", values, scale=scales)
        bias = body.constant("bias", offsets, scale=scales * spec.scale)
        return apply("FULLY_CONNECTED", [source, weights, bias], SUM, keep_num_dims=False)

    row = apply("GATHER", [x, step], INPUT, [1, DEPTH], axis=0)
    gate = apply("LOGISTIC", [apply("ADD", [dense(row), dense(hidden)], SUM)], GATE)
    candidate = apply("TANH", [apply("ADD", [dense(row), dense(hidden)], SUM)], SQUASHED)
    change = apply("MUL", [gate, apply("SUB", [candidate, hidden], {"scale": 1 / 64})], HIDDEN)
    updated = apply("ADD", [hidden, change], HIDDEN)
    item = apply("RESHAPE", [updated, integers([1, 1, UNITS])], HIDDEN, [1, 1, UNITS])
    index = {"dtype": np.int32}
    start = apply("PACK", [step, integers(0), integers(0)], index, [3], values_count=3)
    filled = apply("DYNAMIC_UPDATE_SLICE", [outputs, item, start], HIDDEN, [STEPS, 1, UNITS])
    return body, [apply("ADD", [step, integers(1)], index, []), x, updated, filled]


def gated_loop():
    model, test = ModelBuilder(), ModelBuilder()
    more, last = test.tensor("more", [], bool), test.constant("steps", np.int32(STEPS))
    test.node("LESS", [variables(test)[0], last], [more])
    step, x, hidden, outputs = variables(model)
    model.tensors += list(model.tensors)
    results = [index + 4 for index in model.inputs]
    model.tensors[step] = model.tensors[model.constant("first", np.int32(0))]
    model.inputs.remove(step)
    model.node(
        "WHILE",
        [step, x, hidden, outputs],
        results,
        cond_subgraph_index=model.subgraph(test, [more]),
        body_subgraph_index=model.subgraph(*loop_body(np.random.default_rng(0))),
    )
    return model.build(results[2:])


@pytest.mark.parametrize("kernels", ["tuned", "reference"])
@pytest.mark.parametrize("target", ["local", pytest.param(M4, marks=pytest.mark.needs(M4))])
def test_equals_tflite_micro(server, target, kernels):
    data, rng = gated_loop(), np.random.default_rng(1)
    with nodestep.open(
        data, server.url if target == "local" else target, kernels=kernels
    ) as session:
        for _ in range(3):
            inputs = [random_values(rng, each.shape, each.dtype) for each in session.inputs]
            Oracle(data).check(session, inputs)
        assert len(np.unique(session.run(inputs)[1])) > 20


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["litert", "tflite-micro"])
def test_compare_raises_no_alarm(open_model, engine):
    result = nodestep.compare(open_model(gated_loop()), engine, samples=5)
    assert not (result.wrong or result.other_wrong or result.unchecked), result.table()
