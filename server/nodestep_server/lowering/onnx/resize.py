"""Resize and Upsample. The host works out where each output pixel comes from."""

from __future__ import annotations

from fractions import Fraction

import numpy as np

from nodestep_server.lowering.binding import Binding, Unsupported
from nodestep_server.lowering.onnx.operands import choice, distinct_axes, setting
from nodestep_server.lowering.onnx.registry import lowers_onnx
from nodestep_server.lowering.onnx.resize_positions import (
    ROUNDINGS,
    TRANSFORMATIONS,
    Positions,
    ResizedAxis,
    simplest_fraction,
)
from nodestep_server.lowering.operands import expect_elements, required_inputs, shared_type
from nodestep_server.lowering.resize import (
    bind_resize_cubic,
    bind_resize_linear,
    bind_resize_nearest,
)
from nodestep_server.model.graph import Array, Node, Tensor


@lowers_onnx(
    "Resize",
    "Upsample",
    note="two adjacent axes; nearest, linear in floats or 8 bits, or cubic in floats; "
    "no antialiasing or extrapolation",
)
def lower_resize(node: Node) -> Binding:
    (x,) = required_inputs(node, 1, optional=3)
    output = node.outputs[0]
    expect_elements(x)
    expect_elements(output)
    modes = ("nearest", "linear", "cubic") if _since_opset_11(node) else ("nearest", "linear")
    mode = choice(node, "mode", modes)
    if node.attrs.get("antialias"):
        raise Unsupported("antialiasing is not supported")
    sources = [_sources(node, each) for each in _axes(node, x, output)]
    # A scale of 1 does not tell: a crop or a half-pixel shift moves pixels all the same.
    resized = [k for k, size in enumerate(x.shape) if not _is_unchanged(sources[k], size)]
    axis = min([*resized, len(x.shape) - 2])
    if axis < 0 or max(resized, default=axis) > axis + 1:
        raise Unsupported(f"expected it to resize two adjacent axes of {x}, found axes {resized}")
    rows, columns = sources[axis : axis + 2]
    if mode == "nearest":
        return bind_resize_nearest(x, output, axis, rows, columns)
    shared_type("float32", x)
    if mode == "cubic":
        slope, repeat = node.attrs["cubic_coeff_a"], not node.attrs["exclude_outside"]
        return bind_resize_cubic(x, output, axis, rows, columns, slope, repeat)
    return bind_resize_linear(x, output, axis, rows, columns)


def _since_opset_11(node: Node) -> bool:
    return node.op == "Resize" and int(node.attrs["opset"]) >= 11


def _is_unchanged(sources: Array, size: int) -> bool:
    return len(sources) == size and (size == 1 or np.array_equal(sources, np.arange(size)))


def _axes(node: Node, x: Tensor, output: Tensor) -> list[ResizedAxis]:
    named = distinct_axes(x, node.attrs.get("axes") or range(len(x.shape)))
    scales, regions = _scales(node, x, named), _regions(node, named)
    return [
        ResizedAxis(size, output.shape[k], scales.get(k, Fraction(1)), *regions.get(k, ()))
        for k, size in enumerate(x.shape)
    ]


def _scales(node: Node, x: Tensor, axes: list[int]) -> dict[int, Fraction]:
    if given := setting(node, "scales", 2 if _since_opset_11(node) else 1):
        return dict(zip(axes, _fractions(given, "scales", len(axes)), strict=True))
    sizes = setting(node, "sizes", 3) or []
    scales = {k: Fraction(size, x.shape[k]) for k, size in zip(axes, sizes, strict=True)}
    policies = ("stretch", "not_larger", "not_smaller")
    policy = choice(node, "keep_aspect_ratio_policy", policies, "stretch")
    if policy == "stretch":
        return scales
    return dict.fromkeys(axes, (min if policy == "not_larger" else max)(scales.values()))


def _regions(node: Node, axes: list[int]) -> dict[int, tuple[Fraction, Fraction]]:
    """The start and end of the crop along each axis."""
    if node.attrs.get("coordinate_transformation_mode") != "tf_crop_and_resize":
        return {}
    bounds = _fractions(setting(node, "roi", 1) or [], "roi", 2 * len(axes))
    regions = {axis: (bounds[k], bounds[len(axes) + k]) for k, axis in enumerate(axes)}
    if setting(node, "scales", 2) and any(end - start != 1 for start, end in regions.values()):
        raise Unsupported(
            "it crops and has scales, for which ONNX's specification and ONNX Runtime give "
            "different shapes: export it with sizes"
        )
    return regions


def _fractions(values: list[float], name: str, count: int) -> list[Fraction]:
    if len(values) != count or not np.isfinite(np.array(values, np.float32)).all():
        raise Unsupported(f"expected {count} finite values in its {name}, found {values}")
    return [simplest_fraction(value) for value in values]


def _sources(node: Node, axis: ResizedAxis) -> Array:
    """For each pixel of the output, its position in the input."""
    transformation = choice(node, "coordinate_transformation_mode", TRANSFORMATIONS, "asymmetric")
    positions = Positions.along(axis, transformation)
    if transformation == "tf_crop_and_resize" and not positions.lie_within(axis.size):
        raise Unsupported("its roi reaches beyond the input, and extrapolation is not supported")
    if node.attrs["mode"] != "nearest":
        return positions.real()
    before_opset_11 = "floor" if axis.scale >= 1 else "ceil"
    nearest = positions.rounded(choice(node, "nearest_mode", ROUNDINGS, before_opset_11))
    return np.clip(nearest, 0, axis.size - 1)
