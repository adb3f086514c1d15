"""What a CPU's own registers say: whether it has faulted, where it resets to, how it counts."""

from __future__ import annotations

import re
import struct
from contextlib import suppress
from typing import NamedTuple

from nodestep_server.backends.attached.cpus import ARM, RISCV, Registers
from nodestep_server.backends.attached.memory import Memory
from nodestep_server.backends.attached.program import Program
from nodestep_server.backends.attached.stub import RefusedError, Stub


class Fault(NamedTuple):
    cause: str
    pc: int | None
    return_address: int | None = None


class Chip:
    """A CPU about which nothing more is known."""

    counter_name = ""
    counter_bits = 32

    def __init__(self, stub: Stub, program: Program, memory: Memory) -> None:
        self.stub, self.program, self.memory = stub, program, memory
        self.reset_address: int | None = None
        self.fault_address: int | None = None
        """Of a handler that only faults reach."""

    def fault(self, registers: Registers) -> Fault | None:
        """Why the halted program cannot go on, if that is so."""
        return None

    def forget_faults(self) -> None:
        """What the registers now say of a fault is from before the inference."""

    def count(self) -> int | None:
        """The cycle counter, if it is switched on."""
        return None

    def has_data_cache_on(self) -> bool:
        return False


class Process(Chip):
    _SIGNALS = {4: "SIGILL", 6: "SIGABRT", 8: "SIGFPE", 10: "SIGBUS", 11: "SIGSEGV"}  # noqa: RUF012

    def fault(self, registers: Registers) -> Fault | None:
        name, link = self._SIGNALS.get(self.stub.stop.signal), registers.cpu.link
        caller = None if link is None else registers[link]
        return Fault(f"the process got {name}", registers.pc, caller) if name else None


class CortexM(Chip):
    """The addresses and bits are those of the Armv7-M Architecture Reference Manual."""

    counter_name = "DWT"
    _ICSR, _VTOR, _CCR, _CFSR = 0xE000ED04, 0xE000ED08, 0xE000ED14, 0xE000ED28
    _MMFAR, _BFAR, _DWT_CTRL, _DWT_CYCCNT = 0xE000ED34, 0xE000ED38, 0xE0001000, 0xE0001004
    _EXCEPTIONS = ("HardFault", "MemManage fault", "BusFault", "UsageFault", "SecureFault")
    _FIRST_FAULT = 3
    _CAUSES = (
        (0x0000101, "a jump to where there is no code"),
        (0x0000002, "an access that the MPU forbids"),
        (0x0000200, "a bus error"),
        (0x0000400, "a bus error some instructions earlier"),
        (0x0101818, "a stack overflow"),
        (0x0010000, "an undefined instruction"),
        (0x0020000, "a jump out of Thumb state"),
        (0x0080000, "a use of the FPU while it is off"),
        (0x1000000, "an unaligned access"),
        (0x2000000, "a division by zero"),
    )
    _MAX_HANDLER_WORDS = 64

    def __init__(self, stub: Stub, program: Program, memory: Memory, psp: int | None) -> None:
        super().__init__(stub, program, memory)
        self._psp = psp
        # At address 0 there may be only an alias of the flash, in which the table comes first.
        first_code = min(each.place.start for each in program.regions if each.content)
        for table in (self._system(self._VTOR), first_code):
            if len(content := program.content_at(table, 16)) == 16:
                stack, reset, _, fault = struct.unpack("<4I", content)
                if reset & fault & 1 and program.is_code(reset & ~1):
                    memory.vouch_up_to_stack(stack)
                    self.reset_address, self.fault_address = reset & ~1, fault & ~1
                    break

    def fault(self, registers: Registers) -> Fault | None:
        number = (self._system(self._ICSR) & 0x1FF) - self._FIRST_FAULT
        if not 0 <= number < len(self._EXCEPTIONS):
            return None
        status = self._system(self._CFSR)
        causes = [cause for bits, cause in self._CAUSES if status & bits]
        cause = f"the CPU took a {self._EXCEPTIONS[number]}" + "".join(f", {c}" for c in causes)
        for is_valid, register in ((0x8000, self._BFAR), (0x80, self._MMFAR)):
            if status & is_valid:
                cause += f" at address {self._system(register):#010x}"
        frame = self._frame(registers)
        return Fault(cause, frame[6], frame[5]) if frame else Fault(cause, None)

    def count(self) -> int | None:
        if not self._system(self._DWT_CTRL) & 1:
            return None
        return int.from_bytes(self.stub.read(self._DWT_CYCCNT, 4), "little")

    def has_data_cache_on(self) -> bool:
        return bool(self._system(self._CCR) & 1 << 16)

    def _frame(self, registers: Registers) -> tuple[int, ...] | None:
        """The eight words that the CPU stacked, below which the handler may have put its own."""
        link = registers[14]
        is_untouched = link >> 24 == 0xFF
        if is_untouched and link & 4:
            return (
                None
                if self._psp is None
                else self.memory.try_words(self.stub.register(self._psp), 8)
            )
        if registers.pc == self.fault_address:
            return self.memory.try_words(registers.sp, 8)
        for offset in range(self._MAX_HANDLER_WORDS if is_untouched else 0):
            frame = self.memory.try_words(registers.sp + 4 * offset, 8)
            if frame and frame[7] & 1 << 24 and not frame[6] & 1 and self.program.is_code(frame[6]):
                return frame
        return None

    def _system(self, address: int) -> int:
        """The architecture vouches for these. One that a core lacks reads 0, or is refused."""
        with suppress(RefusedError):
            return int.from_bytes(self.stub.read(address, 4), "little")
        return 0


class RiscV(Chip):
    counter_name = "mcycle"
    _CAUSES = (
        *("a misaligned jump", "a jump to where there is no code", "an illegal instruction"),
        *("a breakpoint instruction", "a misaligned load", "a load access fault"),
        *("a misaligned store", "a store access fault"),
    )
    _FIRST_WITH_ADDRESS = 4

    def __init__(
        self, stub: Stub, program: Program, memory: Memory, numbers: dict[str, int]
    ) -> None:
        super().__init__(stub, program, memory)
        self._numbers, self.reset_address = numbers, program.entry
        self._old_trap: tuple[int | None, int | None] | None = None
        if self._register("mcycleh") is not None:
            self.counter_bits = 64

    def forget_faults(self) -> None:
        self._old_trap = self._register("mcause"), self._register("mepc")

    def fault(self, registers: Registers) -> Fault | None:
        number, pc = trap = self._register("mcause"), self._register("mepc")
        if number is None or number >= len(self._CAUSES) or trap in (self._old_trap, (0, 0)):
            return None
        if (self._register("mstatus") or 0) & 1 << 3:
            return None  # Interrupts are on again, so the handler has dealt with it.
        cause = f"the CPU trapped on {self._CAUSES[number]}"
        if number >= self._FIRST_WITH_ADDRESS and (address := self._register("mtval")):
            cause += f" at address {address:#010x}"
        return Fault(cause, pc)

    def count(self) -> int | None:
        low = self._register("mcycle")
        high = self._register("mcycleh") if self.counter_bits == 64 else 0
        return None if low is None or high is None else high << 32 | low

    def _register(self, name: str) -> int | None:
        with suppress(RefusedError):
            return self.stub.register(self._numbers[name]) if name in self._numbers else None
        return None


def identify(stub: Stub, program: Program, memory: Memory, description: str) -> Chip:
    if stub.is_process:
        return Process(stub, program, memory)
    numbers = _register_numbers(description)
    if program.cpu is ARM and "xpsr" in numbers:
        return CortexM(stub, program, memory, numbers.get("psp"))
    if program.cpu is RISCV:
        return RiscV(stub, program, memory, numbers)
    return Chip(stub, program, memory)


def read_description(stub: Stub) -> str:
    """The stub's XML list of the CPU's registers, with the files that it includes."""
    main = stub.document("features", "target.xml").decode(errors="replace")
    return re.sub(
        r"<xi:include\s+href=\"([\w.-]+)\"\s*/>",
        lambda found: stub.document("features", found[1]).decode(errors="replace"),
        main,
    )


def _register_numbers(description: str) -> dict[str, int]:
    numbers, number = {}, -1
    for element in re.findall(r"<reg\s[^>]*>", description):
        fields = dict(re.findall(r"(\w+)\s*=\s*[\"']([^\"']*)", element))
        number = int(fields["regnum"]) if fields.get("regnum", "").isdecimal() else number + 1
        numbers[fields.get("name", "").lower()] = number
    return numbers
