"""Resizing and padding."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from nodestep_server.model.graph import Array
from nodestep_server.referee import resizing
from nodestep_server.referee.formulas import Call, Result, formula

_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
}


@formula("onnx", "Resize Upsample")
def resize(call: Call) -> Result:
    x, attrs = call.wide(0), call.attrs
    if attrs.get("antialias") or (x.dtype.kind != "f" and attrs["mode"] != "nearest"):
        raise NotImplementedError("antialiasing, or blending integers")
    named = [axis % x.ndim for axis in attrs.get("axes") or range(x.ndim)]
    scales = _scales(call, named)
    axes = {axis: _positions(call, axis, scales[k], k) for k, axis in enumerate(named)}
    axes = {k: at for k, at in axes.items() if not np.array_equal(at.exact, np.arange(x.shape[k]))}
    if attrs["mode"] == "cubic":
        taps = partial(resizing.cubic_taps, attrs["cubic_coeff_a"], attrs["exclude_outside"])
        return resizing.interpolate(x, axes, taps)
    if attrs["mode"] != "nearest":
        return resizing.interpolate(x, axes, resizing.linear_taps)
    if "nearest_mode" not in attrs:  # Before opset 11, an axis that shrinks rounds up.
        for axis, scale in zip(named, scales, strict=True):
            if scale < 1 and axis in axes:
                axes[axis] = axes[axis]._replace(exact=axes[axis].exact + 1 - 1e-8)
    return resizing.nearest(x, axes, _ROUNDINGS[attrs.get("nearest_mode", "floor")])


@formula("onnx", "Pad")
def pad(call: Call) -> Result:
    """onnx's evaluator cannot crop, which a negative amount asks for."""
    x, mode = call.raw(0), call.attrs["mode"]
    given = np.reshape(call.integers(1) if call.has(1) else call.attrs["pads"], (2, -1)).T
    amounts = np.zeros((x.ndim, 2), int)
    amounts[call.integers(3) if call.has(3) else slice(None)] = given
    cuts = zip(x.shape, np.maximum(-amounts, 0), strict=True)
    fill = call.raw(2).item() if call.has(2) else call.attrs.get("value", 0)
    kept = [slice(before, size - after) for size, (before, after) in cuts]
    options = {"constant_values": fill} if mode == "constant" else {}
    return Result(np.pad(x[tuple(kept)], np.maximum(amounts, 0), mode, **options))


def _scales(call: Call, named: list[int]) -> list[float]:
    index = 2 if "coordinate_transformation_mode" in call.attrs else 1
    if "scales" in call.attrs:
        return list(call.attrs["scales"])
    if call.has(index) and call.raw(index).size:
        return list(call.wide(index))
    scales = [size / call.raw(0).shape[k] for k, size in zip(named, call.integers(3), strict=True)]
    policy = call.attrs.get("keep_aspect_ratio_policy", "stretch")
    if policy == "stretch":
        return scales
    return [min(scales) if policy == "not_larger" else max(scales)] * len(scales)


def _positions(call: Call, axis: int, scale: float, place: int) -> resizing.Positions:
    """Each of the specification's formulas is first + pixel * step."""
    mode = call.attrs.get("coordinate_transformation_mode", "asymmetric")
    size, new_size = call.raw(0).shape[axis], call.output.shape[axis]
    step = 1 / scale
    first = {
        "asymmetric": 0.0,
        "tf_half_pixel_for_nn": step / 2,
        "half_pixel_symmetric": (size - new_size * step + step - 1) / 2,
    }.get(mode, (step - 1) / 2)
    if mode in ("align_corners", "tf_crop_and_resize"):
        start, end = (0, 1) if mode == "align_corners" else call.wide(1).reshape(2, -1)[:, place]
        if min(start, end) < 0 or max(start, end) > 1:
            raise NotImplementedError("extrapolation")
        first, step = start * (size - 1), (end - start) * (size - 1) / max(new_size - 1, 1)
        if new_size == 1 and mode == "tf_crop_and_resize":
            first += step / 2
    elif mode == "pytorch_half_pixel" and new_size == 1:
        first = 0.0
    return resizing.in_float32(first + step * np.arange(new_size), step)
