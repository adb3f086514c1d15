"""The server's half of the command set of runtime_c/include/nodestep/commands.h."""

from __future__ import annotations

import struct
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from dataclasses import dataclass, field

from nodestep_proto.errors import LinkError, TargetError
from nodestep_proto.generated import types_pb2 as types
from nodestep_server.backends.base import Cancelled
from nodestep_server.c_runtime import enum_name, lib

_RECORD_HEADER = struct.Struct("<BI")
_NO_FAULT = struct.pack("<2i", lib.NS_NONE, lib.NS_NONE)
_COMMANDS = {
    getattr(lib, name): name.removeprefix("NS_COMMAND_").lower()
    for name in dir(lib)
    if name.startswith("NS_COMMAND_")
}
_ARENA_WAIT_S = 60
_ARENA_RETRY_S = 0.02

Record = tuple[int, bytes]


class TargetReset(Exception):  # noqa: N818 - an event, from which the session recovers
    """The target has lost its memory through no node's fault. The text says what happened."""


class TargetCrash(Exception):  # noqa: N818
    """The target died or hung and has lost its memory. `node` is the one that was running."""

    def __init__(self, what: str, node: int | None) -> None:
        super().__init__(what)
        self.node = node


class Refused(Exception):  # noqa: N818
    """A command ended with a status other than NS_OK."""

    def __init__(self, status: int, node: int, tensor: int, message: str) -> None:
        super().__init__(enum_name("ns_status", status) + (f": {message}" if message else ""))
        self.status, self.node, self.tensor, self.message = status, node, tensor, message


class Channel(ABC):
    """Carries requests to one runtime, and the bytes of its replies back, reliably and in order.

    `send` and `receive` raise TargetReset, TargetCrash or LinkError.
    """

    max_request_bytes: int

    def take_silences(self) -> dict[int, float]:
        """The longest that each node has kept the target silent since the last call, if known."""
        return {}

    def piece_bytes(self) -> int:
        """The best length for a request that is one piece of a long write."""
        return self.max_request_bytes

    def post(self, request: bytes) -> bool:
        """Sends a request with a short reply, which is dropped. Returns False if it cannot."""
        return False

    @abstractmethod
    def send(self, request: bytes) -> None: ...

    @abstractmethod
    def receive(self, count: int, abandoned: Callable[[], bool]) -> bytes:
        """Exactly `count` bytes. Once `abandoned()` holds, it asks the target to stop early."""

    @abstractmethod
    def has_unread(self) -> bool:
        """Whether more of the reply is already here."""


@dataclass
class Greeting:
    """What a runtime says in answer to HELLO."""

    protocol_version: int = 0
    image_version: int = 0
    memory_bytes: int = 0
    memory_alignment: int = 0
    opcodes: list[int] = field(default_factory=list)
    counters: list[types.Counter] = field(default_factory=list)
    image_header: bytes | None = None
    image_is_linked: bool = False


class Agent:
    """One runtime. `cursor`, `complete` and `nodes_executed` are as its last reply gave them."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.abandoned: Callable[[], bool] = lambda: False
        self.cursor = -1
        self.complete = False
        self.nodes_executed = 0

    def stream(
        self, opcode: int, *args: int, payload: bytes | memoryview = b""
    ) -> Generator[Record, None, None]:
        """The reply's records. Closing it early stops the command and keeps the channel in step."""
        self.channel.send(_request(opcode, *args) + payload)
        fault, has_begun = _NO_FAULT, False
        while (record := self._receive(self.abandoned))[0] != lib.NS_RECORD_DONE:
            if record[0] == lib.NS_RECORD_FAULT:
                fault = record[1]
                continue
            has_begun = True
            try:
                yield record
            except GeneratorExit:
                while (record := self._receive(lambda: True))[0] != lib.NS_RECORD_DONE:
                    pass
                self._finish(record[1])
                raise
        status = self._finish(record[1])
        if status == lib.NS_CANCELLED:
            raise Cancelled
        if status != lib.NS_OK:
            node, tensor = struct.unpack_from("<2i", fault)
            if status == lib.NS_ERR_SESSION_DAMAGED:
                raise TargetCrash("it overwrote the runtime's own data at the arena's start", node)
            if status == lib.NS_ERR_NOT_OPEN and not has_begun:
                raise TargetReset("the board heard nothing for too long, and took its arena back")
            raise Refused(status, node, tensor, fault[8:].decode(errors="replace"))

    def call(self, opcode: int, *args: int, payload: bytes | memoryview = b"") -> list[Record]:
        """Waits its turn if the command has interrupted the application's own use of the arena."""
        deadline = time.monotonic() + _ARENA_WAIT_S
        while time.monotonic() < deadline:
            try:
                return list(self.stream(opcode, *args, payload=payload))
            except Refused as refusal:
                if refusal.status != lib.NS_ERR_ARENA_BUSY:
                    raise
            if self.abandoned():
                raise Cancelled
            time.sleep(_ARENA_RETRY_S)
        raise TargetError(
            f"the board's application has been inside one call of the runtime for {_ARENA_WAIT_S} "
            "s, and the arena is its own until that returns. Check that its task gets to run"
        )

    def write(
        self,
        opcode: int,
        *args: int,
        data: bytes,
        progress: Callable[[int, int], None] | None = None,
    ) -> None:
        """Sends `data` in as many requests as it takes. Each has its offset as a last argument.

        Once the first piece has been taken, whatever makes another fail makes the last fail too.
        So the pieces between them need not wait for their replies.
        """
        view, offset = memoryview(data), 0
        header_bytes = len(_request(opcode, *args, offset))
        while True:
            if self.abandoned():
                raise Cancelled
            end = min(offset + self.channel.piece_bytes() - header_bytes, len(data))
            piece, is_between = view[offset:end], offset > 0 and end < len(data)
            if not (is_between and self.channel.post(_request(opcode, *args, offset) + piece)):
                self.call(opcode, *args, offset, payload=piece)
            if progress:
                progress(end, len(data))
            if end == len(data):
                return
            offset = end

    def read(self, space: int, tensor: int, offset: int, length: int) -> bytes:
        records = self.call(lib.NS_COMMAND_READ, space, tensor, offset, length)
        return dict(records)[lib.NS_RECORD_DATA]

    def greet(self) -> Greeting:
        greeting = Greeting()
        for kind, body in self.call(lib.NS_COMMAND_HELLO):
            if kind == lib.NS_RECORD_TARGET:
                (
                    greeting.protocol_version,
                    greeting.image_version,
                    greeting.memory_bytes,
                    greeting.memory_alignment,
                ) = struct.unpack_from("<4I", body)
            elif kind == lib.NS_RECORD_COMMAND:
                greeting.opcodes += body
            elif kind == lib.NS_RECORD_COUNTER:
                greeting.counters.append(_counter(body))
            elif kind == lib.NS_RECORD_IMAGE:
                greeting.image_is_linked, greeting.image_header = bool(body[0]), body[4:]
        if greeting.protocol_version != lib.NS_PROTOCOL_VERSION:
            raise LinkError(
                f"the target speaks version {greeting.protocol_version} of the command set, and "
                f"this server version {lib.NS_PROTOCOL_VERSION}: upgrade the older one"
            )
        return greeting

    def describe(self, name: str, greeting: Greeting) -> types.TargetInfo:
        info = types.TargetInfo(
            name=name, counters=greeting.counters, memory_bytes=greeting.memory_bytes
        )
        info.capabilities.extend(_COMMANDS.get(each, str(each)) for each in greeting.opcodes)
        for kind, body in self.call(lib.NS_COMMAND_DESCRIBE):
            text = body.decode(errors="replace")
            if kind == lib.NS_RECORD_FACT:
                key, _, value = text.partition("=")
                info.facts[key] = value
            elif kind == lib.NS_RECORD_KERNEL:
                info.kernels.append(text)
        return info

    def _receive(self, abandoned: Callable[[], bool]) -> Record:
        kind, length = _RECORD_HEADER.unpack(self.channel.receive(_RECORD_HEADER.size, abandoned))
        return kind, self.channel.receive(length, abandoned)

    def _finish(self, done: bytes) -> int:
        status, self.cursor, self.nodes_executed = struct.unpack_from("<IiI", done)
        self.complete = bool(status & lib.NS_DONE_COMPLETE)
        return int(status & 0xFF)


def _request(opcode: int, *args: int) -> bytes:
    return struct.pack(f"<B{len(args)}I", opcode, *(arg & 0xFFFFFFFF for arg in args))


def _counter(body: bytes) -> types.Counter:
    kind, bits, hz = struct.unpack_from("<2IQ", body)
    name = "COUNTER_KIND_" + enum_name("ns_counter_kind", kind).removeprefix("NS_COUNTER_")
    return types.Counter(
        name=body[16:].decode(errors="replace"),
        kind=name if name in types.CounterKind.keys() else "COUNTER_KIND_EVENTS",  # noqa: SIM118
        frequency_hz=hz,
        bits=bits,
    )
