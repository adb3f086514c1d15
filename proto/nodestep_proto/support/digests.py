"""The CRC that GDB stubs compute on the target. It cannot be converted to zlib's, or from it."""

from __future__ import annotations

import zlib

MPEG2_DIGESTS = "mpeg2_digests"
"""The capability of a target on which ExecuteExpecting also takes these digests, and is then
quicker."""

_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def mpeg2_crc(data: bytes | memoryview) -> int:
    """CRC-32/MPEG-2 is zlib's with the order of all bits reversed, and no final inversion."""
    reflected = zlib.crc32(bytes(data).translate(_REVERSED_BITS)) ^ 0xFFFFFFFF
    return int(f"{reflected:032b}"[::-1], 2)
