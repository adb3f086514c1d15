"""Names each node's kernel. Most are called Eval, so a name also says where its code is from."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from contextlib import suppress

from nodestep_server.backends.attached.cpus import ARM
from nodestep_server.backends.attached.program import Program, Symbol, plain_name
from nodestep_server.backends.source_lines import unit_at

_CALL_DEPTH = 3


def kernel_name(program: Program, pointer: int) -> str:
    """Such as "cmsis_nn/conv.cc:Eval". In a stripped file it is the address."""
    address = program.cpu.code_address(pointer)
    symbol = program.function_at(address)
    if not symbol:
        return f"{address:#x}"
    name, source = plain_name(symbol.name), None
    with suppress(Exception):  # Debug information that cannot be read only makes the name shorter.
        source = unit_at(program.elf, address - program.bias)
    # TFLite Micro keeps its reference kernels in kernels/, and each vendor's in a folder below.
    folder = source.parent.name if source else ""
    kernel_set = "reference" if folder == "kernels" else folder
    if not kernel_set and _calls_cmsis_nn(program, symbol):
        kernel_set = "cmsis_nn"
    name = f"{source.name}:{name}" if source else name
    return f"{kernel_set}/{name}" if kernel_set else name


def _calls_cmsis_nn(program: Program, kernel: Symbol) -> bool:
    """Whether the kernel's code leads there. Which branch it takes is not known."""
    reached = level = {kernel} if program.cpu is ARM else set()
    for _ in range(_CALL_DEPTH):
        level = {callee for each in level for callee in _callees(program, each)} - reached
        reached = reached | level
    return any(each.name.startswith("arm_") for each in reached)


def _callees(program: Program, function: Symbol) -> Iterator[Symbol]:
    """Decodes Thumb's BL and B.W. Only a jump to the very start of a function counts."""
    code = program.content_at(function.address, function.size)
    for offset in range(0, len(code) - 3, 2):
        high, low = struct.unpack_from("<HH", code, offset)
        if high & 0xF800 != 0xF000 or low & 0x9000 != 0x9000:
            continue
        sign = high >> 10 & 1
        bit_23, bit_22 = (1 ^ sign ^ (low >> shift & 1) for shift in (13, 11))
        jump = bit_23 << 23 | bit_22 << 22 | (high & 0x3FF) << 12 | (low & 0x7FF) << 1
        target = function.address + offset + 4 + jump - (sign << 24)
        if (callee := program.function_at(target)) and callee.address == target:
            yield callee
