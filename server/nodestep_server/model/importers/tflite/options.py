"""Turns any operator's builtin options into plain Python values."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass
from typing import Any

import flatbuffers
import tflite

from nodestep_server.model.importers.tflite import schema

# The schema does not say which table an operator uses. Most are named after it; these are not.
_SHARED_TABLES = {
    "Pool2DOptions": ("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"),
    "ReducerOptions": (
        "MEAN",
        "SUM",
        "REDUCE_MAX",
        "REDUCE_MIN",
        "REDUCE_PROD",
        "REDUCE_ANY",
        "REDUCE_ALL",
    ),
    "L2NormOptions": ("L2_NORMALIZATION",),
    "Conv3DOptions": ("CONV_3D_TRANSPOSE",),
    "SequenceRNNOptions": ("UNIDIRECTIONAL_SEQUENCE_RNN",),
    "RandomOptions": ("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL"),
}

# Nor do the accessors say which integers are enums.
ENUM_FIELDS: dict[str, type] = {
    "algorithm": tflite.RngAlgorithm,
    "combiner": tflite.CombinerType,
    "compare_type": tflite.StablehloComparisonType,
    "comparison_direction": tflite.StablehloComparisonDirection,
    "composite_attributes_format": tflite.CustomOptionsFormat,
    "fused_activation_function": tflite.ActivationFunctionType,
    "idx_out_type": tflite.TensorType,
    "in_data_type": tflite.TensorType,
    "kernel_type": tflite.LSTMKernelType,
    "key_dtype": tflite.TensorType,
    "mode": tflite.MirrorPadMode,
    "out_data_type": tflite.TensorType,
    "out_type": tflite.TensorType,
    "output_type": tflite.TensorType,
    "padding": tflite.Padding,
    "quantized_bias_type": tflite.TensorType,
    "reduce_function": tflite.ReduceWindowFunction,
    "type": tflite.LSHProjectionType,
    "value_dtype": tflite.TensorType,
    "weights_format": tflite.FullyConnectedOptionsWeightsFormat,
}


@dataclass(frozen=True)
class _Layout:
    accessors: dict[str, str]
    """By the field's snake_case name."""
    slots: int
    """Counts deprecated fields too, which have no accessor."""
    empty: Any
    """A table without fields, which reads as the schema's defaults."""


def read_options(operator: Any, op: str) -> tuple[dict[str, Any], str]:
    """Returns the options, and why they cannot be relied on, if so."""
    name = table_of(op)
    if not name:
        # The operator has no options, so the runtimes ignore any table that is stored with it.
        return {}, ""
    stored_name, stored = _stored_table(operator)
    layout = _layout(name)
    if stored is None or stored_name != name:
        misplaced = stored is not None and layout.accessors
        problem = f"its options are {stored_name}, not {name}" if misplaced else ""
        return _read_fields(layout.empty, layout), problem
    table = getattr(tflite, name)()
    table.Init(stored.Bytes, stored.Pos)
    newer = schema.has_fields_from(table, layout.slots)
    problem = f"its {name} has fields newer than schema {tflite.__version__}" if newer else ""
    return _read_fields(table, layout), problem


def default_options(op: str) -> dict[str, Any]:
    name = table_of(op)
    return _read_fields(_layout(name).empty, _layout(name)) if name else {}


def _stored_table(operator: Any) -> tuple[str, Any]:
    if code := operator.BuiltinOptionsType():
        return schema.enum_name(tflite.BuiltinOptions, code), operator.BuiltinOptions()
    if code := operator.BuiltinOptions2Type():
        return schema.enum_name(tflite.BuiltinOptions2, code), operator.BuiltinOptions2()
    return "", None


@functools.lru_cache(maxsize=256)
def table_of(op: str) -> str:
    for name, ops in _SHARED_TABLES.items():
        if op in ops:
            return name
    wanted = f"{op.replace('_', '')}options".lower()
    names: list[str] = [*vars(tflite.BuiltinOptions), *vars(tflite.BuiltinOptions2)]
    return next((name for name in names if name.lower() == wanted), "")


@functools.cache
def _layout(name: str) -> _Layout:
    table_class = getattr(tflite, name)
    accessors = {
        re.sub(r"(?<!^)(?=[A-Z])", "_", method).lower(): method
        for method in vars(table_class)
        if hasattr(tflite, f"{name}Add{method}")
    }
    builder = flatbuffers.Builder(0)
    getattr(tflite, f"{name}Start")(builder)
    slots = len(builder.current_vtable)
    builder.Finish(builder.EndObject())
    return _Layout(accessors, slots, table_class.GetRootAs(builder.Output()))


def _read_fields(table: Any, layout: _Layout) -> dict[str, Any]:
    return {field: _read_field(table, field, name) for field, name in layout.accessors.items()}


def _read_field(table: Any, field: str, accessor: str) -> Any:
    if as_numpy := getattr(table, f"{accessor}AsNumpy", None):
        return schema.vector(as_numpy()).tolist()
    value = getattr(table, accessor)()
    if value is None or isinstance(value, bytes):
        return (value or b"").decode(errors="replace")
    return schema.enum_name(ENUM_FIELDS[field], value) if field in ENUM_FIELDS else value
