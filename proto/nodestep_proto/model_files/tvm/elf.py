"""What an ELF library or object file says about itself."""

from __future__ import annotations

import io
from dataclasses import dataclass
from typing import Any

from nodestep_proto.errors import ModelError

BLOB_SYMBOL = "__tvm_dev_mblob"

_CPUS = {
    ("EM_X86_64", 64): "x86_64",
    ("EM_386", 32): "i386",
    ("EM_AARCH64", 64): "aarch64",
    ("EM_ARM", 32): "arm",
    ("EM_RISCV", 32): "riscv32",
    ("EM_RISCV", 64): "riscv64",
}


@dataclass(frozen=True, eq=False)
class Binary:
    data: bytes
    cpu: str
    is_library: bool
    """Otherwise it is an object file."""
    functions: frozenset[str]
    """Those that it exports."""
    symbols: frozenset[str]
    """Every global name that it defines or needs."""
    blob: memoryview | None
    """The modules that export_library packed into it."""


def read_binary(data: bytes, what: str) -> Binary:
    from elftools.common.exceptions import ELFError
    from elftools.construct import ConstructError
    from elftools.elf.elffile import ELFFile

    try:
        return _read(ELFFile(io.BytesIO(data)), data, what)  # type: ignore[no-untyped-call,unused-ignore]
    except (ELFError, ConstructError, ArithmeticError, AssertionError, TypeError, ValueError) as e:
        raise ModelError(f"{what} is truncated or damaged: {e}") from None


def _read(elf: Any, data: bytes, what: str) -> Binary:
    end = elf["e_shoff"] + elf["e_shnum"] * elf["e_shentsize"]
    if end > len(data):
        raise ModelError(f"{what} is truncated: it has {len(data):,} bytes of {end:,}")
    if elf["e_type"] not in ("ET_DYN", "ET_REL") or not elf.little_endian:
        raise ModelError(f"{what} is not a little-endian shared library or object file")
    is_library = elf["e_type"] == "ET_DYN"
    table = next(elf.iter_sections("SHT_DYNSYM" if is_library else "SHT_SYMTAB"), None)
    if table is None:
        raise ModelError(f"{what} has no symbol table: its section headers may have been stripped")
    symbols = {
        symbol.name: symbol
        for symbol in table.iter_symbols()
        if symbol["st_info"]["bind"] != "STB_LOCAL"
    }
    defined = {name: each for name, each in symbols.items() if each["st_shndx"] != "SHN_UNDEF"}
    # A system library may put a prefix before the blob's name.
    blob = next((each for name, each in defined.items() if name.endswith(BLOB_SYMBOL)), None)
    machine = elf["e_machine"]
    return Binary(
        data=data,
        cpu=_CPUS.get((machine, elf.elfclass), str(machine).removeprefix("EM_").lower()),
        is_library=is_library,
        functions=frozenset(
            name for name, each in defined.items() if each["st_info"]["type"] == "STT_FUNC"
        ),
        symbols=frozenset(symbols),
        blob=None if blob is None else _contents(elf, data, blob),
    )


def _contents(elf: Any, data: bytes, symbol: Any) -> memoryview:
    section = elf.get_section(symbol["st_shndx"])
    start = section["sh_offset"] + symbol["st_value"] - section["sh_addr"]
    return memoryview(data)[start : start + symbol["st_size"]]
