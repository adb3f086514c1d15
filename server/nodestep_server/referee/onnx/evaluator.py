"""The format's own reference, for operators that only move values or have no formula."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from nodestep_server.model.graph import Array
from nodestep_server.model.importers.onnx.evaluation import evaluate
from nodestep_server.model.importers.onnx.inference import isolate
from nodestep_server.model.traits import traits_of
from nodestep_server.referee.default import default_error
from nodestep_server.referee.formulas import Call, Result

_RANDOM = ("Bernoulli", "Multinomial", "Random")
_EXACT = ("Clip", "Dropout", "Relu", "ScatterND", "Sign")


def evaluated(call: Call) -> list[Result]:
    node = call.node
    if "opset" not in node.attrs or node.op.startswith(_RANDOM):
        raise NotImplementedError("it is not a standard operator with one right result")
    traits = traits_of("onnx", node)
    gives_floats = any(each.dtype.kind == "f" for each in node.outputs)
    computes = gives_floats and not (traits.moves_values or node.op in _EXACT)
    values = _run(call, widen=computes)
    # Further outputs, such as a Dropout's mask, are constants.
    values += [np.asarray(each.data) for each in node.outputs[len(values) :]]
    results = []
    for tensor, value in zip(node.outputs, values, strict=True):
        if tensor.dtype.kind == "f" and computes:
            results.append(Result(value, default_error(value)))
        else:
            results.append(Result(value))
    return results


def _run(call: Call, widen: bool) -> list[Array]:
    inputs = []
    for k, tensor in enumerate(call.node.inputs):
        value = None if tensor is None else call.wide(k) if widen else call.raw(k)
        inputs.append(tensor and replace(tensor, data=value))
    attributes: dict[str, Any] = {
        name: numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
        for name, value in call.attrs.items()
        if name != "opset" and not (isinstance(value, list) and not value)
    }
    node = replace(call.node, inputs=inputs)
    proto = helper.make_node(node.op, [], [], **attributes)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            lone = isolate(node, proto, len(node.outputs), call.attrs["opset"])
            return [np.asarray(each) for each in evaluate(node, lone)]
    except Exception as error:  # The evaluator has no error class of its own.
        raise NotImplementedError(f"onnx's evaluator fails: {error}") from error
