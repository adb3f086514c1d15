"""Small graphs of the common operators, for firmware that can take any model."""

from __future__ import annotations

import dataclasses
import hashlib
from typing import Any

import numpy as np

from nodestep_server.compiler import Program
from nodestep_server.compiler.image_reader import read_tables
from nodestep_server.compiler.image_writer import write_image
from nodestep_server.compiler.planner import plan_arena
from nodestep_server.lowering import bind
from nodestep_server.lowering.tuning import Machine
from nodestep_server.model.graph import Graph, Node, Quantization, Tensor
from nodestep_server.model.lifetimes import find_lifetimes
from nodestep_server.model.options import ModelOptions

_CHANNELS = 8
_ACTIVATION_SCALE, _WEIGHT_SCALE = 1 / 32, 1 / 256
_WINDOW = {"padding": "SAME", "stride_h": 1, "stride_w": 1}


def built_in_programs(machine: Machine, options: ModelOptions) -> list[tuple[Program, Program]]:
    """Each for the target, and with the reference kernels for the server's own CPU."""
    reference = dataclasses.replace(options, kernel_set="reference")
    pairs = []
    for dtype in ("int8", "float32"):
        expected = _compile(dtype, reference, Machine())
        tuned = _compile(dtype, options, machine)
        pairs.append((tuned, expected))
        if tuned.image != expected.image and not options.kernel_set:
            pairs.append((expected, expected))
    return pairs


def _compile(dtype: str, options: ModelOptions, machine: Machine) -> Program:
    graph, name = _Builder(np.dtype(dtype)).build(), f"the {dtype} self-test"
    bindings, lifetimes = bind(graph, options, machine), find_lifetimes(graph)
    plan = plan_arena(graph, bindings, lifetimes)
    image = write_image(graph, bindings, lifetimes, plan, hashlib.sha256(name.encode()).digest())
    return Program(name, graph, image, read_tables(image))


class _Builder:
    def __init__(self, dtype: np.dtype[Any]) -> None:
        self._dtype, self._random = dtype, np.random.default_rng(0)
        self._graph = Graph("tflite", [], [], [], [])

    def build(self) -> Graph:
        large, small = (1, 6, 6, _CHANNELS), (1, 3, 3, _CHANNELS)
        pool = {**_WINDOW, "stride_h": 2, "stride_w": 2, "filter_height": 2, "filter_width": 2}
        image = self._tensor((1, 6, 6, 3))
        conv = self._node("CONV_2D", self._weighted(image, _CHANNELS, 3, 3, 3), large, **_WINDOW)
        operands = self._weighted(conv, 1, 3, 3, _CHANNELS)
        depthwise = self._node("DEPTHWISE_CONV_2D", operands, large, depth_multiplier=1, **_WINDOW)
        operands = self._weighted(depthwise, _CHANNELS, 1, 1, _CHANNELS)
        pointwise = self._node("CONV_2D", operands, large, **_WINDOW)
        added = self._node("ADD", [conv, pointwise], large)
        largest = self._node("MAX_POOL_2D", [added], small, **pool)
        mean = self._node("AVERAGE_POOL_2D", [added], small, **pool)
        operands = self._weighted(self._node("ADD", [largest, mean], small), _CHANNELS, mean.size)
        dense = {"weights_format": "DEFAULT", "keep_num_dims": False}
        logits = self._node("FULLY_CONNECTED", operands, (1, _CHANNELS), **dense)
        scores = self._node("SOFTMAX", [logits], logits.shape, beta=1.0)
        scores.quantization = self._quantization(1 / 256, -128)
        self._graph.inputs, self._graph.outputs = [image], [scores]
        return self._graph

    def _quantization(self, scale: float, zero_point: int) -> Quantization | None:
        if self._dtype.kind == "f":
            return None
        return Quantization(np.array([scale], np.float32), np.array([zero_point], np.int64))

    def _tensor(self, shape: tuple[int, ...]) -> Tensor:
        name = f"t{len(self._graph.tensors)}"
        tensor = Tensor(name, shape, self._dtype, self._quantization(_ACTIVATION_SCALE, -3))
        self._graph.tensors.append(tensor)
        return tensor

    def _constant(self, shape: tuple[int, ...], scale: float, integer: str) -> Tensor:
        tensor, steps = self._tensor(shape), self._random.integers(-60, 61, shape)
        tensor.quantization = self._quantization(scale, 0)
        tensor.data = steps.astype(integer) if tensor.quantization else (steps * scale).astype("f4")
        tensor.known_dtype = tensor.data.dtype
        return tensor

    def _weighted(self, x: Tensor, *shape: int) -> list[Tensor | None]:
        bias = self._constant((_CHANNELS,), _ACTIVATION_SCALE * _WEIGHT_SCALE, "int32")
        return [x, self._constant(shape, _WEIGHT_SCALE, "int8"), bias]

    def _node(
        self, op: str, inputs: list[Tensor | None], shape: tuple[int, ...], **attrs: Any
    ) -> Tensor:
        output = self._tensor(shape)
        attrs["fused_activation_function"] = "NONE"
        self._graph.nodes.append(Node(op.lower(), op, inputs, [output], attrs))
        return output
