"""The CPUs that firmware can be exported for, and the boards that it can be built for."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from nodestep_proto.errors import TargetError, UsageError
from nodestep_server.runtime_files import runtime_folder


@dataclass(frozen=True)
class Cpu:
    name: str
    family: str
    """As NativeCode names it. Empty where it is not known."""
    isas: tuple[str, ...] = ()
    """The folders of runtime_c/kernels/tuned/ that it can run."""

    @property
    def facts(self) -> dict[str, str]:
        return {"cpu": self.name} | ({"isa": ",".join(self.isas)} if self.isas else {})


CPUS = {
    cpu.name: cpu
    for cpu in (
        *(Cpu(f"cortex-m{core}", "arm", ("scalar",)) for core in ("0", "0plus", "3", "23")),
        *(Cpu(f"cortex-m{core}", "arm", ("dsp",)) for core in ("4", "7", "33")),
        *(Cpu(f"cortex-m{core}", "arm", ("helium", "dsp")) for core in ("55", "85")),
        Cpu("rv32", "riscv32", ("scalar",)),
        Cpu("generic", ""),
    )
}


@dataclass(frozen=True)
class Board:
    name: str
    """Also its folder in runtime_c/ports/."""
    cpu: Cpu
    compiler: tuple[str, ...]
    flags: tuple[str, ...]
    link_flags: tuple[str, ...]
    compiler_packages: str
    flash_bytes: int
    ram_bytes: int
    """What link.ld leaves for a model."""
    emulator: tuple[str, ...] = ()
    emulator_package: str = ""
    shared_sources: tuple[str, ...] = ()
    """The files of runtime_c/ports/shared/ that its port needs."""

    @property
    def port_sources(self) -> list[Path]:
        ports = runtime_folder() / "ports"
        shared = [ports / "shared" / name for name in self.shared_sources]
        return [ports / self.name / "port.c", *shared]

    @property
    def layout_flags(self) -> list[str]:
        """Has the linker use the port's link.ld, if it has one."""
        ports = runtime_folder() / "ports"
        script = ports / self.name / "link.ld"
        return [f"-L{ports / 'shared'}", "-T", str(script)] if script.exists() else []

    @property
    def facts(self) -> dict[str, str]:
        return {"board": self.name, **self.cpu.facts}

    def require_compiler(self) -> None:
        if sys.platform == "win32" and not self.emulator:
            raise UsageError(f"the {self.name} board is a program for Linux, WSL or macOS")
        _require(self.compiler[0], f"to build firmware for {self.name}", self.compiler_packages)

    def require_emulator(self) -> None:
        _require(self.emulator[0], f"to emulate {self.name}", self.emulator_package)

    def emulate(self, elf: Path) -> list[str]:
        """The command line, to which a `-serial` is to be added."""
        return [
            *self.emulator,
            "-nic",
            "none",
            "-display",
            "none",
            "-monitor",
            "none",
            "-kernel",
            str(elf),
        ]


def _require(program: str, purpose: str, packages: str) -> None:
    if not shutil.which(program):
        raise TargetError(
            f"{program} is needed {purpose}, and is not on the PATH. On Debian or Ubuntu: "
            f"sudo apt-get install {packages}"
        )


def _words(text: str) -> tuple[str, ...]:
    return tuple(shlex.split(text))


def _cortex_m(
    name: str, cpu: str, flags: str, flash_kib: int, ram_kib: int, shared: tuple[str, ...] = ()
) -> Board:
    return Board(
        name,
        CPUS[cpu],
        compiler=("arm-none-eabi-gcc",),
        flags=_words(f"-mcpu={cpu} -mthumb {flags}"),
        link_flags=_words("-nostartfiles --specs=nano.specs --specs=nosys.specs"),
        compiler_packages="gcc-arm-none-eabi libnewlib-arm-none-eabi",
        flash_bytes=flash_kib << 10,
        ram_bytes=ram_kib << 10,
        emulator=_words(f"qemu-system-arm -M {name} -icount shift=7"),
        emulator_package="qemu-system-arm",
        shared_sources=("serve.c", "cortex_m.c", *shared),
    )


BOARDS = {
    board.name: board
    for board in (
        _cortex_m(
            "mps2-an386",
            "cortex-m4",
            "-mfloat-abi=hard -mfpu=fpv4-sp-d16",
            flash_kib=3840,
            ram_kib=3968,
            shared=("mps.c",),
        ),
        _cortex_m(
            "mps2-an505",
            "cortex-m33",
            "-mfloat-abi=hard -mfpu=fpv5-sp-d16",
            flash_kib=3840,
            ram_kib=3968,
            shared=("mps.c",),
        ),
        _cortex_m(
            "mps3-an547",
            "cortex-m55",
            "-mfloat-abi=hard",
            flash_kib=7936,
            ram_kib=3968,
            shared=("mps.c",),
        ),
        _cortex_m("microbit", "cortex-m0", "", flash_kib=192, ram_kib=9),
        Board(
            "riscv32-virt",
            CPUS["rv32"],
            compiler=("riscv64-unknown-elf-gcc",),
            flags=_words("-march=rv32imac -misa-spec=2.2 -mabi=ilp32 --specs=picolibc.specs"),
            link_flags=("-nostartfiles",),
            compiler_packages="gcc-riscv64-unknown-elf picolibc-riscv64-unknown-elf",
            flash_bytes=47 << 20,
            ram_bytes=63 << 20,
            emulator=_words("qemu-system-riscv32 -M virt -bios none -icount shift=0"),
            emulator_package="qemu-system-misc",
            shared_sources=("serve.c",),
        ),
        Board(
            "posix",
            CPUS["generic"],
            compiler=_words(os.environ.get("CC") or "cc"),
            flags=("-fno-pie",),
            link_flags=("-no-pie",),
            compiler_packages="gcc libc6-dev",
            flash_bytes=512 << 20,
            ram_bytes=1 << 30,
        ),
    )
}


def emulated_board(name: str) -> Board:
    emulated = [board.name for board in BOARDS.values() if board.emulator]
    if name not in emulated:
        raise UsageError(f"there is no emulated board {name!r}: choose from {', '.join(emulated)}")
    return BOARDS[name]
