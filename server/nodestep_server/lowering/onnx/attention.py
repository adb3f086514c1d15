"""Attention."""

from __future__ import annotations

import math

import numpy as np

from nodestep_server.c_runtime import lib
from nodestep_server.lowering.binding import Binding, Params, Unsupported
from nodestep_server.lowering.onnx.operands import expect_floats
from nodestep_server.lowering.onnx.registry import FLOAT, lowers_onnx
from nodestep_server.lowering.operands import expect_elements, required_inputs, shared_type
from nodestep_server.lowering.walk import View
from nodestep_server.model.graph import Node, Tensor


@lowers_onnx("Attention", types=FLOAT, note="its softmax is always in float32")
def lower_attention(node: Node) -> Binding:
    q, k, v = required_inputs(node, 3, optional=4)
    mask, past_keys, past_values, key_counts = map(node.input, range(3, 7))
    shared_type(FLOAT, q, k, v)
    batches, heads, queries, depth = _by_head(node, q, "q_num_heads")
    _, key_heads, keys, value_depth = _by_head(node, v, "kv_num_heads")
    fits = _by_head(node, k, "kv_num_heads") == (batches, key_heads, keys, depth)
    if not fits or heads % key_heads or v.shape[0] != batches:
        raise Unsupported(f"the queries {q}, keys {k} and values {v} do not fit each other")
    if bool(past_keys) != bool(past_values) or (past_keys and key_counts):
        raise Unsupported("past keys and past values go together, and without nonpad_kv_seqlen")
    past = past_keys.shape[2] if past_keys else 0
    expect_floats(past_keys, (batches, key_heads, past, depth), "past keys")
    expect_floats(past_values, (batches, key_heads, past, value_depth), "past values")
    if key_counts and (key_counts.dtype != np.int64 or key_counts.shape != (batches,)):
        raise Unsupported(f"expected a nonpad_kv_seqlen of int64[{batches}], found {key_counts}")
    shows = node.attrs["qk_matmul_output_mode"]
    if not 0 <= shows <= lib.NS_SCORES_NORMALIZED:
        raise Unsupported(f"its qk_matmul_output_mode is {shows}; expected 0 to 3")

    before, after = (
        min(max(node.attrs.get(f"{side}_window_size", -1), -1), 2**31 - 1)
        for side in ("left", "right")
    )
    fields = {
        "batches": batches,
        "heads": heads,
        "key_heads": key_heads,
        "queries": queries,
        "keys": keys,
        "past_keys": past,
        "depth": depth,
        "value_depth": value_depth,
        "position_first": len(q.shape) == 3,
        "mask_length": past + keys,
        "sees_before": before,
        "sees_after": 0 if node.attrs["is_causal"] else after,
        "scale": node.attrs.get("scale", 1 / math.sqrt(depth)),
        "cap": node.attrs["softcap"],
        "shows": shows,
    }
    if mask:
        shared_type("bool float32", mask)
        if not mask.shape or not mask.size or mask.shape[-1] > past + keys:
            raise Unsupported(f"the mask {mask} does not suit {past + keys} keys")
        rows = View.of(mask.shape).with_axes(range(len(mask.shape) - 1))
        fields["mask_rows"] = rows.broadcast_to((batches, heads, queries)).walk()
        fields["mask_length"] = mask.shape[-1]
    return Binding(
        "reference/attention_f32",
        [q, k, v, mask, past_keys, past_values, key_counts],
        Params("ns_attention_params", fields),
        scratch_bytes=4 * (past + keys),
    )


def _by_head(node: Node, tensor: Tensor, attribute: str) -> tuple[int, ...]:
    """Its batches, heads, positions and depth."""
    expect_elements(tensor)
    if len(tensor.shape) == 4:
        return tensor.shape
    (batches, length, width), heads = tensor.shape, node.attrs[attribute]
    if width % heads:
        raise Unsupported(f"{tensor} does not divide into {heads} heads")
    return batches, heads, length, width // heads
