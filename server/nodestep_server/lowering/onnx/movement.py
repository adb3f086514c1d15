"""Operators that move elements without changing them."""

from __future__ import annotations

import numpy as np

from nodestep_server.lowering import movement
from nodestep_server.lowering.binding import Binding, Prepared, Unsupported
from nodestep_server.lowering.onnx.operands import choice, distinct_axes, scalar_setting, setting
from nodestep_server.lowering.onnx.registry import lowers_onnx
from nodestep_server.lowering.operands import required_inputs
from nodestep_server.lowering.walk import View
from nodestep_server.model.graph import Node, Tensor


def _data(node: Node) -> Tensor:
    """The first input. The others only say what shape the importer has given the output."""
    return required_inputs(node, 1, optional=len(node.inputs))[0]


@lowers_onnx("Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")
def lower_reshape(node: Node) -> Binding:
    return movement.bind_reshape(_data(node), node.outputs[0])


@lowers_onnx("Dropout", note="inference mode")
def lower_dropout(node: Node) -> Binding:
    if scalar_setting(node, "training_mode", 2, False):
        raise Unsupported("it is in training mode; export the model for inference")
    return lower_reshape(node)  # The importer has made its mask a constant.


@lowers_onnx("Transpose")
def lower_transpose(node: Node) -> Binding:
    x = _data(node)
    permutation = node.attrs.get("perm", range(len(x.shape))[::-1])
    return movement.bind_transpose(x, node.outputs[0], permutation)


@lowers_onnx("Expand")
def lower_expand(node: Node) -> Binding:
    return movement.bind_broadcast(_data(node), node.outputs[0])


@lowers_onnx("Tile")
def lower_tile(node: Node) -> Binding:
    return movement.bind_tile(_data(node), node.outputs[0], setting(node, "repeats", 1) or [])


@lowers_onnx("Slice", note="constant bounds")
def lower_slice(node: Node) -> Binding:
    x = _data(node)
    starts, ends = setting(node, "starts", 1) or [], setting(node, "ends", 2) or []
    axes = distinct_axes(x, setting(node, "axes", 3) or range(len(starts)))
    steps = setting(node, "steps", 4) or [1] * len(starts)
    ranges = [range(size) for size in x.shape]
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # Unlike Python, ONNX moves a start before the first element onto it, even going backwards.
        taken = ranges[axis][max(start, -x.shape[axis]) : end : step]
        ranges[axis] = taken if len(taken) > 1 else range(taken.start, taken.start + len(taken))
    return movement.bind_slice(x, node.outputs[0], ranges)


@lowers_onnx("DepthToSpace", "SpaceToDepth")
def lower_blocks(node: Node) -> Binding:
    x, block = _data(node), node.attrs["blocksize"]
    _, channels, height, width = x.shape
    blocks_first = choice(node, "mode", ("DCR", "CRD"), "DCR") == "DCR"
    if node.op == "SpaceToDepth":
        split = (channels, height // block, block, width // block, block)
        order = (3, 5, 1, 2, 4) if blocks_first else (1, 3, 5, 2, 4)
    elif blocks_first:
        split, order = (block, block, channels // block**2, height, width), (3, 4, 1, 5, 2)
    else:
        split, order = (channels // block**2, block, block, height, width), (1, 4, 2, 5, 3)
    if x.size != node.outputs[0].size:
        raise Unsupported(f"{x} does not consist of whole blocks of {block}")
    view = View.of((x.shape[0], *split)).with_axes((0, *order))
    return movement.bind_view(x, node.outputs[0], view)


@lowers_onnx("Concat")
def lower_concat(node: Node) -> Binding:
    inputs = required_inputs(node, len(node.inputs))
    return movement.bind_concat(inputs, node.outputs[0], node.attrs["axis"])


@lowers_onnx("Split")
def lower_split(node: Node) -> Binding:
    return movement.bind_split(_data(node), node.outputs, node.attrs["axis"])


@lowers_onnx("Gather")
def lower_gather(node: Node) -> Binding:
    x, indices = required_inputs(node, 2)
    return movement.bind_gather(x, indices, node.outputs[0], node.attrs["axis"])


@lowers_onnx("GatherElements")
def lower_gather_elements(node: Node) -> Binding:
    x, indices = required_inputs(node, 2)
    return movement.bind_gather_elements(x, indices, node.outputs[0], node.attrs["axis"])


@lowers_onnx("GatherND")
def lower_gather_nd(node: Node) -> Binding:
    x, indices = required_inputs(node, 2)
    batch_axes = node.attrs.get("batch_dims", 0)
    return movement.bind_gather_nd(x, indices, node.outputs[0], batch_axes=batch_axes)


@lowers_onnx("ScatterND", note="no reduction")
def lower_scatter_nd(node: Node) -> Binding:
    x, indices, updates = required_inputs(node, 3)
    choice(node, "reduction", ("none",), "none")
    return movement.bind_scatter_nd(x, indices, updates, node.outputs[0])


@lowers_onnx("Pad", note="constant pads, negative only in constant mode")
def lower_pad(node: Node) -> Binding:
    x = _data(node)
    mode = choice(node, "mode", ("constant", "reflect", "edge", "wrap"))
    pads = setting(node, "pads", 1) or []
    if mode != "constant" and min(pads, default=0) < 0:
        raise Unsupported(f"it has negative pads in {mode} mode")
    axes = setting(node, "axes", 3)
    before = [0] * len(x.shape)
    for k, axis in enumerate(distinct_axes(x, range(len(x.shape)) if axes is None else axes)):
        before[axis] = pads[k]
    value = Prepared(np.array(node.attrs["value"], x.dtype)) if "value" in node.attrs else None
    return movement.bind_pad(x, node.outputs[0], before, mode, value or node.input(2))
