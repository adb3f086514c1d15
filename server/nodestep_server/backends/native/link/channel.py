"""Requests and replies over a wire that loses, repeats and damages frames."""

from __future__ import annotations

import struct
import time
from collections.abc import Callable
from itertools import islice, pairwise
from typing import NamedTuple

from nodestep_proto.errors import LinkError
from nodestep_server.backends.native.agent import Channel, TargetCrash, TargetReset
from nodestep_server.backends.native.link.flight import Flight
from nodestep_server.backends.native.link.frames import Frame, body_capacity, unpack
from nodestep_server.backends.native.link.handshake import Welcome
from nodestep_server.backends.native.link.line import FRAME_OVERHEAD_BYTES, Line
from nodestep_server.backends.native.link.reply import Reply
from nodestep_server.backends.native.link.wire import Wire, WireLost
from nodestep_server.c_runtime import lib

_DATA_HEADER = struct.Struct("<BI")
_ACK = struct.Struct("<2I?")
_PIECE = struct.Struct("<H")
_GAP = struct.Struct("<2H")
_MAX_GAPS = 10
"""So many fit the shortest frame, with the empty one that ends them."""
_FAULT = struct.Struct("<i3Q?")

_POLL_S = 0.05
_QUIET_AFTER_DAMAGE_S = 0.005
_QUIET_S = 0.1
_QUIET_IN_NODE_S = 1.0
"""This is long, since a byte that arrives during a node may interrupt it and spoil its time."""
_MAX_QUIET_S = 1.0
_PATIENCE = 1.5
"""How many round trips an answer may take."""
_CANCEL_GRACE_S = 2.0
_KEEP_ALIVE_S = 1.2
"""Longer than _MAX_QUIET_S, so that it adds nothing while a reply is awaited."""
_PROBE = _ACK.pack(0, 0, False)
_KEEP_ALIVE = _ACK.pack(2**32 - 1, 0, False)
"""It lies past the end of any reply, so the board does not answer it."""


class CpuFault(NamedTuple):
    pc: int
    return_address: int
    address: int | None
    cause: str


class LinkChannel(Channel):
    """A channel is unusable after an error. A new handshake makes a new one."""

    _cancelled: bool
    _is_whole: bool

    def __init__(
        self,
        wire: Wire,
        welcome: Welcome,
        *,
        timeout_s: float,
        node_timeout_s: float,
        describe_fault: Callable[[CpuFault], str],
    ) -> None:
        self.wire, self.frame_bytes = wire, welcome.frame_bytes
        self.max_request_bytes = body_capacity(welcome.frame_bytes)
        self.frames = 0
        self.repairs = 0
        """How often a request or part of a reply had to be sent again."""
        self.is_hung = self.is_busy = False
        self._boot_id = self._exchange = welcome.boot_id
        self._line = Line(wire, welcome.round_trip_s)
        self._can_resize = welcome.receive_bytes is not None
        self.receive_bytes = welcome.receive_bytes or 0
        self._told_piece_bytes = self._reply_piece_bytes()
        self._flight = Flight(self.receive_bytes // self.frame_bytes)
        self._spoke = self._resent = 0.0
        self._timeout_s, self._node_timeout_s = timeout_s, node_timeout_s
        self._describe_fault = describe_fault
        self._silences: dict[int, float] = {}
        self._begin(b"")
        self._is_done = True

    def piece_bytes(self) -> int:
        # Even with a receive buffer, a lost request costs a round trip.
        return self._line.piece_bytes(self.max_request_bytes, waits=True)

    def post(self, request: bytes) -> bool:
        if self._flight.most < 2:
            return False
        if not self._flight:
            self._await_turn()
            self._begin(b"")
            self._is_done = True
        self._heard = self._progressed = time.monotonic()
        self._exchange = (self._exchange + 1) % 2**32
        self._flight.add(self._exchange, request)
        self._send_posted()
        while self._flight.has_unsent:
            self._listen()
        return True

    def send(self, request: bytes) -> None:
        self._await_turn()
        if self._can_resize and self._reply_piece_bytes() != self._told_piece_bytes:
            self._transmit(lib.NS_FRAME_ACK, _KEEP_ALIVE + self._tell_piece_bytes())
        self._exchange = (self._exchange + 1) % 2**32
        self._begin(request)
        self._transmit(lib.NS_FRAME_REQUEST, request)

    def receive(self, count: int, abandoned: Callable[[], bool]) -> bytes:
        unread = self._reply.unread
        while len(unread) < count:
            if self._is_whole:
                raise LinkError("the board's reply ended early")
            if not self._cancelled and abandoned():
                self._cancelled = True
                self._acknowledge()
            self._listen()
        data = bytes(unread[:count])
        del unread[:count]
        return data

    def keep_alive(self) -> None:
        """Tells the board that its host is still here, if the wire is idle. Any thread may call."""
        if time.monotonic() - max(self._spoke, self.wire.last_received) > _KEEP_ALIVE_S:
            self.wire.send(Frame(lib.NS_FRAME_ACK, self._exchange, _KEEP_ALIVE))

    def has_unread(self) -> bool:
        return bool(self._reply.unread)

    def take_silences(self) -> dict[int, float]:
        silences, self._silences = self._silences, {}
        return silences

    def _await_turn(self) -> None:
        """The last reply may have ended in a wait, and the turn is ours only after that."""
        self._heard = self._progressed = time.monotonic()
        while self._flight or self._awaits_end or not self._is_done:
            self._listen()

    def _begin(self, request: bytes) -> None:
        self._request, self._reply = request, Reply()
        self._accepted = self._cancelled = self._is_done = self._is_whole = False
        self._awaits_end = False
        """Whether gaps were listed, so that only an empty frame ends the board's turn."""
        self._node: int | None = None
        self._last_ack = b""
        self._probes = 0
        self._heard = self._progressed = self._spoke = self._begun = time.monotonic()
        self._damaged_when_heard = self._damaged_when_spoke = self.wire.decoder.damaged

    def _transmit(self, kind: int, body: bytes, number: int | None = None) -> None:
        self._damaged_when_spoke = self.wire.decoder.damaged
        self.frames += 1
        self.wire.send(Frame(kind, self._exchange if number is None else number, body))
        line_s = (len(body) + FRAME_OVERHEAD_BYTES) * self._line.byte_s
        self._spoke = max(self._spoke, time.monotonic()) + line_s

    def _listen(self) -> None:
        try:
            self._take_or_probe()
        except WireLost as lost:
            raise TargetReset(f"the link to the board was lost ({lost}){self._during()}") from None
        except (struct.error, ValueError) as error:
            raise LinkError(f"the board sent a malformed frame: {error}") from error

    def _take_or_probe(self) -> None:
        """Takes one frame, or waits a little. The host keeps all the timers of the link."""
        if arrival := self.wire.receive(min(self._probe_time() - time.monotonic(), _POLL_S)):
            self._take(*arrival)
            if arrival[0] - self._progressed > self._node_timeout_s + self._timeout_s:
                raise LinkError(
                    "the link is too unreliable: the board answers, but nothing arrives. Close any "
                    "serial monitor, which takes bytes from the port, or lower the baud rate"
                )
            return
        now = time.monotonic()
        is_due = now >= self._probe_time()
        if is_due and self._node is None and not self._probes:
            # Our caller may have paused, so the board's silence counts only from this probe.
            self._heard = now
        self._check_silence(now - self._heard)
        if is_due:
            self._probes += 1
            if self._flight:
                # One of these draws MISSED, or the end of the board's last reply.
                for exchange in self._flight.exchanges():
                    self._transmit(lib.NS_FRAME_ACK, _PROBE, exchange)
            else:
                self._acknowledge()

    def _probe_time(self) -> float:
        if self.wire.decoder.damaged != self._damaged_when_spoke:
            quiet_s = _QUIET_AFTER_DAMAGE_S
        elif self._node is not None:
            quiet_s = _QUIET_IN_NODE_S
        else:
            # Nothing shows that an ACK was lost, so on a noisy line silence is likely to mean that.
            quiet_s = _QUIET_AFTER_DAMAGE_S if self._line.is_noisy else _QUIET_S
        quiet_s += _PATIENCE * self._line.round_trip_s
        quiet_s = min(quiet_s * 2 ** min(self._probes, 8), _MAX_QUIET_S)
        # A board that prints without a pause must not delay the next probe for ever.
        last_byte = min(
            self.wire.last_received, max(self._heard, self._spoke) + self._timeout_s / 2
        )
        return max(self._spoke, last_byte) + quiet_s

    def _check_silence(self, silent_s: float) -> None:
        if self._cancelled and self._node is not None and silent_s > _CANCEL_GRACE_S:
            self.is_busy = True
            raise TargetReset(f"the board did not answer a cancellation{self._during()}")
        if self._node is None:
            # Work outside a node, such as taking digests, looks the same as a lost request.
            if silent_s > self._timeout_s:
                self.is_busy = self._accepted
                raise TargetReset(f"the board was silent for {self._timeout_s:g} s")
        elif silent_s > self._node_timeout_s:
            self.is_hung = True
            advice = "If it is only slow, raise the node time-out"
            if self.wire.decoder.damaged != self._damaged_when_heard:
                raise TargetCrash(
                    f"the board hung for {self._node_timeout_s:g} s in node {self._node} or a "
                    f"later one; the last frame was damaged. {advice}",
                    None,
                )
            raise TargetCrash(
                f"it did not finish within {self._node_timeout_s:g} s. {advice}", self._node
            )

    def _during(self) -> str:
        return "" if self._node is None else f" during node {self._node}"

    def _take(self, arrived: float, frame: Frame) -> None:
        kind, number, body = frame
        self.frames += 1
        if kind == lib.NS_FRAME_STRANGER and number == 0:
            raise TargetReset(f"the board was reset{self._during()}")
        if kind in (lib.NS_FRAME_STRANGER, lib.NS_FRAME_WELCOME) and number != self._boot_id:
            raise LinkError("another host has connected to the board")
        if kind == lib.NS_FRAME_FAULT:
            node, pc, return_address, address, has_address = _FAULT.unpack_from(body)
            cause = body[_FAULT.size :].decode(errors="replace")
            fault = CpuFault(pc, return_address, address if has_address else None, cause)
            raise TargetCrash(self._describe_fault(fault), None if node == lib.NS_NONE else node)
        if self._flight:
            self._take_confirmation(arrived, kind, number)
            return
        if number != self._exchange:
            return
        if kind == lib.NS_FRAME_MISSED and not self._accepted:
            self._hear(arrived)
            if self._is_news(arrived):
                self._transmit(lib.NS_FRAME_REQUEST, self._request)
                self._note_resend()
        elif kind == lib.NS_FRAME_NODE:
            self._hear(arrived)
            self._accept(arrived)
            self._progressed = arrived
            (self._node,) = struct.unpack_from("<i", body)
        elif kind in (lib.NS_FRAME_DATA, lib.NS_FRAME_PACKED):
            self._hear(arrived)
            self._accept(arrived)
            turn, offset = _DATA_HEADER.unpack_from(body)
            data = body[_DATA_HEADER.size :]
            self._take_data(turn, offset, unpack(data) if kind == lib.NS_FRAME_PACKED else data)

    def _hear(self, arrived: float) -> None:
        if self._node is not None:
            longest = self._silences.get(self._node, 0)
            self._silences[self._node] = max(longest, arrived - self._heard)
        self._heard, self._node, self._probes = max(arrived, self._heard), None, 0
        self._damaged_when_heard = self.wire.decoder.damaged

    def _accept(self, arrived: float) -> None:
        if not self._accepted and self._resent < self._begun and not self._last_ack:
            self._line.note_answer(len(self._request), arrived - self._begun)
        self._accepted = True

    def _is_news(self, arrived: float) -> bool:
        """One damaged frame can draw several MISSED. Resending for each would clog the line."""
        return arrived > self._resent + self._line.shortest_round_trip_s / 2

    def _note_resend(self) -> None:
        self._resent = self._spoke
        self.repairs += 1
        self._line.note_lost_request()

    def _send_posted(self) -> None:
        for exchange, request in self._flight.take_due():
            self._transmit(lib.NS_FRAME_REQUEST, request, exchange)

    def _take_confirmation(self, arrived: float, kind: int, number: int) -> None:
        flight, is_missed = self._flight, kind == lib.NS_FRAME_MISSED
        if not is_missed and kind not in (lib.NS_FRAME_DATA, lib.NS_FRAME_PACKED):
            return
        self._hear(arrived)
        if flight.confirm((number - 1) % 2**32 if is_missed else number):
            self._progressed = arrived
        is_lost = is_missed and flight.exchanges()[:1] == [number] and self._is_news(arrived)
        if is_lost:
            flight.go_back()
        self._send_posted()
        if is_lost:
            self._note_resend()

    def _take_data(self, turn: int, offset: int, data: bytes) -> None:
        reply = self._reply
        self._is_done |= turn == lib.NS_TURN_DONE
        self._is_whole |= turn == lib.NS_TURN_DONE and not data and offset == reply.received
        if reply.add(offset, data):
            self._progressed = time.monotonic()
        if self._awaits_end and data:
            return
        has_ended, self._awaits_end = self._awaits_end, False
        if turn == lib.NS_TURN_WAITING or (turn == lib.NS_TURN_DONE and reply.has_gaps):
            # Acknowledging a repeated frame again would make the board send the rest twice.
            damaged = self.wire.decoder.damaged != self._damaged_when_spoke
            if damaged or has_ended or self._ack() != self._last_ack:
                # A pause in our caller must not count as the board's silence.
                self._heard = time.monotonic()
                self._acknowledge()

    def _ack(self) -> bytes:
        offset, wanted = next(self._reply.gaps(), (self._reply.received, 0))
        if not self._can_resize and (piece := self.piece_bytes()) < self.max_request_bytes:
            # Such a board sends a short frame only if it is asked for little.
            wanted = min(wanted, piece)
        return _ACK.pack(offset, wanted, self._cancelled)

    def _acknowledge(self) -> None:
        ack = self._last_ack = self._ack()
        self._awaits_end = self._can_resize and self._reply.has_gaps
        self.repairs += self._reply.has_gaps
        if self._can_resize:
            ack += self._tell_piece_bytes()
        if self._awaits_end:
            ack += self._further_gaps()
        self._transmit(lib.NS_FRAME_ACK, ack)

    def _further_gaps(self) -> bytes:
        listed = b""
        for earlier, (offset, length) in pairwise(islice(self._reply.gaps(), _MAX_GAPS)):
            skipped = offset - sum(earlier)
            if max(skipped, length) >= 2**16:
                break
            listed += _GAP.pack(skipped, length)
        return listed + _GAP.pack(0, 0)

    def _tell_piece_bytes(self) -> bytes:
        self._told_piece_bytes = self._reply_piece_bytes()
        return _PIECE.pack(self._told_piece_bytes)

    def _reply_piece_bytes(self) -> int:
        return self._line.piece_bytes(self.max_request_bytes, waits=False)
