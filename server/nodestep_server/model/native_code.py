"""Kernels that come with a model or from its user, rather than with the runtime."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from nodestep_proto.errors import ModelError, UsageError
from nodestep_proto.support.folders import stays_inside

_CPU_SPELLINGS = {"amd64": "x86_64", "arm64": "aarch64", "i686": "i386"}


@dataclass(frozen=True)
class NativeCode:
    files: Mapping[str, bytes]
    """By relative path. Those that end in .c are compiled, and their folder is searched for
    headers; .o files are linked; others are only put beside them."""
    kernels: tuple[str, ...]
    """The "set/name" of each NS_KERNEL that they define."""
    cflags: tuple[str, ...] = ()
    ldflags: tuple[str, ...] = ()
    cpu: str = ""
    """What its machine code is for, if it has any: "x86_64", "aarch64", "arm", "riscv32"..."""
    needs_linux: bool = False

    def require_runs_on(self, cpu: str, system: str) -> None:
        """`cpu` and `system` as uname spells them, or a CPU's family and "" for firmware."""
        family = re.sub(r"^armv\d.*", "arm", _CPU_SPELLINGS.get(cpu, cpu))
        if self.cpu and self.cpu != family:
            raise ModelError(
                f"the model's operators are compiled for {self.cpu}, but the target's CPU is "
                f"{cpu}. Run it on a server on such a machine, or compile it for this one"
            )
        if self.needs_linux and system != "Linux":
            raise ModelError(
                "the model's operators are a Linux shared library, which this target cannot "
                "load. Export it in the Model Library Format, with C operators"
            )

    def unpack(self, folder: Path) -> list[Path]:
        """Writes the files, and returns those for the compiler's command line."""
        for name, data in self.files.items():
            if not stays_inside(name):
                raise UsageError(f"{name!r} cannot be the name of a source file")
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
        return [folder / name for name in self.files if name.endswith((".c", ".o"))]
