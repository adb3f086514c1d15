"""The requests that we make of a GDB stub. Every reply is checked against its expected form."""

from __future__ import annotations

import re
from typing import NamedTuple

from nodestep_proto.errors import LinkError, TargetError
from nodestep_server.backends.attached.packets import Packets, unescape

# GDB's own numbers, which are the same on every system.
SIGINT, SIGTRAP = 2, 5

_HEX = rb"[0-9a-fA-F]"
_STOP = re.compile(rb"([STWX])(%s{2})(.*)" % _HEX, re.DOTALL)
_ERROR = re.compile(rb"E(%s{2}|\..*)" % _HEX, re.DOTALL)
_DEFAULT_PACKET_BYTES = 400
_HEADER_BYTES = 48
_MAX_TRANSFER_BYTES = 1 << 14
_MAX_DOCUMENT_BYTES = 1 << 22
_QUIET_S = 0.05


class RefusedError(TargetError):
    """The stub answered a request with an error, or does not know it."""


class UnsureDetachError(LinkError):
    """The program may be running again, and one more request could halt it."""


class Stop(NamedTuple):
    signal: int
    thread: str
    """Empty if the stub does not say."""


class Stub:
    def __init__(self, packets: Packets) -> None:
        self.packets, self.name = packets, packets.name
        self.features: set[str] = set()
        self.is_running = self.has_answered = False
        self.is_openocd = False
        self.stop = Stop(SIGTRAP, "")
        self.resumes = 0
        self._transfer_bytes = (_DEFAULT_PACKET_BYTES - _HEADER_BYTES) // 2

    def greet(self) -> None:
        """Leaves the program halted, as every stub does when a debugger connects."""
        reply = self._ask_features()
        self.has_answered = True
        self.features = {each[:-1] for each in reply.split(";") if each.endswith("+")}
        if size := re.search(r"PacketSize=([0-9a-fA-F]+)", reply):
            room = (int(size[1], 16) - _HEADER_BYTES) // 2
            # Whole words, which probes move much faster than bytes.
            self._transfer_bytes = max(min(room, _MAX_TRANSFER_BYTES) & ~3, 4)
        if "QStartNoAckMode" in self.features:
            self._command("QStartNoAckMode", "turn acknowledgements off")
            self.packets.uses_acks = False
        self._stopped(self.packets.request("?"))
        self.select_thread(self.stop.thread)
        if not self.is_process:
            self.is_openocd = "Open On-Chip Debugger" in self._monitor_text("version")

    @property
    def is_process(self) -> bool:
        """Whether an operating system stands between the program and the hardware."""
        return "qXfer:auxv:read" in self.features

    def is_qemu(self) -> bool:
        return self.packets.request("qqemu.sstepbits").startswith(b"ENABLE=")

    def may_use_crc(self) -> bool:
        """OpenOCD runs its CRC on the chip, in a work area that is most often the start of the
        program's own RAM. Unless it is told to, it does not put back what was there."""
        question = "[target current] cget -work-area-backup"
        return not self.is_openocd or self._monitor_text(question) == "1"

    def resynchronise(self) -> None:
        """Gets past any late or extra replies, and leaves the program halted."""
        if self.is_running:
            self.packets.discard(0)
            self.packets.interrupt()
        self.packets.discard(_QUIET_S)
        self.is_running = False
        reply = self.packets.request("qSupported:swbreak+;hwbreak+")
        while b"PacketSize" not in reply:
            if (later := self.packets.receive(self.packets.timeout_s)) is None:
                raise LinkError(f"{self.name} no longer answers")
            reply = later

    # Memory

    def read(self, address: int, size: int) -> bytes:
        pieces = []
        for start in range(address, address + size, self._transfer_bytes):
            count = min(self._transfer_bytes, address + size - start)
            what = f"read {count:,} B at {start:#x}"
            request, form = f"m{start:x},{count:x}", rb"%s{%d}" % (_HEX, 2 * count)
            reply = self._ask(request, form, what)
            # OpenOCD answers a read that failed with zeros.
            if self.is_openocd and not reply.strip("0"):
                reply = self._ask(request, form, what)
            pieces.append(bytes.fromhex(reply))
        return b"".join(pieces)

    def write(self, address: int, data: bytes) -> None:
        for offset in range(0, len(data), self._transfer_bytes):
            piece, start = data[offset : offset + self._transfer_bytes], address + offset
            what = f"write {len(piece):,} B at {start:#x}"
            self._command(f"M{start:x},{len(piece):x}:{piece.hex()}", what)

    def crc(self, address: int, size: int) -> int:
        what = f"digest {size:,} B at {address:#x}"
        return int(self._ask(f"qCRC:{address:x},{size:x}", rb"C%s{1,8}" % _HEX, what)[1:], 16)

    def passes_crc_test(self, address: int, size: int, expected: int) -> bool:
        """Some stubs take qCRC for qC, so any reply at all is allowed here."""
        reply = self.packets.request(f"qCRC:{address:x},{size:x}")
        return bool(re.fullmatch(rb"C%s{1,8}" % _HEX, reply)) and int(reply[1:], 16) == expected

    def document(self, kind: str, annex: str = "") -> bytes:
        """One of the objects of qXfer. Empty if the stub has none of that kind."""
        content = b""
        while f"qXfer:{kind}:read" in self.features:
            request = f"qXfer:{kind}:read:{annex}:{len(content):x},{self._transfer_bytes:x}"
            reply = self.packets.request(request)
            if not content and (not reply or _ERROR.fullmatch(reply)):
                break
            if reply[:1] not in b"ml" or reply in (b"", b"m") or len(content) > _MAX_DOCUMENT_BYTES:
                raise self._unexpected(reply, f"send its {kind}")
            content += unescape(reply[1:])
            if reply.startswith(b"l"):
                break
        return content

    # Registers, as the hexadecimal digits of their bytes. An unavailable one is all x.

    def registers(self, at_least_bytes: int) -> str:
        form = rb"%s{%d}[0-9a-fA-Fx]*" % (_HEX, 2 * at_least_bytes)
        return self._ask("g", form, "read the registers")

    def set_registers(self, digits: str) -> None:
        self._command("G" + digits.replace("x", "0"), "write the registers")

    def register(self, number: int) -> int:
        reply = self._ask(f"p{number:x}", rb"(%s{8})+" % _HEX, f"read register {number}")
        return int.from_bytes(bytes.fromhex(reply), "little")

    def select_thread(self, thread: str) -> None:
        if self.is_process:
            self._command(f"Hg{thread or 0}", "select a thread")

    # Running

    def set_breakpoint(self, address: int, kind: int, *, hardware: bool) -> None:
        self._command(f"Z{hardware:d},{address:x},{kind:x}", f"set a breakpoint at {address:#x}")

    def clear_breakpoint(self, address: int, kind: int, *, hardware: bool) -> None:
        self._command(f"z{hardware:d},{address:x},{kind:x}", f"clear a breakpoint at {address:#x}")

    def resume(self, signal: int = 0) -> None:
        self._start(f"vCont;C{signal:02x}:{self.stop.thread};c" if signal else "c")

    def step(self) -> Stop:
        """One instruction. In a process, no other thread runs meanwhile."""
        self._start(f"vCont;s:{self.stop.thread}" if self.is_process else "s")
        return self._wait_for("step one instruction")

    def wait(self, seconds: float) -> Stop | None:
        reply = self.packets.receive(seconds)
        return None if reply is None else self._stopped(reply)

    def interrupt(self) -> Stop:
        self.packets.interrupt()
        advice = ". gdbserver can halt a process only if it leads its group: start it with setsid"
        return self._wait_for("halt the program", advice if self.is_process else "")

    def monitor(self, command: str) -> None:
        self._command(f"qRcmd,{command.encode().hex()}", f"run {command!r}")

    def release(self, *, step_first: bool) -> None:
        """Lets the program go on. A step first makes the stub forget the signal of a fault."""
        if step_first:
            self.step()
        # Of the stubs for chips, pyOCD lists QNonStop. It serves nobody else while it runs for us.
        if self.is_process or "QNonStop" in self.features or self.is_qemu():
            try:
                self._command("D", "detach")
            except LinkError as error:
                raise UnsureDetachError(str(error)) from error
        else:
            # OpenOCD leaves a core halted on detaching, and stubs leave a running one alone.
            self.resume()

    def _monitor_text(self, command: str) -> str:
        return self.packets.console_text(f"qRcmd,{command.encode().hex()}")

    def _start(self, request: str) -> None:
        self.packets.send(request)
        self.is_running = True
        self.resumes += 1

    def _wait_for(self, what: str, advice: str = "") -> Stop:
        if stop := self.wait(self.packets.timeout_s):
            return stop
        raise LinkError(f"{self.name} did not {what} in {self.packets.timeout_s:g} s{advice}")

    def _stopped(self, reply: bytes) -> Stop:
        found = _STOP.fullmatch(reply)
        if not found:
            raise self._unexpected(reply, "say why the program stopped")
        self.is_running, number = False, int(found[2], 16)
        if found[1] in b"WX":
            how = f"with status {number}" if found[1] == b"W" else f"by signal {number}"
            raise LinkError(f"the program behind {self.name} has ended, {how}")
        thread = re.search(rb"thread:([0-9a-fA-Fp.]+)", found[3])
        self.stop = Stop(number, thread[1].decode() if thread else "")
        return self.stop

    def _ask_features(self) -> str:
        reply = self.packets.request("qSupported:swbreak+;hwbreak+")
        # QEMU reports that it has halted a running program as soon as we connect.
        if _STOP.fullmatch(reply):
            reply = self.packets.receive(self.packets.timeout_s) or b""
        if b"PacketSize" not in reply:
            raise self._unexpected(reply, "list its features")
        return reply.decode(errors="replace")

    def _command(self, request: str, what: str) -> None:
        self._ask(request, rb"OK", what)

    def _ask(self, request: str, form: bytes, what: str) -> str:
        reply = self.packets.request(request)
        if re.fullmatch(form, reply):
            return reply.decode()
        if not reply or _ERROR.fullmatch(reply):
            said = reply.decode(errors="replace") or "it does not know the request"
            raise RefusedError(f"{self.name} could not {what} ({said})")
        raise self._unexpected(reply, what)

    def _unexpected(self, reply: bytes, what: str) -> LinkError:
        return LinkError(f"{self.name} was asked to {what}, and answered {reply[:24]!r}")
