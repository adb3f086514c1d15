"""Functions of one input, reductions, softmax and the LSTM."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from nodestep_server.c_runtime import lib
from nodestep_server.lowering.binding import Binding, Prepared, origin_of
from nodestep_server.lowering.fixed_point import rescale
from nodestep_server.lowering.tuned.vector.unit import (
    CACHE_LINE,
    VectorUnit,
    fields_of,
    known_value,
    same_operands,
    tensor_at,
)
from nodestep_server.lowering.tuning import Machine
from nodestep_server.model.graph import Node, Tensor

# By type and operation. A quantized sum or mean has no operation among its parameters.
_REDUCTIONS = {
    ("float32", lib.NS_REDUCE_SUM): "reduce_f32",
    ("float32", lib.NS_REDUCE_MEAN): "reduce_f32",
    ("float32", lib.NS_REDUCE_MAX): "reduce_extreme",
    ("float32", lib.NS_REDUCE_MIN): "reduce_extreme",
    ("int8", None): "sum_s8",
    ("int8", lib.NS_REDUCE_MAX): "reduce_extreme",
    ("int8", lib.NS_REDUCE_MIN): "reduce_extreme",
}


def tune_unary(unit: VectorUnit, node: Node, binding: Binding, machine: Machine) -> Binding | None:
    if not lib.NS_VECTOR_UNARY_FUNCTIONS >> fields_of(binding)["function"] & 1:
        return None
    return same_operands(unit, node, binding, machine)


def tune_quantization(
    unit: VectorUnit, node: Node, binding: Binding, machine: Machine
) -> Binding | None:
    """Only between floats and bytes, and with one scale, which ONNX has as an operand."""
    has_bytes = 1 in (tensor_at(binding, 0).dtype.itemsize, node.outputs[0].dtype.itemsize)
    has_one_scale = all(isinstance(x, Tensor) and x.size == 1 for x in binding.inputs[1:2])
    return same_operands(unit, node, binding, machine) if has_bytes and has_one_scale else None


def tune_reduction(
    unit: VectorUnit, node: Node, binding: Binding, machine: Machine
) -> Binding | None:
    x, fields = tensor_at(binding, 0), fields_of(binding)
    (size, _), *further_loops = fields["groups"]["reduced"]["axes"]
    name = _REDUCTIONS.get((x.dtype.name, fields.get("operation")))
    if not name or further_loops or not x.size or size > lib.NS_VECTOR_LARGEST_GROUP:
        return None
    return replace(binding, kernel=f"{unit.isa}/{name}", alignment=CACHE_LINE)


def tune_arg_extreme(
    unit: VectorUnit, node: Node, binding: Binding, machine: Machine
) -> Binding | None:
    fields = fields_of(binding)
    has_kernel = tensor_at(binding, 0).dtype.name in ("int8", "float32") and not fields["last"]
    if not has_kernel or fields["along"]["size"] > lib.NS_VECTOR_LARGEST_GROUP:
        return None
    return same_operands(unit, node, binding, machine)


def tune_integer_extreme(
    unit: VectorUnit, node: Node, binding: Binding, machine: Machine
) -> Binding | None:
    fields = fields_of(binding)
    is_extreme = fields["operation"] in (lib.NS_BINARY_MAXIMUM, lib.NS_BINARY_MINIMUM)
    if not is_extreme or fields["clamps"] or node.outputs[0].dtype != np.int8:
        return None
    return replace(binding, kernel=f"{unit.isa}/extreme_s8", alignment=CACHE_LINE)


def tune_softmax_axis(
    unit: VectorUnit, node: Node, binding: Binding, machine: Machine
) -> Binding | None:
    return None if fields_of(binding)["logarithm"] else same_operands(unit, node, binding, machine)


def tune_quantized_softmax(
    unit: VectorUnit, node: Node, binding: Binding, machine: Machine
) -> Binding:
    fields = fields_of(binding)
    differences = np.arange(0, max(fields["min_difference"], -255) - 1, -1, dtype=np.int64)
    scaled = rescale(differences, fields["input_multiplier"]).tolist()
    exponentials = np.zeros(256, np.int32)
    exponentials[: len(scaled)] = [lib.ns_exp_of_negative(each) for each in scaled]
    inputs = [binding.inputs[0], Prepared(exponentials, alignment=CACHE_LINE)]
    return Binding(f"{unit.isa}/softmax_s8", inputs, alignment=CACHE_LINE)


def tune_lstm(unit: VectorUnit, node: Node, binding: Binding, machine: Machine) -> Binding | None:
    inputs = list(binding.inputs)
    for index in range(lib.NS_LSTM_INPUT_WEIGHTS, lib.NS_LSTM_BIASES):
        weights = known_value(inputs[index])
        if weights is None:
            return None
        vectors = np.split(weights, range(unit.lanes, len(weights), unit.lanes))
        packed = np.concatenate([vector.T.ravel() for vector in vectors])
        inputs[index] = Prepared(packed, origin_of(inputs[index]), CACHE_LINE)
    return replace(same_operands(unit, node, binding, machine), inputs=inputs)
