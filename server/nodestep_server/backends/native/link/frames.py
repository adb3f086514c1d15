"""Frames to bytes and back, and the text that a board prints between them."""

from __future__ import annotations

import re
import struct
import zlib
from typing import NamedTuple

import numpy as np

from nodestep_server.c_runtime import lib

_HEADER = struct.Struct("<BI")
_CRC_BYTES = 4
_RUN = 254
_MAX_PENDING_BYTES = 1 << 16
_MIN_FRAGMENT_BYTES = 4
"""Amid damage, anything shorter is likelier to be noise than text."""
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1a\x1c-\x1f\x7f\ufffd]")


class Frame(NamedTuple):
    kind: int
    number: int
    body: bytes = b""


def body_capacity(frame_bytes: int) -> int:
    """The longest body whose frame is sure to fit."""
    return frame_bytes - 3 - frame_bytes // _RUN - _HEADER.size - _CRC_BYTES


def encode(frame: Frame) -> bytes:
    content = _HEADER.pack(frame.kind, frame.number) + frame.body
    content += zlib.crc32(content).to_bytes(_CRC_BYTES, "little")
    encoded = bytearray(1)
    for stretch in content.split(b"\0"):
        for start in range(0, len(stretch) + 1, _RUN):
            run = stretch[start : start + _RUN]
            encoded.append(len(run) + 1)
            encoded += run
    return bytes(encoded) + b"\0"


def decode(encoded: bytes) -> Frame | None:
    """The frame that lay between two zeros, unless it is damaged."""
    content, at = bytearray(), 0
    while at < len(encoded):
        code = encoded[at]
        content += encoded[at + 1 : at + code]
        at += code
        if code <= _RUN and at < len(encoded):
            content.append(0)
    checked, crc = bytes(content[:-_CRC_BYTES]), int.from_bytes(content[-_CRC_BYTES:], "little")
    if at != len(encoded) or len(checked) < _HEADER.size or zlib.crc32(checked) != crc:
        return None
    kind, number = _HEADER.unpack_from(checked)
    return Frame(kind, number, checked[_HEADER.size :])


def unpack(packed: bytes) -> bytes:
    """Undoes runtime_c/link/pack.c. Raises ValueError if the bytes are malformed."""
    masks, at = [], 1
    while at < len(packed):
        masks.append(at)
        at += 1 + packed[at].bit_count()
    if at != len(packed) or not masks:
        raise ValueError("packed bytes end within a group")
    values = np.frombuffer(packed, np.uint8)
    kept = np.unpackbits(values[masks], bitorder="little").view(bool)
    data = np.full(kept.size, packed[0], np.uint8)
    data[kept] = np.delete(values, [0, *masks])
    return data.tobytes()


class Decoder:
    """Sorts a stream into frames, lines of text, and damage, which it only counts."""

    def __init__(self) -> None:
        self.frames = self.damaged = self.text_bytes = 0
        self._pending = b""
        self._line = ""
        self._amid_damage = False

    @property
    def within_frame(self) -> bool:
        return _begins_frame(self._pending)

    def feed(self, data: bytes) -> list[Frame | str]:
        found: list[Frame | str] = []
        *pieces, self._pending = (self._pending + data).split(b"\0")
        for piece in filter(None, pieces):
            if frame := decode(piece):
                found.append(frame)
                self.frames += 1
                self._amid_damage = False
            elif _begins_frame(piece) and self.frames:  # A boot ROM may print such bytes first.
                self._note_damage()
            else:
                found += self._take_text(piece)
        if len(self._pending) > _MAX_PENDING_BYTES:
            self._pending += b"\n"
        elif self.within_frame or len(self._pending) < 2:
            return found
        lines, newline, self._pending = self._pending.rpartition(b"\n")
        return [*found, *self._take_text(lines + newline)]

    def flush(self) -> list[str]:
        """Any line that is still waiting for its end."""
        rest, self._pending = b"" if self.within_frame else self._pending, b""
        lines = self._take_text(rest)
        line, self._line = self._line, ""
        if line.strip():
            lines.append(line)
        return lines

    def _take_text(self, data: bytes) -> list[str]:
        lines = []
        for piece in re.findall(rb"[^\n]*\n|[^\n]+", data):
            text, ends = piece.decode(errors="replace"), piece.endswith(b"\n")
            is_doubtful = len(piece) < _MIN_FRAGMENT_BYTES and (self._amid_damage or not ends)
            if _CONTROL.search(text) or is_doubtful:
                self._note_damage()
                continue
            self.text_bytes += len(piece)
            self._line += text
            if ends or len(self._line) > _MAX_PENDING_BYTES:
                lines.append(self._line.rstrip("\r\n"))
                self._line = ""
        return [line for line in lines if line]

    def _note_damage(self) -> None:
        self.damaged += 1
        self._amid_damage = True


def _begins_frame(data: bytes) -> bool:
    return len(data) > 1 and data[1] >= lib.NS_FRAME_CONNECT
