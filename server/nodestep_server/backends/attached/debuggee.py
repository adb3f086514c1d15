"""Runs the program from one address to the next, with one hardware breakpoint.

Further breakpoints, at the fault and reset handlers, are used if the chip has them to spare.
Without them, a program that is slow to arrive is halted now and then to see if it has faulted.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum

from nodestep_proto.errors import TargetError
from nodestep_server.backends.attached.chips import Chip, Fault
from nodestep_server.backends.attached.cpus import ARM, Registers
from nodestep_server.backends.attached.stub import SIGINT, SIGTRAP, RefusedError, Stop
from nodestep_server.backends.base import Cancelled

_POLL_S = 0.05
_FIRST_LOOK_S, _LAST_LOOK_S = 0.5, 4.0
_FPB_LIMIT = 0x20000000


class FaultError(TargetError):
    """The CPU or the process has faulted."""


class ResetError(TargetError):
    """The program has started again."""


class OverdueError(TargetError):
    """The program did not arrive in time. The reason says where it is."""


class Departure(IntEnum):
    """How to go on from a breakpoint that is still wanted. Stubs differ in what is enough."""

    CONTINUE = 0
    STEP = 1
    LIFT_AND_STEP = 2


class Debuggee:
    def __init__(self, chip: Chip, abandoned: Callable[[], bool]) -> None:
        self.chip, self.stub, self.program = chip, chip.stub, chip.program
        self.abandoned = abandoned
        self.cpu = self.program.cpu
        self.registers = self.read_registers()
        self._breakpoint: tuple[int, int] | None = None
        self._spares: list[tuple[int, int]] = []
        self._uses_hardware = True
        self._signal = 0
        """One that was meant for the process, and that it gets when it next runs."""

    @property
    def sees_resets(self) -> bool:
        return self.stub.is_process or any(
            address == self.chip.reset_address for address, _ in self._spares
        )

    def read_registers(self) -> Registers:
        digits = self.stub.registers((self.cpu.pc + 1) * self.cpu.word)
        self.registers = Registers(self.cpu, digits)
        return self.registers

    def set_registers(self, registers: Registers) -> None:
        self.stub.set_registers(registers.digits)
        self.registers = registers

    def run_to(
        self, pointer: int, seconds: float, departure: Departure = Departure.LIFT_AND_STEP
    ) -> Registers:
        """Runs until the program next comes to this code. It is halted however this ends."""
        address = self.cpu.code_address(pointer)
        wanted = address, self.cpu.kind_of_breakpoint(pointer)
        is_there = self.registers.pc == address
        if self._breakpoint != wanted or (is_there and departure == Departure.LIFT_AND_STEP):
            self._lift()
        if is_there and (departure != Departure.CONTINUE or not self._breakpoint):
            self._note_signal(self.stub.step())
        if not self._breakpoint:
            self._place(wanted)
        return self._run(address, seconds)

    def run_for(self, seconds: float) -> None:
        self._lift()
        with suppress(OverdueError):
            self._run(None, seconds)

    def step(self) -> None:
        self._lift()
        self._note_signal(self.stub.step())
        self.read_registers()

    def watch_for_trouble(self) -> None:
        """Call this while the main breakpoint is set, so that these cannot take its place."""
        self.chip.forget_faults()
        for address in (self.chip.reset_address, self.chip.fault_address):
            if address is not None:
                spare = address, self.cpu.kind_of_breakpoint(address | 1)
                self._spares.append(spare)
                try:
                    self.stub.set_breakpoint(*spare, hardware=True)
                except RefusedError:
                    self._spares.pop()

    def clear_breakpoints(self) -> None:
        if self._breakpoint:
            self._clear(self._breakpoint, hardware=self._uses_hardware)
            self._breakpoint = None
        while self._spares:
            self._clear(self._spares[-1], hardware=True)
            self._spares.pop()

    def _clear(self, breakpoint: tuple[int, int], *, hardware: bool) -> None:
        """A second refusal means that a reset, or a request that was cut off, has done it."""
        for _ in range(2):
            with suppress(RefusedError):
                self.stub.clear_breakpoint(*breakpoint, hardware=hardware)
                return

    def _place(self, wanted: tuple[int, int]) -> None:
        self._breakpoint = wanted  # First, so that it is cleared even if the reply is lost.
        try:
            self.stub.set_breakpoint(*wanted, hardware=self._uses_hardware)
        except RefusedError as refusal:
            self._breakpoint = None
            # A software breakpoint writes to the code, which on a chip is flash.
            if self.stub.is_process and self._uses_hardware:
                self._uses_hardware = False
                self._place(wanted)
                return
            advice = "Remove other debuggers' breakpoints, or restart the stub"
            if self.cpu is ARM and wanted[0] >= _FPB_LIMIT:
                advice += f". A Cortex-M3 or M4 can break only in code below {_FPB_LIMIT:#x}"
            reason = f"there is no free hardware breakpoint: {refusal}"
            raise TargetError(f"{reason}. {advice}", reason=reason) from refusal

    def _lift(self) -> None:
        if self._breakpoint:
            self.stub.clear_breakpoint(*self._breakpoint, hardware=self._uses_hardware)
            self._breakpoint = None

    def _run(self, address: int | None, seconds: float) -> Registers:
        deadline, pause = time.monotonic() + seconds, _FIRST_LOOK_S
        while True:
            signal, self._signal = self._signal, 0
            self.stub.resume(signal)
            # A process needs no looking at, since its faults are signals.
            look = deadline if self.stub.is_process else min(deadline, time.monotonic() + pause)
            stop, pause = self._wait(look), min(2 * pause, _LAST_LOOK_S)
            was_halted = stop is None
            stop = stop or self._halt()
            registers = self.read_registers()
            if registers.pc == address and (stop.signal == SIGTRAP or was_halted):
                return registers
            self._raise_if_in_trouble(registers, is_at_breakpoint=not was_halted)
            if self.abandoned():
                raise Cancelled
            if time.monotonic() >= deadline:
                raise OverdueError(f"it is at {self.program.describe(registers.pc)}")
            if self.stub.is_process and stop.signal != SIGTRAP:
                self._signal = 0 if was_halted else stop.signal
            elif not was_halted:
                raise TargetError(
                    f"the program stopped at {self.program.describe(registers.pc)}, where nodestep "
                    "has no breakpoint. Is it another debugger's, or semihosting that is not on?"
                )

    def _wait(self, until: float) -> Stop | None:
        while not self.abandoned() and (left := until - time.monotonic()) > 0:
            if stop := self.stub.wait(min(left, _POLL_S)):
                return stop
        return None

    def _halt(self) -> Stop:
        stop = self.stub.interrupt()
        if stop.signal == SIGINT:
            return stop
        # It stopped by itself meanwhile, so our interrupt is still on its way.
        if self.stub.is_process:
            self.stub.resume()
            self.stub.wait(self.stub.packets.timeout_s) or self.stub.interrupt()
            self.stub.select_thread(stop.thread)
            self.stub.stop = stop
        else:
            self.stub.resynchronise()
        return stop

    def _note_signal(self, stop: Stop) -> None:
        if self.stub.is_process and stop.signal != SIGTRAP:
            self._signal = stop.signal

    def _raise_if_in_trouble(self, registers: Registers, is_at_breakpoint: bool) -> None:
        if is_at_breakpoint and registers.pc == self.chip.reset_address:
            raise ResetError("the target was reset")
        if fault := self.chip.fault(registers):
            raise FaultError(self._describe(fault))

    def _describe(self, fault: Fault) -> str:
        if fault.pc is None:
            return f"{fault.cause}, and its handler has not kept where"
        text = f"{fault.cause}, PC {self.program.describe(fault.pc)}"
        if self.program.function_at(fault.pc):
            return text
        if not self.program.has_symbols:
            return f"{text} ({self.program.name} is stripped, so it gives no function or line)"
        # A call lies before its return address.
        call = self.cpu.code_address(fault.return_address or 0) - 1
        is_known = self.program.function_at(call)
        return f"{text}, called from {self.program.describe(call)}" if is_known else text
