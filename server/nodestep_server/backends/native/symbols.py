"""Turns the addresses of a CPU fault into functions and source lines."""

from __future__ import annotations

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
_TOO_OLD = (
    "gives no line, since this firmware cannot confirm its code. Build it with this release, and "
    "without NS_NO_OPTIONAL_COMMANDS"
)


class Symbols:
    """The file is read anew for each fault, since it changes whenever the user rebuilds."""

    def __init__(self, elf: str | os.PathLike[str] | None, *, is_given: bool = True) -> None:
        """A file that is not given by the user is one that the server has built and booted."""
        self._path, self._is_given = Path(elf) if elf else None, is_given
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
            self._doubt = _TOO_OLD
            return
        code = read_code(self._path)
        # The build fact spares the board from following the addresses of unrelated firmware.
        if code and _is_of_build(self._path, info.facts.get("build")) and board_runs(agent, code):
            self._board_code = code
        self._doubt = _OTHER_FIRMWARE if code else _UNREADABLE

    def describe_fault(self, fault: CpuFault) -> str:
        text = f"the CPU faulted: {fault.cause}"
        if fault.address is not None:
            text += f" at address {fault.address:#010x}"
        if not fault.pc and fault.cause == "stack overflow":
            return text
        text += f", PC {fault.pc:#010x}"
        if not self._path:
            return f"{text} (give --elf FIRMWARE for the function and the line)"
        if self._is_given and not (self._board_code and read_code(self._path) == self._board_code):
            return f"{text} ({self._path.name} {self._doubt})"
        function, line = self._locate(fault.pc)
        text += _place(function, line)
        # Without a line this is the C library, or nowhere. A call lies before its return address.
        call = (fault.return_address & ~THUMB_BIT) - 1
        if not line and (caller := _place(*self._locate(call))):
            text += f", with its return address{caller}"
        return f"{text}, going by {self._path.name}" if self._is_given else text

    def _locate(self, address: int) -> tuple[str, str]:
        from elftools.elf.elffile import ELFFile

        assert self._path is not None
        function = ""
        try:
            with self._path.open("rb") as file:
                elf: Any = ELFFile(file)
                function = _function_at(elf, address)
                found = line_at(elf, address) if function else None
            if not found:
                return function, ""
            source, line = found
            if self._is_given:
                return function, line_in_words(source, line, self._path)
            return function, f"{source.name}:{line}"
        except Exception:  # A file that cannot be read must not hide the fault itself.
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
