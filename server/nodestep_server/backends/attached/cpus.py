"""Where each CPU keeps a call's arguments, result and return address, in GDB's register order."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Cpu:
    name: str
    word: int
    """The size of a pointer, and of each of these registers."""
    arguments: tuple[int, int]
    result: int
    sp: int
    pc: int
    link: int | None
    """None if a call pushes its return address."""
    breakpoint_kind: int

    def code_address(self, pointer: int) -> int:
        """On Arm, the lowest bit of a pointer to code says that the code is Thumb."""
        return pointer & ~1 if self is ARM else pointer

    def kind_of_breakpoint(self, pointer: int) -> int:
        return 2 if self is ARM and pointer & 1 else self.breakpoint_kind


ARM = Cpu("32-bit Arm", 4, (0, 1), result=0, sp=13, pc=15, link=14, breakpoint_kind=4)
RISCV = Cpu("32-bit RISC-V", 4, (10, 11), result=10, sp=2, pc=32, link=1, breakpoint_kind=2)
X86_64 = Cpu("x86-64", 8, (5, 4), result=0, sp=7, pc=16, link=None, breakpoint_kind=1)
AARCH64 = Cpu("AArch64", 8, (0, 1), result=0, sp=31, pc=32, link=30, breakpoint_kind=4)

BY_ELF_MACHINE = {
    ("EM_ARM", 32): ARM,
    ("EM_RISCV", 32): RISCV,
    ("EM_X86_64", 64): X86_64,
    ("EM_AARCH64", 64): AARCH64,
}


@dataclass(frozen=True)
class Registers:
    cpu: Cpu
    digits: str
    """As the stub sent them."""

    def __getitem__(self, number: int) -> int:
        width = 2 * self.cpu.word
        return int.from_bytes(bytes.fromhex(self.digits[number * width :][:width]), "little")

    def changed(self, values: dict[int, int]) -> Registers:
        digits, width = self.digits, 2 * self.cpu.word
        for number, value in values.items():
            new = value.to_bytes(self.cpu.word, "little").hex()
            digits = digits[: number * width] + new + digits[(number + 1) * width :]
        return Registers(self.cpu, digits)

    def argument(self, position: int) -> int:
        return self[self.cpu.arguments[position]]

    @property
    def pc(self) -> int:
        return self.cpu.code_address(self[self.cpu.pc])

    @property
    def sp(self) -> int:
        return self[self.cpu.sp]

    @property
    def status(self) -> int:
        """A TfLiteStatus, which a function has just returned."""
        return self[self.cpu.result] & 0xFFFFFFFF
