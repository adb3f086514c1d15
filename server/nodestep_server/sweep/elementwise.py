"""Generates arithmetic, activations, softmax, quantization, reductions and lookups."""

from __future__ import annotations

import numpy as np

from nodestep_server.model.graph import Node, Tensor
from nodestep_server.sweep.drafting import (
    ACTIVATION,
    LENGTHS,
    SIZES,
    Choice,
    Draft,
    constant,
    generates,
    optional,
    quantization,
    zero_point,
)

_ROWS = (Choice("rows", (1, 2, 3, 5, 8), (1, 2)), Choice("columns", LENGTHS, SIZES))
_INPUT_SCALE = optional("input_scale", 0.1, 0.03, 0.004, 0.25)
_PAIR = (
    *_ROWS,
    Choice("broadcast", ("none", "scalar", "row", "column"), ("none",), is_ordered=False),
    optional("order", "given", "swapped"),
    optional("second", "input", "constant"),
    zero_point("input"),
)
_RESCALED = (_INPUT_SCALE, zero_point("second"), zero_point("output"))

# The scale and the zero point that TFLite fixes for an int8 output.
_FIXED_OUTPUTS = {
    "SOFTMAX": (1 / 256, -128),
    "LOGISTIC": (1 / 256, -128),
    "TANH": (1 / 128, 0),
    "LOG_SOFTMAX": (1 / 16, 127),
    "L2_NORMALIZATION": (1 / 128, 0),
}


@generates("ADD SUB MUL", *_PAIR, *_RESCALED, ACTIVATION)
@generates("SQUARED_DIFFERENCE", *_PAIR, *_RESCALED)
@generates("MAXIMUM MINIMUM", *_PAIR)
def _arithmetic(draft: Draft) -> Node:
    rows, columns = shape = draft["rows"], draft["columns"]
    shapes = {"none": shape, "scalar": (1,), "row": (columns,), "column": (rows, 1)}
    second_shape = shapes[draft["broadcast"]]
    if draft.op in ("MAXIMUM", "MINIMUM"):
        a = draft.tensor("input", shape)
        b, y = draft.like(a, "second", second_shape), draft.like(a, "output", shape)
    else:
        growth = {"MUL": 7.3, "SQUARED_DIFFERENCE": 23.0}.get(draft.op, 1.3)
        a = draft.tensor("input", shape, _input_scale(draft))
        b = draft.tensor("second", second_shape)
        y = draft.tensor("output", shape, draft.scale * growth)
    if draft["second"] == "constant":
        draft.fill(b)
    return draft.node([a, b] if draft["order"] == "given" else [b, a], y)


@generates(
    "RELU RELU6 LEAKY_RELU HARD_SWISH ELU GELU ABS NEG SQUARE",
    *_ROWS,
    _INPUT_SCALE,
    zero_point("input"),
    zero_point("output"),
)
def _activation(draft: Draft) -> Node:
    shape = draft["rows"], draft["columns"]
    x, y = draft.tensor("input", shape, _input_scale(draft)), draft.tensor("output", shape)
    return draft.node([x], y, **({"alpha": 0.1875} if draft.op == "LEAKY_RELU" else {}))


@generates("SOFTMAX", *_ROWS, _INPUT_SCALE, zero_point("input"), optional("beta", 1.0, 0.5, 2.0))
@generates("LOGISTIC TANH LOG_SOFTMAX L2_NORMALIZATION", *_ROWS, _INPUT_SCALE, zero_point("input"))
def _bounded(draft: Draft) -> Node:
    shape = draft["rows"], draft["columns"]
    scale, zero = _FIXED_OUTPUTS[draft.op] if draft.dtype == np.int8 else (1 / 32768, 0)
    x = draft.tensor("input", shape, _input_scale(draft))
    y = draft.tensor("output", shape, scale, zero)
    return draft.node([x], y, **({"beta": draft["beta"]} if draft.op == "SOFTMAX" else {}))


@generates("QUANTIZE", *_ROWS, _INPUT_SCALE, zero_point("input"), zero_point("output"))
def _quantize(draft: Draft) -> Node:
    x = draft.tensor("input", (draft["rows"], draft["columns"]), _input_scale(draft))
    encoding = quantization([0.07], draft["output_zero_point"])
    return draft.node([x], Tensor("output", x.shape, np.dtype(np.int8), encoding))


@generates("DEQUANTIZE", *_ROWS, _INPUT_SCALE, zero_point("input"))
def _dequantize(draft: Draft) -> Node:
    x = draft.tensor("input", (draft["rows"], draft["columns"]), _input_scale(draft))
    return draft.node([x], Tensor("output", x.shape, np.dtype(np.float32)))


@generates(
    "MEAN SUM",
    optional("batch", 1, 2),
    Choice("height", SIZES[:8]),
    Choice("width", SIZES[:8], twin="height"),
    Choice("channels", SIZES),
    Choice("axes", ("1,2", "3", "1", "0"), ("1,2",), is_ordered=False),
    Choice("keep_dims", (False, True)),
    _INPUT_SCALE,
    zero_point("input"),
    zero_point("output"),
)
def _reduction(draft: Draft) -> Node:
    shape = [draft[each] for each in ("batch", "height", "width", "channels")]
    axes = np.array(draft["axes"].split(","), np.int32)
    reduced = np.broadcast_to(0, shape).sum(tuple(axes), keepdims=draft["keep_dims"]).shape
    x, y = draft.tensor("input", shape, _input_scale(draft)), draft.tensor("output", reduced)
    return draft.node([x, constant("axes", axes)], y, keep_dims=draft["keep_dims"])


@generates(
    "EMBEDDING_LOOKUP GATHER",
    Choice("lookups", SIZES[:8]),
    Choice("rows", SIZES),
    Choice("columns", SIZES),
    zero_point("table"),
)
def _lookup(draft: Draft) -> Node:
    """The table is the input and the indices are constant, so that any input is valid."""
    indices = constant(
        "indices", draft.levels([draft["lookups"]], 0, draft["rows"] - 1).astype(np.int32)
    )
    table = draft.tensor("table", (draft["rows"], draft["columns"]))
    y = draft.like(table, "output", (draft["lookups"], draft["columns"]))
    return draft.node([table, indices] if draft.op == "GATHER" else [indices, table], y)


def _input_scale(draft: Draft) -> float:
    return float(draft["input_scale"] / (256 if draft.dtype == np.int16 else 1))
