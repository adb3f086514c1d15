"""Finds out whether an ELF file holds the code that a board runs."""

from __future__ import annotations

import struct
import zlib
from pathlib import Path
from typing import Any, NamedTuple

from nodestep_server.backends.native.agent import Agent, Refused
from nodestep_server.c_runtime import lib

THUMB_BIT = 1
_COMMAND_SYMBOL = "ns_command_digest_code"
_PIECE_BYTES = 64 << 10
"""Even a slow board digests this much well within the link's time-out."""
_PADDING_BYTES = 256
"""Functions of one section that lie no further apart are digested together."""


class Code(NamedTuple):
    command_address: int
    pieces: list[tuple[int, int, int]]
    """The address, the length and the CRC-32 of each."""


def read_code(path: Path) -> Code | None:
    """None if the file is damaged or stripped, or is no firmware that can be checked."""
    from elftools.elf.elffile import ELFFile

    try:
        with path.open("rb") as file:
            elf: Any = ELFFile(file)
            (command,) = elf.get_section_by_name(".symtab").get_symbol_by_name(_COMMAND_SYMBOL)
            return Code(command["st_value"], _digest_functions(elf))
    except Exception:  # pyelftools has no one error for a file that it cannot read.
        return None


def board_runs(agent: Agent, code: Code) -> bool:
    for address, length, crc in code.pieces:
        try:
            reply = agent.call(lib.NS_COMMAND_DIGEST_CODE, code.command_address, address, length)
        except Refused:
            return False
        if struct.unpack("<iI", dict(reply)[lib.NS_RECORD_DIGEST])[1] != crc:
            return False
    return True


def functions_of(elf: Any) -> list[tuple[int, Any]]:
    """Each function's first address, and its symbol."""
    mask = ~THUMB_BIT if elf["e_machine"] == "EM_ARM" else -1
    return [
        (symbol["st_value"] & mask, symbol)
        for symbol in elf.get_section_by_name(".symtab").iter_symbols()
        if symbol["st_info"]["type"] == "STT_FUNC" and symbol["st_size"]
    ]


def _digest_functions(elf: Any) -> list[tuple[int, int, int]]:
    """Whole sections would take in the weights, and a vector table that may not be readable."""
    spans: list[list[int]] = []
    for index, start, size in sorted(
        (symbol["st_shndx"], start, symbol["st_size"])
        for start, symbol in functions_of(elf)
        if isinstance(symbol["st_shndx"], int)  # Others are in a ROM or a shared library.
    ):
        if spans and spans[-1][0] == index and start <= spans[-1][2] + _PADDING_BYTES:
            spans[-1][2] = max(spans[-1][2], start + size)
        else:
            spans.append([index, start, start + size])
    pieces = []
    for index, start, end in spans:
        section = elf.get_section(index)
        data = section.data()[start - section["sh_addr"] : end - section["sh_addr"]]
        for offset in range(0, len(data), _PIECE_BYTES):
            piece = data[offset : offset + _PIECE_BYTES]
            pieces.append((start + offset, len(piece), zlib.crc32(piece)))
    return pieces
