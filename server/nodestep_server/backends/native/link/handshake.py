"""Connects to a board, or says what answered instead."""

from __future__ import annotations

import secrets
import struct
import time
from collections.abc import Callable
from typing import NamedTuple

from nodestep_proto.errors import LinkError
from nodestep_server.backends.base import Cancelled
from nodestep_server.backends.native.link.frames import Frame
from nodestep_server.backends.native.link.wire import Wire
from nodestep_server.c_runtime import lib

_RETRY_S = 0.2
_MOSTLY = 0.8


class NoBoard(LinkError):  # noqa: N818
    """What was found in place of a board, and what to try."""

    def __init__(self, finding: str, advice: str) -> None:
        super().__init__(f"{finding}. {advice}")
        self.finding, self.advice = finding, advice


class Welcome(NamedTuple):
    boot_id: int
    frame_bytes: int
    round_trip_s: float
    receive_bytes: int | None
    """How much may be in flight to the board. None if it also cannot send shorter frames."""
    has_restarted: bool
    """Whether the board announced its start just before."""


def shake_hands(wire: Wire, timeout_s: float, pack: bool, abandoned: Callable[[], bool]) -> Welcome:
    """The host picks the boot id, since few boards can make a random number at start-up."""
    boot_id = 1 + secrets.randbelow(2**31)
    flags = lib.NS_CONNECT_PACKING if pack else 0
    connect = Frame(lib.NS_FRAME_CONNECT, boot_id, bytes([flags]))
    deadline = time.monotonic() + timeout_s
    bytes_before, text_before = wire.bytes_received, wire.decoder.text_bytes
    echoed = has_restarted = False
    while (sent := time.monotonic()) < deadline:
        if abandoned():
            raise Cancelled
        wire.send(connect)
        while (left := sent + _RETRY_S - time.monotonic()) > 0:
            if arrival := wire.receive(left):
                arrived, frame = arrival
                echoed |= frame == connect
                has_restarted |= frame[:2] == (lib.NS_FRAME_STRANGER, 0)
                if frame[:2] == (lib.NS_FRAME_WELCOME, boot_id):
                    stated = frame.body[4:6]
                    return Welcome(
                        boot_id,
                        _frame_bytes(frame.body),
                        max(arrived - sent, 0),
                        int.from_bytes(stated, "little") if stated else None,
                        has_restarted,
                    )

    wire.close()
    if echoed:
        raise NoBoard(
            "our own bytes come back", "Look for a short between TX and RX, or a shell that echoes"
        )
    received, text = wire.bytes_received - bytes_before, wire.decoder.text_bytes - text_before
    raise _diagnosis(received, text, wire.last_line, timeout_s)


def _frame_bytes(welcome: bytes) -> int:
    version, frame_bytes = struct.unpack_from("<2H", welcome.ljust(4, b"\0"))
    if version != lib.NS_LINK_VERSION:
        raise NoBoard(
            f"wrong version: the firmware speaks version {version} of the link, and this server "
            f"version {lib.NS_LINK_VERSION}",
            "Rebuild the firmware with this release of nodestep, or use the release that built it",
        )
    if frame_bytes < lib.NS_LINK_MIN_FRAME_BYTES:
        raise NoBoard(
            f"the firmware's frames hold {frame_bytes} bytes",
            f"Set frame_bytes in its port to at least {lib.NS_LINK_MIN_FRAME_BYTES}",
        )
    return int(frame_bytes)


def _diagnosis(received: int, text: int, last_line: str, timeout_s: float) -> NoBoard:
    if not received:
        return NoBoard(
            f"silence for {timeout_s:g} s",
            "Check the power and the TX and RX wires, that the firmware is flashed and polls the "
            "link, and that DTR or RTS does not hold the board in reset (add ?dtr=off&rts=off). "
            "After a hang, reset the board",
        )
    if last_line and text >= _MOSTLY * received:
        return NoBoard(
            f"plain text and no frames, such as {last_line[:80]!r}",
            "The wire and the baud rate are right, but this is other firmware or another UART. "
            "Flash one made with `nodestep-server firmware` or `export`",
        )
    return NoBoard(
        f"junk: {received:,} bytes that hold no answer",
        "The baud rate is probably wrong (add ?baud=N). Otherwise check the board's clock and "
        "ground, that it receives, and that no serial monitor takes bytes from the port",
    )
