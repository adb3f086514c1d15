"""Finds the source line of an address, in an ELF file's debug information."""

from __future__ import annotations

import os
from itertools import pairwise
from pathlib import Path
from typing import Any


def line_at(elf: Any, address: int) -> tuple[Path, int] | None:
    dwarf = elf.get_dwarf_info()
    for unit in _listed_units(dwarf, address) or dwarf.iter_CUs():
        if not (program := dwarf.line_program_for_CU(unit)):
            continue
        rows = [entry.state for entry in program.get_entries() if entry.state]
        sequence_start = None
        for row, following in pairwise(rows):
            if row.end_sequence:
                sequence_start = None
                continue
            sequence_start = row.address if sequence_start is None else sequence_start
            # Code that the linker dropped keeps its lines, from address 0.
            if sequence_start and row.address <= address < following.address:
                return _source_of(unit, program, row.file), row.line
    return None


def line_in_words(source: Path, line: int, elf: Path) -> str:
    """A new comment moves the lines and leaves the code as it was, so the source must be older."""
    if os.path.isfile(source) and source.stat().st_mtime > elf.stat().st_mtime:
        return f"no line, as {source.name} has changed since this build"
    return f"{source.name}:{line}"


def unit_at(elf: Any, address: int) -> Path | None:
    """The file that was compiled, unless link-time optimisation has merged the files."""
    for unit in _listed_units(elf.get_dwarf_info(), address):
        source = Path(os.fsdecode(unit.get_top_DIE().attributes["DW_AT_name"].value))
        return source if source.suffix else None
    return None


def _listed_units(dwarf: Any, address: int) -> list[Any]:
    """By the table of address ranges, if there is one. Decoding every unit can take a minute."""
    table = dwarf.get_aranges()
    return [
        dwarf.get_CU_at(each.info_offset)
        for each in (table.entries if table else ())
        if each.begin_addr and 0 <= address - each.begin_addr < each.length
    ]


def _source_of(unit: Any, program: Any, file: int) -> Path:
    """DWARF 5 counts files and folders from 0. Before it, folder 0 is the compiler's own."""
    first = 1 if program["version"] < 5 else 0
    entry = program["file_entry"][file - first]
    folder = [*[b""] * first, *program["include_directory"]][entry.dir_index]
    working = unit.get_top_DIE().attributes.get("DW_AT_comp_dir")
    return Path(*map(os.fsdecode, (working.value if working else b"", folder, entry.name)))
