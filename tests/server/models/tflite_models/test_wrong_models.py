"""A model with one thing changed is refused with a reason, or compiles. Nothing else is raised."""

from dataclasses import replace

import numpy as np
import pytest

from nodestep import Error
from nodestep_server.compiler import compile_model
from nodestep_server.lowering.tuning import Machine
from nodestep_server.model.bundle import Bundle
from nodestep_server.model.options import ModelOptions
from support import tflite_stateful_cases as stateful
from support.tflite_cases import RandomModel
from support.tflite_more_cases import ALL_CASES, listed_types

pytestmark = pytest.mark.slow

TRIALS = 12
ODD_INTEGERS = (0, -1, 1, 2, 7, -9, 2**31 - 1, -(2**31))


def change_one_thing(model):
    builder, (node,) = model.builder, model.builder.nodes
    index = model.between(0, len(builder.tensors) - 1)
    spec = builder.tensors[index]
    kind = model.pick("shape", "shape", "dtype", "scale", "data", "inputs", "option")
    if kind == "inputs":
        inputs = list(node.inputs)
        node.inputs = model.pick(
            [], inputs[:-1], [*inputs, index], [None, *inputs[1:]], inputs[::-1]
        )
    elif kind == "option" and node.options:
        name = model.pick(*node.options)
        if type(node.options[name]) is int:
            node.options[name] = model.pick(*ODD_INTEGERS)
    elif kind == "scale":
        builder.tensors[index] = replace(spec, scale=model.pick(None, 0, 1e-38, 1e-9, 1e9, 3e38))
    elif kind == "data" and spec.data and spec.dtype == np.int32:
        values = np.frombuffer(spec.data, np.int32).copy()
        values[model.between(0, len(values) - 1)] = model.pick(*ODD_INTEGERS)
        spec.data = values.tobytes()
    else:
        if kind == "dtype":
            spec.dtype = model.pick("float32", "float16", "int8", "uint8", "int16", "int64", "bool")
        else:
            shape = list(spec.shape)
            spec.shape = model.pick(
                [], [0], shape[1:], [1, *shape], [*shape[:-1], 0], [*shape[1:], 5]
            )
        spec.data = spec.data and np.ones(spec.shape, spec.dtype).tobytes()


@pytest.mark.filterwarnings("error")
def test_nothing_but_a_refusal_is_raised():
    cases = [(op, case, listed_types(op)) for op, case in ALL_CASES.items()]
    cases += [
        (layer.__name__, lambda model, _, layer=layer: layer(model), ("float32", "int8"))
        for layer in (stateful.lstm, stateful.svdf)
    ]
    refused = 0
    for number, (op, case, types) in enumerate(cases):
        for trial in range(TRIALS):
            model = RandomModel(number * TRIALS + trial, types[trial % len(types)])
            case(model, op)
            change_one_thing(model)
            try:
                compile_model(Bundle({"model": model.build()}), ModelOptions(), Machine())
            except Error:
                refused += 1
    assert refused > len(cases) * TRIALS // 2
