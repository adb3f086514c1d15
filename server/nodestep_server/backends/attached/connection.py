"""A stub, from connecting and checking what it runs to letting the program go on."""

from __future__ import annotations

import socket
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

from nodestep_proto.errors import Error, LinkError, TargetError
from nodestep_server.backends.attached.address import Address
from nodestep_server.backends.attached.chips import identify, read_description
from nodestep_server.backends.attached.debuggee import Debuggee
from nodestep_server.backends.attached.finding import Search
from nodestep_server.backends.attached.loading import load
from nodestep_server.backends.attached.packets import Packets
from nodestep_server.backends.attached.program import Program
from nodestep_server.backends.attached.stub import Stub, UnsureDetachError
from nodestep_server.backends.base import Caller
from nodestep_server.backends.emulator import LINK, Emulator
from nodestep_server.firmware.boards import Board

_DEFAULT_WAIT_S = 20
_BOOT_S = 60


class Connection:
    def __init__(self, address: Address, program: Program, wait_s: float, caller: Caller) -> None:
        """Halts the program. Call `leave` however the rest goes."""
        self.address, self.program, self._caller = address, program, caller
        self.notice = caller.events.notice
        self.search = Search(wait_s or _DEFAULT_WAIT_S, address.interpreter, bool(address.board))
        self.after_leaving: Callable[[], None] = lambda: None
        self._resources = ExitStack()
        self._resources.callback(lambda: self.after_leaving())
        self._debuggee: Debuggee | None = None
        self._has_left = False
        with ExitStack() as undo:
            undo.callback(self._resources.close)
            link = self._boot(address.board) if address.board else self._connect()
            timeout_s = _BOOT_S if address.board else address.timeout_s
            self.stub = Stub(Packets(link, address.name, timeout_s, caller.events.log))
            self._resources.callback(link.close)
            self._greet()
            undo.pop_all()

    @property
    def debuggee(self) -> Debuggee:
        assert self._debuggee
        return self._debuggee

    def check_program(self, models: Sequence[bytes]) -> None:
        # QEMU gives single registers only to a debugger that has read their description.
        description = "" if self.stub.is_process else read_description(self.stub)
        self.memory = load(self.stub, self.program, models)
        chip = identify(self.stub, self.program, self.memory, description)
        self._debuggee = Debuggee(chip, self._caller.abandoned)

    def start_again(self) -> Search:
        """After a fault or a reset. Only our own emulator is ever reset by us."""
        self.debuggee.clear_breakpoints()
        if self.address.board:
            self.stub.monitor("system_reset")
        self.debuggee.read_registers()
        return replace(self.search, has_just_booted=False)

    def leave(
        self, put_back: Callable[[], bool] | None = None, *, is_link_doubtful: bool = False
    ) -> None:
        if self._has_left:
            return
        self._has_left = True
        with self._resources:
            if self.address.board:
                return
            try:
                self._release(put_back, is_link_doubtful)
            except UnsureDetachError as error:
                self._caller.events.notice(f"the program may have been left halted: {error}")
            except Error:
                try:
                    self._release(put_back, is_link_doubtful=True)
                except Error as error:
                    left = "with inputs and state that are not its own" if put_back else "halted"
                    self.notice(f"the program may have been left {left}: {error}")

    def _release(self, put_back: Callable[[], bool] | None, is_link_doubtful: bool) -> None:
        if is_link_doubtful or self.stub.is_running:
            self.stub.resynchronise()
            # A request to set or clear one may have been cut off, so none can be relied on.
            if self._debuggee:
                self._debuggee.clear_breakpoints()
        has_recovered = False
        try:
            has_recovered = bool(put_back and put_back())
        except TargetError as error:
            if not is_link_doubtful:
                raise
            # It stays halted, since going on could act on a result that is not its own.
            if self._debuggee:
                self._debuggee.clear_breakpoints()
            raise TargetError(f"they could not be put back ({error}). Reset it") from error
        if self._debuggee:
            self._debuggee.clear_breakpoints()
        self.stub.release(step_first=has_recovered)

    def _connect(self) -> socket.socket:
        assert self.address.endpoint
        try:
            link = socket.create_connection(self.address.endpoint, self.address.timeout_s)
        except OSError as error:
            reason = f"cannot connect to {self.address.name}: {error.strerror or error}"
            advice = "Start the probe's GDB server, and give its port"
            raise LinkError(f"{reason}. {advice}", reason=reason) from error
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return link

    def _boot(self, board: Board) -> socket.socket:
        self._emulator = Emulator(board, self.program.path, "-serial", "null", "-S", "-gdb", LINK)
        self._resources.callback(self._emulator.stop)
        return self._emulator.link

    def _greet(self) -> None:
        try:
            self.stub.greet()
        except Error as error:
            if self.address.board:
                raise self._emulator.failure_to_start(error) from error
            # Connecting has halted the program, whatever went wrong after that.
            if self.stub.packets.has_heard:
                with suppress(Error):
                    self._release(None, is_link_doubtful=True)
            if self.stub.has_answered:
                raise
            advice = "Is this a GDB server's port, with no other debugger connected to it?"
            raise LinkError(f"{error}. {advice}", reason=error.reason) from error
