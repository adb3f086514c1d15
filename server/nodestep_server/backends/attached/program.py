"""The ELF file of the program: its memory, code and symbols, at the addresses where it runs."""

from __future__ import annotations

import bisect
import copy
import io
import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from elftools.elf.constants import P_FLAGS, SH_FLAGS
from elftools.elf.elffile import ELFFile

from nodestep_proto.errors import UsageError
from nodestep_proto.model_files.embedded.elf import models_in_elf
from nodestep_server.backends.attached.cpus import BY_ELF_MACHINE
from nodestep_server.backends.source_lines import line_at, line_in_words


@dataclass(frozen=True)
class Region:
    place: range
    content: bytes
    """What the file holds of it, which is nothing for zeroed RAM."""
    is_writable: bool
    is_code: bool


class Symbol(NamedTuple):
    address: int
    size: int
    name: str
    pointer: int
    """The address as a pointer holds it."""


class Program:
    def __init__(self, path: Path, content: bytes) -> None:
        self.path, self.name, self.content = path, path.name, content
        self.bias = 0
        """How far from its linked addresses a process has loaded it."""
        if not self.content.startswith(b"\x7fELF"):
            raise UsageError(f"{path} is not an ELF file. Give the one that the linker wrote")
        try:
            self.elf: Any = ELFFile(io.BytesIO(self.content))
            self._regions = _sections(self.elf) or _segments(self.elf)
            self._functions, self._objects = _symbols(self.elf)
        except Exception as error:  # pyelftools meets a damaged file in many ways.
            raise UsageError(f"{path} is a damaged ELF file: {error}") from error
        machine = self.elf["e_machine"], self.elf.elfclass
        if machine not in BY_ELF_MACHINE or not self.elf.little_endian:
            known = ", ".join(cpu.name for cpu in BY_ELF_MACHINE.values())
            raise UsageError(
                f"{self.name} is for {self.elf.get_machine_arch()} with {machine[1]}-bit "
                f"addresses. nodestep attaches to little-endian {known}"
            )
        self.cpu = BY_ELF_MACHINE[machine]
        self.models = models_in_elf(content, self.name)

    @property
    def regions(self) -> list[Region]:
        return [
            Region(
                range(each.place.start + self.bias, each.place.stop + self.bias),
                each.content,
                each.is_writable,
                each.is_code,
            )
            for each in self._regions
        ]

    @property
    def is_relocatable(self) -> bool:
        return bool(self.elf["e_type"] == "ET_DYN")

    @property
    def entry(self) -> int:
        return int(self.elf["e_entry"]) + self.bias

    @property
    def has_symbols(self) -> bool:
        return bool(self._functions)

    def is_code(self, address: int) -> bool:
        return any(each.is_code and address - self.bias in each.place for each in self._regions)

    def content_at(self, address: int, size: int) -> bytes:
        for each in self.regions:
            if address in each.place:
                return each.content[address - each.place.start :][:size]
        return b""

    def addresses_of(self, content: bytes) -> list[int]:
        """Everywhere that the program holds these bytes."""
        found = []
        for each in self.regions:
            offset = each.content.find(content)
            while offset >= 0:
                found.append(each.place.start + offset)
                offset = each.content.find(content, offset + 1)
        return found

    def variable(self, name: str) -> int | None:
        return self._objects[name] + self.bias if name in self._objects else None

    def functions_matching(self, pattern: str) -> list[Symbol]:
        return [self._loaded(each) for each in self._functions if re.search(pattern, each.name)]

    def function_at(self, address: int) -> Symbol | None:
        index = bisect.bisect_right(self._starts, address - self.bias) - 1
        symbol = self._loaded(self._functions[index]) if index >= 0 else None
        return symbol if symbol and address < symbol.address + symbol.size else None

    def describe(self, address: int) -> str:
        """Such as "0x1a4 in Eval (conv.cc:52)", with as much of that as the file knows."""
        symbol = self.function_at(address)
        if not symbol:
            return f"{address:#x}"
        try:
            found = line_at(self.elf, address - self.bias)
        except Exception:  # Debug information that cannot be read must not hide a fault.
            found = None
        line = f" ({line_in_words(*found, self.path)})" if found else ""
        return f"{address:#x} in {plain_name(symbol.name)}{line}"

    @cached_property
    def _starts(self) -> list[int]:
        return [each.address for each in self._functions]

    def _loaded(self, symbol: Symbol) -> Symbol:
        address, pointer = symbol.address + self.bias, symbol.pointer + self.bias
        return symbol._replace(address=address, pointer=pointer)


def open_program(path: Path) -> Program:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read the firmware {path}: {error.strerror}") from error
    program = copy.copy(_parsed(path, content))
    program.elf = ELFFile(io.BytesIO(content))  # It has a position, so sessions cannot share it.
    return program


@lru_cache(maxsize=1)
def _parsed(path: Path, content: bytes) -> Program:
    """Reading the symbols of a large program takes a second."""
    return Program(path, content)


def plain_name(symbol: str) -> str:
    """A function's own name, without the scopes, types and suffixes that the compiler adds."""
    name, mangled = symbol.partition(".")[0], re.match(r"_Z(N?)[KL]*", symbol)
    rest = name[mangled.end() :] if mangled else ""
    while mangled and (length := re.match(r"L?(\d+)", rest)):
        end = length.end() + int(length[1])
        name, rest = rest[length.end() : end], rest[end:] if mangled[1] else ""
    return name


def _sections(elf: Any) -> list[Region]:
    return [
        Region(
            range(each["sh_addr"], each["sh_addr"] + each["sh_size"]),
            b"" if each["sh_type"] == "SHT_NOBITS" else each.data(),
            bool(each["sh_flags"] & SH_FLAGS.SHF_WRITE) or each["sh_type"] == "SHT_NOBITS",
            bool(each["sh_flags"] & SH_FLAGS.SHF_EXECINSTR),
        )
        for each in elf.iter_sections()
        if each["sh_flags"] & SH_FLAGS.SHF_ALLOC and not each["sh_flags"] & SH_FLAGS.SHF_TLS
        if each["sh_size"]
    ]


def _segments(elf: Any) -> list[Region]:
    return [
        Region(
            range(each["p_vaddr"], each["p_vaddr"] + each["p_memsz"]),
            each.data(),
            bool(each["p_flags"] & P_FLAGS.PF_W),
            bool(each["p_flags"] & P_FLAGS.PF_X),
        )
        for each in elf.iter_segments("PT_LOAD")
    ]


def _symbols(elf: Any) -> tuple[list[Symbol], dict[str, int]]:
    functions, objects = [], {}
    thumb_bit = int(elf["e_machine"] == "EM_ARM")
    table = elf.get_section_by_name(".symtab") or elf.get_section_by_name(".dynsym")
    for each in table.iter_symbols() if table else ():
        value, kind = each["st_value"], each["st_info"]["type"]
        if kind == "STT_FUNC" and each["st_size"]:
            functions.append(Symbol(value & ~thumb_bit, each["st_size"], each.name, value))
        elif kind == "STT_OBJECT":
            objects[each.name] = value
    return sorted(functions), objects
