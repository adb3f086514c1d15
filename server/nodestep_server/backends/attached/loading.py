"""Finds where the ELF file is loaded, and checks that it is the code that the target runs."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from nodestep_proto.errors import UsageError
from nodestep_server.backends.attached.memory import Memory
from nodestep_server.backends.attached.program import Program
from nodestep_server.backends.attached.stub import RefusedError, Stub

_AT_ENTRY = 9
_SAMPLES, _SAMPLE_BYTES = 12, 128
_LIBRARY = re.compile(r'<library name="([^"]*)"[^>]*l_addr="(0x[0-9a-fA-F]+)"')


def load(stub: Stub, program: Program, models: Sequence[bytes]) -> Memory:
    """Sets the program's bias. A linker may put `models` among the code, and they are left out."""
    difference = "the process has not loaded it"
    for bias in _possible_biases(stub, program):
        program.bias = bias
        memory, pieces = Memory(stub, program), _code(program, models)
        if not pieces:
            raise UsageError(f"{program.name} holds no code. Give the file that the linker wrote")
        try:
            memory.test_crc(range(pieces[0][0], pieces[0][0] + len(pieces[0][1])))
            address = _first_difference(memory, [*pieces, *_build_id(program)], stub.is_process)
        except RefusedError as refusal:
            if not stub.is_process:
                advice = f"Is {program.name} the build that is running, on this kind of chip?"
                raise RefusedError(f"{refusal}. {advice}", reason=refusal.reason) from refusal
            difference = refusal.reason
            continue
        if address is None:
            return memory
        difference = f"the code differs near {address:#x}"
    raise UsageError(
        f"{program.name} is not what {stub.name} runs: {difference}. Give the ELF file of the "
        "build that is running, or flash this one"
    )


def _possible_biases(stub: Stub, program: Program) -> Iterator[int]:
    if not (stub.is_process and program.is_relocatable):
        yield 0
        return
    libraries = _LIBRARY.findall(stub.document("libraries-svr4").decode(errors="replace"))
    names = {program.name, program.path.resolve().name}
    named = [int(bias, 16) for path, bias in libraries if PurePosixPath(path).name in names]
    yield from named
    if not named:
        pair = struct.Struct("<II" if program.cpu.word == 4 else "<QQ")
        vector = stub.document("auxv")
        entries = dict(pair.iter_unpack(vector[: len(vector) - len(vector) % pair.size]))
        linked_entry = program.entry - program.bias
        yield from [entries[_AT_ENTRY] - linked_entry] if _AT_ENTRY in entries else []
        # The user's copy of a library may have another name.
        yield from (int(bias, 16) for _, bias in libraries)


def _code(program: Program, models: Sequence[bytes]) -> list[tuple[int, bytes]]:
    """Addresses and contents, the largest first.

    Code that start-up copies to RAM is left out where there is other code, as it may not be there.
    """
    regions = [each for each in program.regions if each.is_code and each.content]
    regions = [each for each in regions if program.entry & ~1 in each.place] or regions
    pieces = [(each.place.start, each.content) for each in regions]
    for model in models:
        pieces = [part for piece in pieces for part in _without(model, *piece)]
    return sorted(pieces, key=lambda piece: -len(piece[1]))


def _without(model: bytes, address: int, content: bytes) -> Iterator[tuple[int, bytes]]:
    for part in content.split(model):
        if part:
            yield address, part
        address += len(part) + len(model)


def _build_id(program: Program) -> list[tuple[int, bytes]]:
    """A library's digest of itself. In firmware, the section may never have been flashed."""
    section = program.elf.get_section_by_name(".note.gnu.build-id")
    if not (section and section["sh_addr"] and program.is_relocatable):
        return []
    return [(section["sh_addr"] + program.bias, section.data())]


def _first_difference(
    memory: Memory, pieces: list[tuple[int, bytes]], is_process: bool
) -> int | None:
    """Samples stand for the whole where that is slow, as most changes move much of the code."""
    total = sum(len(content) for _, content in pieces)
    for address, content in pieces:
        last = max(len(content) - _SAMPLE_BYTES, 0)
        step = max(total // _SAMPLES, _SAMPLE_BYTES)
        for offset in sorted({*range(0, last, step), last}):
            sample = content[offset : offset + _SAMPLE_BYTES]
            if memory.read(address + offset, len(sample)) != sample:
                return address + offset
        # gdbserver makes a system call for each byte of a qCRC.
        if memory.has_crc and not is_process and not memory.holds(address, content):
            return address
    return None
