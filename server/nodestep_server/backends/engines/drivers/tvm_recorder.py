"""Follows one pass of TVM's virtual machine through its hook, and copies what each kernel gives."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

import tvm
import tvm_ffi

from nodestep_server.backends.engines.drivers.base import Array
from nodestep_server.backends.engines.drivers.tvm_listing import Call

_RESHAPE = "vm.builtin.reshape"


class StopPass(Exception):  # noqa: N818 - an event, not a fault
    """Ends a pass before the call that is known to fail."""


class _Operand(NamedTuple):
    tensor: int
    shape: tuple[int, ...]


class Recorder:
    def __init__(
        self,
        inputs: Sequence[Any],
        bytecode_functions: Collection[str],
        stop_before: int | None,
        report: Callable[[int, bool], object],
    ) -> None:
        self.calls: list[Call] = []
        self.values: dict[int, Array] = {}
        """Of the inputs and of each call's outputs. The machine reuses their memory."""
        self.constants: dict[int, Any] = {}
        self._bytecode_functions, self._stop_before = bytecode_functions, stop_before
        self._report = report
        self._invocations: list[tuple[Any, list[Any]]] = []
        # These hold on to their keys, so that no other tensor can get the same identity.
        self._numbers: dict[int, tuple[int, Any]] = {}
        self._unwritten: dict[int, Any] = {}
        self._shape_heaps: dict[int, Any] = {}
        for tensor in inputs:
            self._add(tensor)

    def hook(self, function: Any, name: str, is_before: bool, result: Any, *arguments: Any) -> int:
        tensors = [each for each in arguments if isinstance(each, tvm_ffi.Tensor)]
        if name in self._bytecode_functions or any(
            _identity(each) in self._shape_heaps for each in tensors
        ):
            return 0
        # The machine may call a kernel through call_tir_dyn, which hides the kernel's name.
        is_kernel = not name.startswith("vm.builtin.") or name == "vm.builtin.call_tir_dyn"
        if is_before:
            if is_kernel:
                self._begin_call()
        elif is_kernel:
            self._end_call(function, name, arguments, result)
        elif name == "vm.builtin.alloc_shape_heap":
            self._shape_heaps[_identity(result)] = result
        elif name == "vm.builtin.alloc_tensor":
            self._unwritten[_identity(result)] = result
        elif name == _RESHAPE:
            self._numbers[_identity(result)] = self._number_of(tensors[0]), result
        elif self._is_new(result) and not _only_passes_on(name):
            self._begin_call()
            self._end_call(function, name, arguments, result)
        return 0

    def outputs(self, result: Any) -> list[int]:
        """The function's results. One that is a reshaped view gets a call, to have its shape."""
        numbers = []
        for tensor in _tensors_in(result, strict=True):
            number = self._number_of(tensor)
            self._require_unchanged(tensor, number, "an output was overwritten after its call")
            if number in self.values and self.values[number].shape != tuple(tensor.shape):
                source = self._tensor_for(number)
                self._begin_call()
                reshape, shape = tvm_ffi.get_global_func(_RESHAPE), tvm_ffi.Shape(tensor.shape)
                self._end_call(reshape, _RESHAPE, (source, shape), reshape(source, shape))
                (number,) = self.calls[-1].outputs
            numbers.append(number)
        return numbers

    def invocation(self, call: int) -> tuple[Any, list[Any]]:
        """The call's function, and its arguments with the values that they had."""
        function, arguments = self._invocations[call]
        return function, [
            tvm.runtime.tensor(self.values[each.tensor].reshape(each.shape))
            if isinstance(each, _Operand)
            else each
            for each in arguments
        ]

    def _tensor_for(self, number: int) -> Any:
        """A tensor with that number's value and shape."""
        tensor = tvm.runtime.tensor(self.values[number])
        self._numbers[_identity(tensor)] = number, tensor
        return tensor

    def _begin_call(self) -> None:
        if len(self.calls) == self._stop_before:
            raise StopPass
        self._report(len(self.calls), True)

    def _end_call(self, function: Any, name: str, arguments: Sequence[Any], result: Any) -> None:
        call = Call(str(name), [], [], [], [])
        for tensor in _tensors_in(arguments):
            if self._unwritten.pop(_identity(tensor), None) is not None:
                call.outputs.append(self._add(tensor))
            else:
                call.inputs.append(self._number_of(tensor))
                call.input_shapes.append(tuple(tensor.shape))
                problem = f"{name} has an input that was changed in place, which cannot be followed"
                self._require_unchanged(tensor, call.inputs[-1], problem)
        call.outputs.extend(self._add(each) for each in _tensors_in(result) if self._is_new(each))
        call.output_layouts.extend(
            (self.values[each].dtype, self.values[each].shape) for each in call.outputs
        )
        self._invocations.append((function, list(map(self._operand, arguments))))
        self.calls.append(call)
        self._report(len(self.calls), False)

    def _operand(self, argument: Any) -> Any:
        if isinstance(argument, tvm_ffi.Tensor) and self._number_of(argument) in self.values:
            return _Operand(self._number_of(argument), tuple(argument.shape))
        return argument

    def _require_unchanged(self, tensor: Any, number: int, problem: str) -> None:
        if number in self.values and tensor.numpy().tobytes() != self.values[number].tobytes():
            raise ValueError(problem)

    def _is_new(self, result: Any) -> bool:
        return isinstance(result, tvm_ffi.Tensor) and _identity(result) not in self._numbers

    def _add(self, tensor: Any) -> int:
        number = len(self.values) + len(self.constants)
        self._numbers[_identity(tensor)], self.values[number] = (number, tensor), tensor.numpy()
        return number

    def _number_of(self, tensor: Any) -> int:
        """A tensor that no call has made is one of the library's constants."""
        if _identity(tensor) in self._unwritten:
            raise ValueError("it uses a tensor that no kernel has written")
        if self._is_new(tensor):
            number = len(self.values) + len(self.constants)
            self._numbers[_identity(tensor)], self.constants[number] = (number, tensor), tensor
        return self._numbers[_identity(tensor)][0]


def _only_passes_on(name: str) -> bool:
    return name in ("vm.builtin.copy", "vm.builtin.tuple_getitem", "vm.builtin.invoke_closure")


def _identity(tensor: Any) -> int:
    return int(tensor.__chandle__())


def _tensors_in(value: Any, strict: bool = False) -> Iterator[Any]:
    if isinstance(value, tvm_ffi.Tensor):
        yield value
    elif isinstance(value, tvm_ffi.Array) or type(value) is tuple:
        for each in value:
            yield from _tensors_in(each, strict)
    elif strict:
        raise ValueError(f"it returns a {type(value).__name__}, and only tensors can be read")
