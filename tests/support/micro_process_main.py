"""The child of micro_process.py: runs TFLite Micro in a loop, and plants faults in it."""

import ctypes
import itertools
import os
import pickle
import select
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import tflite
from tflite_micro.python.tflite_micro import runtime

ARENA_BYTES = 1 << 20
PAUSE_S = 0.02
PR_SET_PTRACER = 0x59616D61
WORD = 8
INVOKE_WORD, REGISTRATION_WORDS = 3, 7
OPERATOR_INPUTS, OPERATOR_OUTPUTS = 6, 8  # Offsets in flatbuffer vtables.

Invoke = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
GetEvalTensor = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int)


def word_at(address):
    return ctypes.c_uint64.from_address(address)


def mappings():
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, access, *_, name = line.split()
        yield *(int(each, 16) for each in span.split("-")), access, name


def library_function(name):
    library = os.path.realpath(sys.argv[1])
    base = next(start for start, _, _, mapped in mappings() if mapped == library)
    symbols = subprocess.check_output(["nm", "--defined-only", library], text=True).splitlines()
    return base + next(int(each[:16], 16) for each in symbols if name in each and " T " in each)


class Planter:
    """Gives a node a kernel that calls the real one and then damages a tensor."""

    def __init__(self, model):
        self._graph = tflite.Model.GetRootAs(model).Subgraphs(0)
        self._base = ctypes.cast(model, ctypes.c_void_p).value
        self._get_tensor = GetEvalTensor(library_function("MicroContextGetEvalTensor"))
        self._first_node, self._stride = self._find_nodes()
        self._alive = []

    def wrong_kernel(self, node):
        self.damage(node, self._graph.Operators(node).Outputs(0))

    def damage(self, node, tensor):
        slot = word_at(self._first_node + (node + 1) * self._stride - WORD)
        words = ctypes.c_uint64 * REGISTRATION_WORDS
        registration = words(*words.from_address(slot.value))
        real = Invoke(registration[INVOKE_WORD])
        length = min(int(np.prod(self._graph.Tensors(tensor).ShapeAsNumpy())), 16)

        @Invoke
        def invoke(context, node_address):
            status = real(context, node_address)
            data = word_at(self._get_tensor(context, tensor)).value
            ctypes.memmove(data, bytes(b ^ 0x55 for b in ctypes.string_at(data, length)), length)
            return status

        registration[INVOKE_WORD] = ctypes.cast(invoke, ctypes.c_void_p).value
        slot.value = ctypes.addressof(registration)
        self._alive += registration, invoke

    def _vector(self, node, field):
        table = self._graph.Operators(node)._tab
        return self._base + table.Vector(table.Offset(field)) - 4

    def _find_nodes(self):
        """A node starts with pointers to its inputs and outputs in the model."""
        with open("/proc/self/mem", "rb", buffering=0) as memory:
            for start, end, access, _ in mappings():
                if access != "rw-p":
                    continue
                with suppress(OSError):
                    words = np.frombuffer(os.pread(memory.fileno(), end - start, start), np.uint64)
                    first, second = (
                        np.flatnonzero(
                            (words[:-1] == self._vector(node, OPERATOR_INPUTS))
                            & (words[1:] == self._vector(node, OPERATOR_OUTPUTS))
                        )
                        for node in (0, 1)
                    )
                    for a, b in itertools.product(first.tolist(), second.tolist()):
                        if 0 < b - a <= 16:
                            return start + a * WORD, (b - a) * WORD
        raise LookupError("the interpreter's nodes were not found")


def run_until_the_next_order(model, samples, wrong_kernel, stray_write, idle, log_path):
    interpreter = runtime.Interpreter.from_bytes(model, arena_size=ARENA_BYTES)
    graph = tflite.Model.GetRootAs(model).Subgraphs(0)
    if samples is None:
        details = map(interpreter.get_input_details, range(graph.InputsLength()))
        samples = [[np.zeros(each["shape"], each["dtype"]) for each in details]]
    if wrong_kernel is not None or stray_write:
        planter = Planter(model)
        if wrong_kernel is not None:
            planter.wrong_kernel(wrong_kernel)
        if stray_write:
            planter.damage(*stray_write)

    with open(log_path, "wb", buffering=0) as log:
        for number in itertools.count():
            if select.select([sys.stdin], [], [], None if idle else PAUSE_S)[0]:
                return
            sample = number % len(samples)
            for position, value in enumerate(samples[sample]):
                interpreter.set_input(value, position)
            try:
                interpreter.invoke()
                outputs = [interpreter.get_output(k) for k in range(graph.OutputsLength())]
            except RuntimeError:
                outputs = None
            log.write(pickle.dumps((number, sample, outputs)))


if __name__ == "__main__":
    # Under Yama, only an ancestor may trace a process, unless it names another.
    ctypes.CDLL(None).prctl(PR_SET_PTRACER, ctypes.c_ulong(os.getppid()), 0, 0, 0)
    with suppress(EOFError):
        while True:
            run_until_the_next_order(*pickle.load(sys.stdin.buffer))
