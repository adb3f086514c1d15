"""Batch, instance, layer and local response normalization."""

from __future__ import annotations

from nodestep_server.lowering.binding import Binding, Params, Unsupported
from nodestep_server.lowering.onnx.operands import expect_floats
from nodestep_server.lowering.onnx.registry import FLOAT, lowers_onnx
from nodestep_server.lowering.operands import axis_of, expect_elements, required_inputs
from nodestep_server.model.graph import Node, Tensor


@lowers_onnx("BatchNormalization", types=FLOAT, note="inference mode")
def lower_batch_norm(node: Node) -> Binding:
    if node.attrs.get("training_mode") or len(node.outputs) > 1:
        raise Unsupported("it is in training mode; export the model for inference")
    return _per_channel(node, "batch_norm_f32", ("a scale", "a bias", "a mean", "a variance"))


@lowers_onnx("InstanceNormalization", types=FLOAT)
def lower_instance_norm(node: Node) -> Binding:
    return _per_channel(node, "instance_norm_f32", ("a scale", "a bias"))


@lowers_onnx("LayerNormalization", types=FLOAT, note="scale and bias of the normalized shape")
def lower_layer_norm(node: Node) -> Binding:
    x, scale = required_inputs(node, 2, optional=1)
    expect_elements(x)
    if any(output.dtype != x.dtype for output in node.outputs):
        raise Unsupported("its stash_type is not float32")
    normalized = x.shape[axis_of(x, node.attrs["axis"]) :]
    for tensor, role in ((scale, "a scale"), (node.input(2), "a bias")):
        if tensor:
            leading = (1,) * (len(tensor.shape) - len(normalized))
            expect_floats(tensor, leading + normalized, role)
    return Binding("reference/layer_norm_f32", [x, scale, node.input(2)], _epsilon(node))


@lowers_onnx("LRN", types=FLOAT)
def lower_lrn(node: Node) -> Binding:
    (x,) = required_inputs(node, 1)
    _expect_channels(x)
    size = node.attrs["size"]
    if size < 1:
        raise Unsupported(f"its size is {size}; the least is 1")
    fields = {
        "channels_before": (size - 1) // 2,
        "channels_after": size // 2,
        "bias": node.attrs["bias"],
        "alpha": node.attrs["alpha"] / size,
        "beta": node.attrs["beta"],
    }
    return Binding("reference/lrn_nchw_f32", [x], Params("ns_lrn_nchw_params", fields))


def _per_channel(node: Node, kernel: str, roles: tuple[str, ...]) -> Binding:
    x, *others = required_inputs(node, 1 + len(roles))
    _expect_channels(x)
    for tensor, role in zip(others, roles, strict=True):
        expect_floats(tensor, x.shape[1:2], role)
    return Binding(f"reference/{kernel}", [x, *others], _epsilon(node))


def _expect_channels(x: Tensor) -> None:
    if len(x.shape) < 2 or not x.size:
        raise Unsupported(f"expected an input with a batch and channels, found {x}")


def _epsilon(node: Node) -> Params:
    return Params("ns_standardize_params", {"epsilon": node.attrs["epsilon"]})
