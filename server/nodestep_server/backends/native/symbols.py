"""Turns the addresses of a CPU fault into functions and source lines."""

from __future__ import annotations

import io
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from nodestep_proto.errors import UsageError
from nodestep_proto.generated import types_pb2 as types
from nodestep_server.backends.native.agent import Agent
from nodestep_server.backends.native.code_check import (
    THUMB_BIT,
    Code,
    board_runs,
    functions_of,
    read_code,
)
from nodestep_server.backends.native.link.channel import CpuFault
from nodestep_server.backends.source_lines import line_at, line_in_words

_UNCHECKED = "has not been checked against the board, so it gives no line"
_OTHER_FIRMWARE = "is not the board's firmware, so it gives no line"
_UNREADABLE = "is stripped, damaged or not the board's firmware, so it gives no line"
_CANNOT_CONFIRM = (
    "gives no line, since this firmware cannot confirm its code. Build it with this release, with "
    "NS_ALLOW_CODE_DIGEST and without NS_NO_OPTIONAL_COMMANDS"
)


class Symbols:
    """The file is read anew for each fault, since it changes whenever the user rebuilds."""

    def __init__(self, elf: str | os.PathLike[str] | None) -> None:
        self._path = Path(elf) if elf else None
        self._board_code: Code | None = None
        self._doubt = _UNCHECKED
        try:
            if self._path:
                with self._path.open("rb") as file:
                    if file.read(4) != b"\x7fELF":
                        raise UsageError(f"{elf} is not an ELF file")
        except OSError as error:
            raise UsageError(f"cannot read the firmware {elf}: {error.strerror}") from error

    def forget_board(self) -> None:
        """It may have been flashed anew."""
        self._board_code, self._doubt = None, _UNCHECKED

    def check_against(self, agent: Agent, info: types.TargetInfo) -> None:
        """Done on connecting, since a board that has faulted can no longer be asked."""
        if not self._path:
            return
        if "digest_code" not in info.capabilities:
            self._doubt = _CANNOT_CONFIRM
            return
        code = read_code(self._path)
        # The build fact spares the board from following the addresses of unrelated firmware.
        if code and _is_of_build(self._path, info.facts.get("build")) and board_runs(agent, code):
            self._board_code = code
        self._doubt = _OTHER_FIRMWARE if code else _UNREADABLE

    def describe_fault(self, fault: CpuFault) -> str:
        text = describe_fault(fault)
        if not _has_pc(fault):
            return text
        if not self._path:
            return f"{text} (give --elf FIRMWARE for the function and the line)"
        if not (self._board_code and read_code(self._path) == self._board_code):
            return f"{text} ({self._path.name} {self._doubt})"
        text = describe_fault(fault, self._path.read_bytes(), self._path)
        return f"{text}, going by {self._path.name}"


def describe_fault(fault: CpuFault, firmware: bytes = b"", path: Path | None = None) -> str:
    """`firmware` is the ELF file that the board runs. It has a `path` if the user built it."""
    text = f"the CPU faulted: {fault.cause}"
    if fault.address is not None:
        text += f" at address {fault.address:#010x}"
    if not _has_pc(fault):
        return text
    text += f", PC {fault.pc:#010x}"
    if firmware:
        function, line = _locate(fault.pc, firmware, path)
        text += _place(function, line)
        # Without a line this is the C library, or nowhere. A call lies before its return address.
        call = (fault.return_address & ~THUMB_BIT) - 1
        if not line and (caller := _place(*_locate(call, firmware, path))):
            text += f", with its return address{caller}"
    return text


def _has_pc(fault: CpuFault) -> bool:
    return bool(fault.pc) or fault.cause != "stack overflow"


def _locate(address: int, firmware: bytes, path: Path | None) -> tuple[str, str]:
    from elftools.elf.elffile import ELFFile

    function = ""
    with suppress(Exception):  # A file that cannot be read must not hide the fault itself.
        elf: Any = ELFFile(io.BytesIO(firmware))
        function = _function_at(elf, address)
        if function and (found := line_at(elf, address)):
            source, line = found
            return function, line_in_words(source, line, path) if path else f"{source.name}:{line}"
    return function, ""


def _place(function: str, line: str) -> str:
    place = f" in {function}" if function else ""
    return f"{place} ({line})" if line else place


def _is_of_build(path: Path, build: str | None) -> bool:
    with suppress(OSError):
        return not build or f"build={build}".encode() in path.read_bytes()
    return False


def _function_at(elf: Any, address: int) -> str:
    for start, symbol in functions_of(elf):
        if 0 <= address - start < symbol["st_size"]:
            return str(symbol.name)
    return ""
