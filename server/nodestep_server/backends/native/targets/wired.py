"""A board at the end of a serial port or a TCP connection. It serves one session at a time."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from nodestep_proto.errors import LimitError, LinkError, TargetError
from nodestep_proto.generated import types_pb2 as types
from nodestep_server.backends.base import Cancelled, TargetSettings
from nodestep_server.backends.native.agent import Agent, Greeting, TargetCrash, TargetReset
from nodestep_server.backends.native.link.addresses import Address
from nodestep_server.backends.native.link.channel import LinkChannel
from nodestep_server.backends.native.link.handshake import NoBoard, shake_hands
from nodestep_server.backends.native.link.wire import Wire, WireLost
from nodestep_server.backends.native.symbols import Symbols
from nodestep_server.backends.native.targets.base import Platform
from nodestep_server.backends.native.targets.board import BoardHold
from nodestep_server.backends.native.targets.ownership import claim
from nodestep_server.compiler import Program
from nodestep_server.events import Events
from nodestep_server.lowering.tuning import Machine
from nodestep_server.model.options import ModelOptions

_RETRY_S = 0.1
_HEARTBEAT_S = 0.5
_FAREWELL_S = 1.0
_GREETINGS = 5
"""Opening a port resets many boards, perhaps just after they have answered."""


class WiredPlatform(Platform):
    def __init__(self, address: Address, settings: TargetSettings) -> None:
        self._address = address
        self._settings = settings
        self._symbols = Symbols(settings.elf)
        self._info: types.TargetInfo | None = None
        self._last_hold: WiredHold | None = None

    def describe(self) -> types.TargetInfo:
        try:
            self.acquire(ModelOptions(client_name="a query"), Events(), lambda: False).release()
        except LimitError:
            if self._info is None:
                raise
        assert self._info is not None
        return self._info

    def plan(
        self,
        options: ModelOptions,
        compile_for: Callable[[Machine], Program],
        abandoned: Callable[[], bool],
    ) -> Program:
        hold = self._last_hold
        # A session of this server that has the board has read its flash already.
        if hold and hold.is_in_session:
            return hold.as_flashed(compile_for(Machine.of(hold.info, options.threads)), options)
        hold = self.acquire(options, Events(), abandoned)
        try:
            program = compile_for(hold.machine(options))
            hold.read_flash(*hold.greet(), program)
            return hold.as_flashed(program, options)
        except (TargetReset, TargetCrash) as trouble:
            raise TargetError(f"{hold.name} could not be asked for its plan: {trouble}") from None
        finally:
            hold.release()

    def acquire(
        self, options: ModelOptions, events: Events, abandoned: Callable[[], bool]
    ) -> WiredHold:
        hold = WiredHold(self._address, self._symbols, self._settings, options, events)
        hold.abandoned = abandoned
        try:
            hold.take()
        except BaseException:
            hold.release()
            raise
        self._info, self._last_hold = hold.info, hold
        return hold


class WiredHold(BoardHold):
    def __init__(
        self,
        address: Address,
        symbols: Symbols,
        settings: TargetSettings,
        options: ModelOptions,
        events: Events,
    ) -> None:
        super().__init__(address.url, settings, options, events)
        self._address, self._symbols = address, symbols
        self._give_up: Callable[[], None] | None = None
        self._wire: Wire | None = None
        self._channel: LinkChannel | None = None
        self._can_check_code = True
        self._released = threading.Event()

    @property
    def is_in_session(self) -> bool:
        return self._was_loaded and not self._released.is_set()

    def take(self) -> None:
        self._give_up = claim(self._address, self.options, self.events, self.abandoned)
        threading.Thread(target=self._keep_alive, name="link heartbeat", daemon=True).start()
        for _ in range(_GREETINGS):
            try:
                self.greet()
                return
            except (TargetReset, TargetCrash) as trouble:
                last = trouble
        raise TargetError(f"{self.name} answers, but cannot describe itself: {last}")

    def greet(self, program: Program | None = None) -> tuple[Agent, Greeting]:
        self._symbols.forget_board()
        agent, greeting = super().greet(program)
        if program and self._can_check_code:
            try:
                self._symbols.check_against(agent, self.info)
            except (TargetCrash, TargetReset) as trouble:
                # The file names memory that this board cannot read. Asking again would not help.
                self._can_check_code = False
                raise TargetReset(f"the board failed while --elf was checked ({trouble})") from None
        return agent, greeting

    def connect(self, program: Program | None) -> LinkChannel:
        address, previous = self._address, self._channel
        timeout_s = address.timeout_s
        was_pulsed = bool(previous and previous.is_hung and address.reset_board(previous.wire))
        if previous and previous.is_busy:
            timeout_s += self.node_timeout_s
        deadline, was_revived = time.monotonic() + timeout_s, False
        while True:
            try:
                wire = self._open_wire(deadline if previous else 0)
                welcome = shake_hands(wire, timeout_s, address.pack, self.abandoned)
                break
            except WireLost as lost:
                if time.monotonic() > deadline:
                    raise LinkError(f"{self.name}: the link keeps breaking ({lost})") from None
                time.sleep(_RETRY_S)
            except NoBoard as error:
                if not (was_pulsed or was_revived) and address.revive_board():
                    self.events.notice(f"{self.name} did not answer, so its power was cycled")
                    deadline, was_revived = time.monotonic() + timeout_s, True
                    continue
                after = ", after a pulse that should have reset it" if was_pulsed else ""
                raise NoBoard(f"{self.name}: {error.finding}{after}", error.advice) from error
        if was_pulsed:
            self.events.notice(
                "the hung board has been reset"
                if welcome.has_restarted
                else "the hung board answers again, though no reset was seen"
            )
        self._channel = LinkChannel(
            wire,
            welcome,
            timeout_s=address.timeout_s,
            node_timeout_s=self.node_timeout_s,
            describe_fault=self._symbols.describe_fault,
        )
        return self._channel

    def release(self) -> None:
        give_up, self._give_up = self._give_up, None
        self._released.set()
        if self._wire:
            self._give_arena_back(self._wire)
            self._wire.close()
        if give_up:
            give_up()

    def _keep_alive(self) -> None:
        while not self._released.wait(_HEARTBEAT_S):
            if self._channel:
                self._channel.keep_alive()

    def _give_arena_back(self, wire: Wire) -> None:
        """Connecting anew ends the board's session. If it does not hear, its patience runs out."""
        if self._channel and not self._channel.is_hung:
            with suppress(WireLost, NoBoard):
                shake_hands(wire, _FAREWELL_S, False, lambda: False)

    def _open_wire(self, deadline: float) -> Wire:
        """One that still works is kept, since opening a port may reset the board."""
        if self._wire and not self._wire.lost:
            return self._wire
        if self._wire:
            self._wire.close()
        while self._give_up and not self.abandoned():
            # The system may hold a port for a moment after it is plugged in.
            expected = (LinkError, LimitError) if time.monotonic() < deadline else ()
            with suppress(*expected):
                self._wire = self._address.open(self.events.log)
                return self._wire
            time.sleep(_RETRY_S)
        raise Cancelled
