"""Functions of one input, sums, softmax and the LSTM."""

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


def tune_sum(unit: VectorUnit, node: Node, binding: Binding, machine: Machine) -> Binding | None:
    x, fields = tensor_at(binding, 0), fields_of(binding)
    (size, _), *further_loops = fields["groups"]["reduced"]["axes"]
    if further_loops or not x.size:
        return None
    if x.dtype == np.int8 and size <= lib.NS_VECTOR_MOST_SUMMED:
        return replace(binding, kernel=f"{unit.isa}/sum_s8", alignment=CACHE_LINE)
    if x.dtype == np.float32 and fields["operation"] in (lib.NS_REDUCE_SUM, lib.NS_REDUCE_MEAN):
        return same_operands(unit, node, binding, machine)
    return None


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
