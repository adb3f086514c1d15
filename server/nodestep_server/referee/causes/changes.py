"""Ways to change one execution of a node, from which the mistakes are built."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from nodestep_server.model.graph import Array
from nodestep_server.referee.arithmetic import error_of
from nodestep_server.referee.formulas import Call, Number, Result, encoding, is_quantized
from nodestep_server.referee.onnx.weighted import padded_axes
from nodestep_server.referee.recompute import formula_of
from nodestep_server.referee.tflite.options import window
from nodestep_server.referee.windows import Axis, window_axes, windows

Fills = tuple[float, float] | Literal["edge"]
"""The stored values that pad an image before and after it, or copies of its edge."""

_CHANNEL_AXES = {
    "CONV_2D": 0,
    "DEPTHWISE_CONV_2D": 3,
    "FULLY_CONNECTED": 0,
    "Conv": 0,
    "MatMul": -1,
}
"""The axis of the weights along which the output's channels lie."""


class Experiment:
    """A node with one output, and its operands. Each change gives a new experiment.

    A method raises NotImplementedError or LookupError if it does not apply to the node.
    """

    def __init__(self, model_format: str, call: Call) -> None:
        self.format, self.call, self.output = model_format, call, call.output
        is_image = len(self.output.shape) > 2 and call.node.op != "MatMul"
        self.channel_axis = 1 if model_format == "onnx" and is_image else -1
        """Of the input and the output."""

    def result(self) -> Result:
        result = formula_of(self.format, self.call.node.op)(self.call)
        result = result[0] if isinstance(result, list) else result
        if np.ndim(result.error):  # type: ignore[arg-type]
            result = replace(result, error=np.asarray(result.error).reshape(self.output.shape))
        return replace(result, value=np.reshape(result.value, self.output.shape))

    def with_values(self, change: Callable[[Array], Array]) -> Result:
        """Changes the real results, before they are clamped."""
        result = self.result()
        return replace(result, value=change(result.value))

    def with_operand(self, index: int, value: Array | None = None, **fields: Any) -> Experiment:
        """`fields` are those of its quantization."""
        tensor, stored = self.call.tensor(index), list(self.call.stored)
        stored[index] = value = self.call.raw(index) if value is None else value
        quantization = tensor.quantization and replace(tensor.quantization, **fields)
        inputs = list(self.call.node.inputs)
        inputs[index] = replace(tensor, known_shape=value.shape, quantization=quantization)
        return Experiment(self.format, Call(replace(self.call.node, inputs=inputs), stored))

    def with_attributes(self, **attributes: Any) -> Experiment:
        node = replace(self.call.node, attrs=self.call.attrs | attributes)
        return Experiment(self.format, replace(self.call, node=node))

    def zero_point(self, index: int) -> int:
        tensor = self.call.tensor(index)
        return int(encoding(tensor)[1].flat[0]) if is_quantized(tensor) else 0

    def output_encoding(self) -> tuple[float, int]:
        if not is_quantized(self.output):
            raise NotImplementedError("the output is not quantized")
        scales, zero_points = encoding(self.output)
        return float(scales), int(zero_points)

    # Weighted sums

    @property
    def weights_axis(self) -> int:
        if self.call.node.op == "Gemm":
            return 0 if self.call.attrs.get("transB") else 1
        return _CHANNEL_AXES[self.call.node.op]

    def filters(self) -> Array:
        """The stored weights, with the output's channel as their first axis."""
        return np.moveaxis(self.call.raw(1), self.weights_axis, 0)

    def with_filters(self, change: Callable[[Array], Array]) -> Experiment:
        """`change` is given a copy of `filters()`."""
        filters = self.filters()
        changed = change(filters.copy()).reshape(filters.shape)
        return self.with_operand(1, np.moveaxis(changed, 0, self.weights_axis))

    def with_bias(self, change: Callable[[Array], Array]) -> Experiment:
        self.filters()  # Another operator's third input is no bias.
        return self.with_operand(2, change(self.call.wide(2)))

    def sum_scales(self) -> Number:
        """What one unit of an integer accumulator stands for, by channel."""
        self.filters()
        self.output_encoding()
        return np.asarray(
            encoding(self.call.tensor(0))[0] * encoding(self.call.tensor(1))[0].ravel()
        )

    # Windows

    def axes(self) -> list[Axis]:
        call, op = self.call, self.call.node.op
        if op in ("Conv", "AveragePool", "MaxPool"):
            sizes = call.raw(1).shape[2:] if op == "Conv" else call.attrs["kernel_shape"]
            return padded_axes(call, sizes)
        if op in ("CONV_2D", "DEPTHWISE_CONV_2D"):
            sizes = call.raw(1).shape[1:3]
        else:
            sizes = call.attrs["filter_height"], call.attrs["filter_width"]
        return window(call, sizes, call.raw(0).shape, self.output.shape)

    def with_moved_windows(self, axes: Sequence[Axis]) -> Experiment | Result:
        """What lies outside the image is treated as it should be."""
        padded, call = self.with_windows(axes), self.call
        if call.node.op not in ("AVERAGE_POOL_2D", "AveragePool") or call.attrs.get(
            "count_include_pad"
        ):
            return padded
        image = np.ones_like(np.moveaxis(call.raw(0), self.channel_axis, -1)[..., :1], float)
        inside = np.moveaxis(windows(image, axes).mean(window_axes(axes)), -1, self.channel_axis)
        result = padded.result()
        error = error_of(result) / inside + np.zeros(self.output.shape)
        return replace(result, value=result.value / inside, error=error)

    def with_windows(self, axes: Sequence[Axis], fills: Fills | None = None) -> Experiment:
        """Pads the input itself, so that the formula adds nothing.

        Without `fills`, it is padded as it should be.
        """
        x, first = self.call.raw(0), 2 if self.format == "onnx" else 1
        margins, kept = [(0, 0)] * x.ndim, [slice(None)] * x.ndim
        for at, axis in enumerate(axes, first):
            margins[at] = axis.before, max(axis.span - axis.before - x.shape[at], 0)
            kept[at] = slice(axis.span)
        if fills is None and self.call.node.op in ("MAX_POOL_2D", "MaxPool"):
            fills = (x.min(), x.min())
        padded = _padded(x, margins, fills or (self.zero_point(0),) * 2, self.zero_point(0))
        strides, dilations = [axis.stride for axis in axes], [axis.dilation for axis in axes]
        attributes: dict[str, Any] = {"strides": strides, "dilations": dilations}
        attributes |= {"pads": [0] * 2 * len(axes), "auto_pad": "NOTSET"}
        for letter, axis in zip("hw", axes, strict=False):
            attributes[f"stride_{letter}"] = axis.stride
            attributes[f"dilation_{letter}_factor"] = axis.dilation
        return self.with_operand(0, padded[tuple(kept)]).with_attributes(**attributes)


def _padded(x: Array, margins: Sequence[tuple[int, int]], fills: Fills, zero: int) -> Array:
    if isinstance(fills, str):
        return np.pad(x, margins, "edge")
    sides = [([(n, 0) for n, _ in margins], fills[0]), ([(0, n) for _, n in margins], fills[1])]
    # A corner lies on both sides. A kernel that gets either right skips it.
    for widths, fill in sorted(sides, key=lambda side: side[1] == zero):
        x = np.pad(x, widths, constant_values=fill)
    return x
