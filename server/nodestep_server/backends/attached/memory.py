"""The target's memory, as far as something vouches for it.

On hardware a wild read can fault or disturb a peripheral. So every access lies in the ELF file's
sections, in the stub's memory map, or in what the program itself is seen to use. In a process the
operating system refuses what is not there.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterable

from nodestep_proto.errors import TargetError
from nodestep_proto.support.digests import mpeg2_crc
from nodestep_server.backends.attached.cpus import ARM
from nodestep_server.backends.attached.program import Program
from nodestep_server.backends.attached.stub import RefusedError, Stub

_CORTEX_M_MEMORY = (range(0x40000000), range(0x60000000, 0xA0000000))
"""The rest is for devices, which OpenOCD's map calls RAM like all else that is not flash."""
_MAX_PADDING_BYTES = 64
_MAX_BANK_BYTES = 1 << 24
_CRC_TEST_BYTES = 251


class UnvouchedError(TargetError):
    """Nothing says that there is memory at this address."""


class Memory:
    def __init__(self, stub: Stub, program: Program) -> None:
        self.word = program.cpu.word
        self.has_crc = False
        self._stub, self._program = stub, program
        regions = program.regions
        self.static_ram = merged((r.place for r in regions if r.is_writable), _MAX_PADDING_BYTES)
        self.heap = range(0)
        """What lies between the static data and the top of the stack, if they share a bank."""
        self._ram = list(self.static_ram)
        self._other = merged((each.place for each in regions), _MAX_PADDING_BYTES)
        self._flash: list[range] = []
        if not stub.is_process:
            self._add_memory_map(stub.document("memory-map").decode(errors="replace"))

    def vouch(self, place: range) -> None:
        """For RAM that the program itself uses."""
        self._ram = merged([*self._ram, place])

    def vouch_up_to_stack(self, top: int) -> None:
        ends = [each.stop for each in self.static_ram if 0 <= top - each.stop < _MAX_BANK_BYTES]
        if ends and top > self.heap.stop:
            self.heap = range(max(ends), top)
            self.vouch(self.heap)

    def test_crc(self, known: range) -> None:
        """Trusts qCRC only if it is right about bytes that we have also read."""
        if not self._stub.may_use_crc():
            return
        size = min(len(known), _CRC_TEST_BYTES)
        expected = mpeg2_crc(self.read(known.start, size))
        self.has_crc = self._stub.passes_crc_test(known.start, size, expected)

    def is_readable(self, address: int, size: int) -> bool:
        if self._stub.is_process:
            return address > 0 and address + size < 1 << 8 * self.word
        return _covers(merged([*self._ram, *self._other]), address, size)

    def is_ram(self, address: int, size: int) -> bool:
        if self._stub.is_process:
            return self.is_readable(address, size)
        is_flash = any(address < each.stop and each.start < address + size for each in self._flash)
        return _covers(self._ram, address, size) and not is_flash

    def read(self, address: int, size: int) -> bytes:
        self._require_readable(address, size)
        return self._stub.read(address, size)

    def words(self, address: int, count: int) -> tuple[int, ...]:
        return self.unpack(self.read(address, count * self.word))

    def try_words(self, address: int, count: int) -> tuple[int, ...] | None:
        """Follows what may not be a pointer at all."""
        if address % self.word or not self.is_readable(address, count * self.word):
            return None
        try:
            return self.words(address, count)
        except RefusedError:
            if self._stub.is_process:
                return None
            raise

    def unpack(self, data: bytes) -> tuple[int, ...]:
        count = len(data) // self.word
        return struct.unpack_from(f"<{count}{'I' if self.word == 4 else 'Q'}", data)

    def stub_crc(self, address: int, size: int) -> int | None:
        """CRC-32/MPEG-2, if the stub can work it out."""
        if not (self.has_crc and size):
            return None
        self._require_readable(address, size)
        return self._stub.crc(address, size)

    def differing(self, address: int, expected: bytes) -> bytes | None:
        """What the memory holds, if that is not what was expected."""
        if self.has_crc and self.stub_crc(address, len(expected)) == mpeg2_crc(expected):
            return None
        content = self.read(address, len(expected))
        return None if content == expected else content

    def holds(self, address: int, content: bytes) -> bool:
        return self.differing(address, content) is None

    def write(self, address: int, data: bytes) -> None:
        if data and not self.is_ram(address, len(data)):
            raise UnvouchedError(f"{address:#x} is not known to be RAM, so it is not written")
        self._stub.write(address, data)

    def _require_readable(self, address: int, size: int) -> None:
        if size and not self.is_readable(address, size):
            raise UnvouchedError(
                f"neither {self._program.name} nor the stub's memory map has {size:,} B of memory "
                f"at {address:#x}, so they are not read"
            )

    def _add_memory_map(self, document: str) -> None:
        for element in re.findall(r"<memory\s[^>]*>", document):
            fields = dict(re.findall(r"(\w+)\s*=\s*[\"'](\w+)", element))
            try:
                start, length = int(fields["start"], 0), int(fields["length"], 0)
            except (KeyError, ValueError):
                continue
            places = [range(start, start + length)]
            if self._program.cpu is ARM:
                places = [_overlap(places[0], each) for each in _CORTEX_M_MEMORY]
            if fields.get("type") == "ram":
                self._ram = merged([*self._ram, *places])
            else:
                self._flash += places
                self._other = merged([*self._other, *places])


def merged(places: Iterable[range], gap: int = 0) -> list[range]:
    """In order, with those joined that overlap or are at most `gap` apart."""
    result: list[range] = []
    for each in sorted(filter(None, places), key=lambda each: each.start):
        if result and each.start <= result[-1].stop + gap:
            result[-1] = range(result[-1].start, max(result[-1].stop, each.stop))
        else:
            result.append(each)
    return result


def _overlap(a: range, b: range) -> range:
    return range(max(a.start, b.start), min(a.stop, b.stop))


def _covers(places: Iterable[range], address: int, size: int) -> bool:
    return any(each.start <= address and address + size <= each.stop for each in places)
