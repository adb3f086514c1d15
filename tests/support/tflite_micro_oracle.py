"""Every node's outputs according to TFLite Micro's reference kernels."""

from __future__ import annotations

import platform
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pytest
import tflite

import nodestep

_ARENA_BYTES = 16 << 20
FLOAT_TOLERANCE = 1e-5  # Of a tensor's peak.


class Oracle:
    @staticmethod
    def require() -> None:
        if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
            pytest.skip("the tflite-micro wheel is for x86-64 Linux only")

    def __init__(self, model: bytes) -> None:
        self.require()
        from tflite_micro.python.tflite_micro import runtime

        self._interpreter = runtime.Interpreter.from_bytes(
            model,
            arena_size=_ARENA_BYTES,
            intrepreter_config=runtime.InterpreterConfig.kPreserveAllTensors,
        )
        self._subgraph = subgraph = tflite.Model.GetRootAs(model).Subgraphs(0)
        operators = [subgraph.Operators(index) for index in range(subgraph.OperatorsLength())]
        self._node_outputs = [
            [operator.Outputs(k) for k in range(operator.OutputsLength())] for operator in operators
        ]

    def trace(self, inputs: Sequence[np.ndarray]) -> list[list[np.ndarray]]:
        """Runs one pass. Element [n][k] is output k of node n."""
        for index, value in enumerate(inputs):
            self._interpreter.set_input(value, index)
        self._interpreter.invoke()
        return [[self._read(tensor) for tensor in outputs] for outputs in self._node_outputs]

    def check(self, session: nodestep.Session, inputs: Sequence[np.ndarray]) -> None:
        """Asserts that every node agrees: integers exactly, floats within FLOAT_TOLERANCE."""
        self.expect(session.trace(list(inputs)), self.trace(inputs))

    def check_each_node_alone(self, session: nodestep.Session, inputs: Sequence[np.ndarray]):
        """The same, but each node reads TFLite Micro's tensors, so that no error is inherited."""
        traced, found = self.trace(inputs), []
        for index, value in enumerate(inputs):
            session.set_input(index, value)
        for node, (expected,) in zip(session.nodes, traced, strict=True):
            found.append((node, [session.debug_get_output(node.index)]))
            if node.kernel:
                session.set_node_output(node.index, 0, expected)
        self.expect(found, traced)

    @staticmethod
    def expect(found: Iterable[Any], traced: list[list[np.ndarray | None]]) -> None:
        """The same, for a session's trace and one of ours."""
        for (node, outputs), expected in zip(list(found), traced, strict=True):
            label = f"node {node.index} ({node.op} {node.name})"
            for output, wanted in zip(outputs, expected, strict=True):
                if wanted is None:
                    continue
                assert (output.dtype, output.shape) == (wanted.dtype, wanted.shape), label
                if wanted.dtype.kind == "f":
                    limit = FLOAT_TOLERANCE * np.abs(wanted).max(initial=0)
                    assert np.abs(output - wanted).max(initial=0) <= limit, label
                else:
                    np.testing.assert_array_equal(output, wanted, label)

    def _read(self, tensor: int) -> np.ndarray | None:
        """The interpreter does not show a variable's handle."""
        if self._subgraph.Tensors(tensor).Type() == tflite.TensorType.RESOURCE:
            return None
        return np.array(self._interpreter.GetTensor(tensor, 0)["tensor_data"])
