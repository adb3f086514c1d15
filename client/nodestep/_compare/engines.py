"""Another inference engine as the other side. It runs in a child process, since it can crash."""

from __future__ import annotations

import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from nodestep._compare.sides import Difference, Outputs, Side
from nodestep._model import Array, Model, TensorInfo
from nodestep_proto.errors import ModelError, UsageError
from nodestep_proto.support.extras import require_module
from nodestep_proto.tensors import describe


class _Package(NamedTuple):
    module: str
    model_format: str


ENGINES = {
    "litert": _Package("ai_edge_litert", "tflite"),
    "tflite-micro": _Package("tflite_micro", "tflite"),
    "onnxruntime": _Package("onnxruntime", "onnx"),
}

# Unlike `-m`, this lets no file in the user's working folder shadow a module.
_START = (
    "import sys; sys.path[:] = filter(None, sys.path); "
    "from nodestep._compare.engine_main import main; main()"
)
_LOG_LINES_SHOWN = 3


class Engine(Side):
    def __init__(self, name: str, model: Model, files: Mapping[str, bytes]) -> None:
        package = ENGINES[name]
        if model.format != package.model_format:
            raise UsageError(
                f"{name} runs {package.model_format} models, and {model.name} is {model.format}"
            )
        require_module(package.module, f"comparing with {name}")
        self.name, self._model, self._files = name, model, files
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - it lasts until close()
        self._process = subprocess.Popen(
            [sys.executable, "-c", _START],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            # Ctrl-C is for this process to handle.
            start_new_session=True,
        )

    def load(self, *, intermediates: bool) -> None:
        """Without `intermediates`, the engine runs as it does by default."""
        model = self._model
        tensors = [each for node in model.nodes for each in node.outputs]
        self._tensors = tensors if intermediates else []
        shapes = [(each.name, each.shape) for each in model.inputs]
        self.excuses = self._ask((self.name, dict(self._files), shapes, _keys(self._tensors)))

    def begin(self, inputs: Sequence[Array], *, carry: bool = False) -> None:
        self._inputs, self._carry = inputs, carry

    def advance(self, first: int, expected: Sequence[Outputs]) -> Difference | None:
        raise UsageError(f"{self.name} can only be the other side")

    def compute(self, first: int, end: int) -> list[Outputs]:
        raise UsageError(f"{self.name} cannot stop between nodes")

    def trace(self) -> list[Outputs]:
        values = self._values(self._inputs, self._tensors, self._carry)
        return [[values.get(each.index) for each in node.outputs] for node in self._model.nodes]

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        values = self._values(inputs, self._model.outputs, carry=False)
        if missing := [each.name for each in self._model.outputs if each.index not in values]:
            raise ModelError(f"{self.name} gives no value for the output {missing[0]!r}")
        return [values[each.index] for each in self._model.outputs]

    def close(self) -> None:
        self._process.kill()
        with suppress(OSError, ValueError):
            self._process.communicate()
        self._log.close()

    def _values(
        self, inputs: Sequence[Array], tensors: Sequence[TensorInfo], carry: bool
    ) -> dict[int, Array]:
        values, answers = {}, self._ask((list(inputs), _keys(tensors), carry))
        for tensor, value in zip(tensors, answers, strict=True):
            if value is None:
                continue
            # TFLite's engines do not keep scalars apart from tensors of one element.
            if value.size == 1 and set(tensor.shape) <= {1}:
                value = value.reshape(tensor.shape)
            if (found := describe(value.dtype, value.shape)) != str(tensor):
                raise ModelError(
                    f"{self.name} makes {tensor.name!r} {found}, not {tensor}, so the graphs do "
                    "not correspond"
                )
            values[tensor.index] = value
        return values

    def _ask(self, request: object) -> Any:
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump(request, self._process.stdin)
            self._process.stdin.flush()
            problem, answer = pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            status = self._process.wait()
            how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            problem, answer = f"it crashed ({how})", None
        if problem:
            self._log.seek(0)
            said = self._log.read().decode(errors="replace").splitlines()[-_LOG_LINES_SHOWN:]
            lines = [f"{self.name} cannot run {self._model.name}: {problem}", *said]
            raise ModelError("\n  ".join(lines))
        return answer


def _keys(tensors: Sequence[TensorInfo]) -> list[tuple[int, str]]:
    return [(each.index, each.name) for each in tensors]
