"""A library in TVM's virtual machine. One machine is watched, and a second is timed as it ships."""

from __future__ import annotations

import os
import re
import struct
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import tvm
import tvm_ffi
from tvm.runtime.vm import VirtualMachine

from nodestep_server.backends.engines.drivers.base import Array
from nodestep_server.backends.engines.drivers.tvm_listing import PROGRESS, Call, Listing, Parameter
from nodestep_server.backends.engines.drivers.tvm_recorder import Recorder, StopPass

_SKIP_CALL = 1
# How vm.builtin.match_shape treats a dimension.
_IS_NUMBER, _IS_STORED, _IS_AS_STORED = 0, 1, 3


class Machine:
    def __init__(self, library: str, function: str, threads: int, progress: str) -> None:
        # TVM would bind its threads to the first cores, in every session alike.
        os.environ.setdefault("TVM_BIND_THREADS", "0")
        os.environ["TVM_NUM_THREADS"] = str(threads)
        module = tvm.runtime.load_module(library)
        if not module.implements_function("vm_load_executable"):
            raise ValueError(
                "it holds no bytecode: export what tvm.compile gives for a Relax module"
            )
        self._function = function
        self._bytecode = dict(re.findall(r"^@(\S+):\n((?:  .*\n)*)", module["as_text"](), re.M))
        self._require_straight_code()
        self._watched, self._shipped = (VirtualMachine(module, tvm.cpu()) for _ in range(2))
        self._progress = os.open(progress, os.O_WRONLY)
        self._inputs: Sequence[Array] = ()
        self._recorder: Recorder

    def parameters(self) -> list[Parameter]:
        """The library states them only in the checks that begin its function, so this calls it
        with stand-ins, skips every call, and reads the checks' arguments."""
        module, function = self._watched.module, self._function
        stand_ins = [tvm.runtime.empty([1]) for _ in range(module["get_function_arity"](function))]
        checks: dict[tuple[str, int], Sequence[Any]] = {}

        def note(_: Any, name: str, is_before: bool, result: Any, *arguments: Any) -> int:
            for index, stand_in in enumerate(stand_ins):
                if arguments and stand_in.same_as(arguments[0]):
                    checks.setdefault((name.removeprefix("vm.builtin."), index), arguments[1:-1])
            return _SKIP_CALL

        self._watched.set_instrument(note)
        self._watched[function](*stand_ins)
        parameters = []
        for index in range(len(stand_ins)):
            name = str(module["get_function_param_name"](function, index))
            rank, *dtype = checks.get(("check_tensor_info", index), [None])
            if not dtype or not dtype[0]:
                raise ValueError(f"its parameter {name!r} is not a tensor of a stated type")
            sizes: list[int | str | None] | None = None if rank < 0 else [None] * rank
            if match := checks.get(("match_shape", index)):
                sizes = list(map(_size, match[2::2], match[3::2]))
            parameters.append(Parameter(name, str(dtype[0]), sizes))
        return parameters

    def list_calls(self, inputs: Sequence[Array]) -> Listing:
        outputs = self._record(inputs, None)
        constants = {number: each.numpy() for number, each in self._recorder.constants.items()}
        return Listing(self._recorder.calls, constants, outputs)

    def run(self, inputs: Sequence[Array], stop_before: int | None) -> list[Call]:
        with suppress(StopPass):
            self._record(inputs, stop_before)
        return self._recorder.calls

    def read(self, tensor: int, offset: int, length: int) -> bytes:
        value = self._recorder.values[tensor]
        return value.reshape(-1).view(np.uint8)[offset : offset + length].tobytes()

    def time(self, call: int | None, number: int, repeat: int) -> list[int]:
        """A call of the last pass, or the whole function. Gives each repeat's nanoseconds.

        TVM's own evaluator runs the loop, since a call from Python takes longer than many kernels.
        """
        if call is None:
            function = self._shipped[self._function]
            arguments = list(map(tvm.runtime.tensor, self._inputs))
        else:
            function, arguments = self._recorder.invocation(call)
        tvm_ffi.register_global_func("nodestep.timed", function, override=True)
        device = tvm.cpu().dlpack_device_type(), 0
        # No least time, 100 retries for a time of zero, no cooling down and no flushing of caches.
        defaults = 0, 100, 0, 1, 0, ""
        evaluator = tvm_ffi.get_global_func("runtime.RPCTimeEvaluator")(
            None, "nodestep.timed", *device, number, repeat, *defaults
        )
        means = struct.unpack(f"{repeat}d", evaluator(*arguments))
        return [round(seconds * number * 1e9) for seconds in means]

    def _record(self, inputs: Sequence[Array], stop_before: int | None) -> list[int]:
        self._inputs, tensors = inputs, list(map(tvm.runtime.tensor, inputs))
        self._recorder = Recorder(tensors, self._bytecode, stop_before, self._report)
        self._watched.set_instrument(self._recorder.hook)
        return self._recorder.outputs(self._watched[self._function](*tensors))

    def _report(self, finished: int, is_in_call: bool) -> None:
        os.pwrite(self._progress, PROGRESS.pack(finished, is_in_call), 0)

    def _require_straight_code(self) -> None:
        if self._function not in self._bytecode:
            raise ValueError(
                f"it has no function {self._function!r}: choose from "
                f"{', '.join(self._bytecode)} with --signature"
            )
        reached = [self._function]
        for name in reached:
            code = self._bytecode[name]
            # A loop is a function that calls itself, so it has a branch too.
            if re.search(r"^  If\b", code, re.M):
                raise ValueError(
                    f"its function {name!r} has a branch or a loop (If), so its calls depend on "
                    "the data. Export each side as a function, and choose one with --signature"
                )
            named = set(re.findall(r"[^\s,\[\]]+", code))
            reached += [each for each in self._bytecode if each in named and each not in reached]


def _size(rule: int, value: int) -> int | str | None:
    if rule == _IS_NUMBER:
        return value
    return f"slot {value}" if rule in (_IS_STORED, _IS_AS_STORED) else None


def load(setup: tuple[str, str, int, str]) -> Machine:
    return Machine(*setup)
