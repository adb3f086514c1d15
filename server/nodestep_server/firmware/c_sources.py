"""Finds the kernels and commands in the runtime's sources.

The package's own build runs this file too, so it imports nothing of ours.
"""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

_KERNEL = re.compile(r"^NS_KERNEL\(\s*(\w+),\s*(\w+),", re.MULTILINE)
_COMMAND = re.compile(r"^const ns_command ns_command_(\w+) =", re.MULTILINE)
_USES_MICRO = {"scalar", "dsp", "helium"}
"""The sets that need the sources in kernels/tuned/micro/."""
_ON_REQUEST = {"ns_command_digest_code": "NS_ALLOW_CODE_DIGEST"}
"""What a build has only if it defines that macro."""


def kernel_sources(runtime: Path, isas: Collection[str] | None = None) -> list[Path]:
    """The kernels' C files. `isas` limits the folders of kernels/tuned/ to those named."""
    tuned = runtime / "kernels" / "tuned"
    if isas is not None and _USES_MICRO.intersection(isas):
        isas = [*isas, "micro"]
    return [
        path
        for path in sorted(runtime.glob("kernels/**/*.c"))
        if isas is None or path.parent.parent != tuned or path.parent.name in isas
    ]


def find_kernels(runtime: Path, isas: Collection[str] | None = None) -> dict[str, Path]:
    """Each kernel's name, and the file that defines it."""
    return {
        f"{kernel_set}/{name}": path
        for path in kernel_sources(runtime, isas)
        for kernel_set, name in _KERNEL.findall(path.read_text())
    }


def find_commands(runtime: Path) -> dict[str, Path]:
    """Each optional command's name, and the file that defines it."""
    return {
        name: path
        for path in sorted(runtime.glob("commands/*.c"))
        for name in _COMMAND.findall(path.read_text())
    }


def kernel_table(prefix: str, names: Iterable[str]) -> str:
    """C that defines <prefix>_kernels and <prefix>_kernel_count."""
    return _table("kernel", "kernel.h", prefix, [name.replace("/", "_") for name in names])


def command_table(prefix: str, names: Iterable[str]) -> str:
    """C that defines <prefix>_commands and <prefix>_command_count."""
    return _table("command", "agent.h", prefix, list(names))


def _table(kind: str, header: str, prefix: str, names: list[str]) -> str:
    array = f"{prefix}_{kind}s"
    lines = [
        f'#include "nodestep/{header}"',
        *(f"extern const ns_{kind} ns_{kind}_{name};" for name in names),
        f"const ns_{kind} *const {array}[] = {{",
        *(_entry(f"ns_{kind}_{name}") for name in names),
        "    0, /* C has no empty arrays. */",
        "};",
        f"const uint32_t {prefix}_{kind}_count = sizeof {array} / sizeof *{array} - 1;",
    ]
    return "\n".join(lines) + "\n"


def _entry(symbol: str) -> str:
    line = f"    &{symbol},"
    return f"#ifdef {_ON_REQUEST[symbol]}\n{line}\n#endif" if symbol in _ON_REQUEST else line
