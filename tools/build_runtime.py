"""Describes the extension nodestep_server._runtime to cffi, in API mode.

Its declarations are read from the C headers, so that no constant or layout is written twice.
"""

import re
import runpy
import sys
from pathlib import Path

from cffi import FFI

RUNTIME = Path("runtime_c")
FLAGS = ["-std=c99", "-O2", "-ffp-contract=off", "-DNS_FAST_CRC", "-DNS_PORT_THREADS"]
INCLUDED = [RUNTIME, RUNTIME / "include", RUNTIME / "kernels"]
# The preprocessor chooses, since on macOS one command compiles for both architectures.
ISAS = {"__x86_64__": ["avx512", "avx2"], "__aarch64__": ["neon"]}

# Loaded by path, since the package cannot be imported before this extension exists.
sources = runpy.run_path("server/nodestep_server/firmware/c_sources.py")


def declarations(header: Path, seen: set[Path]) -> str:
    """The header without its preprocessor lines, after the parameter headers that it includes."""
    if header in seen:
        return ""
    seen.add(header)
    text = header.read_text()
    included = re.findall(r'^#include "(params/.+)"', text, re.MULTILINE)
    earlier = "".join(declarations(RUNTIME / "kernels" / name, seen) for name in included)
    return earlier + re.sub(r"^#.*", "", text, flags=re.MULTILINE)


def kernel_table(isas: list[str]) -> str:
    return str(sources["kernel_table"]("ns_builtin", sources["find_kernels"](RUNTIME, isas)))


headers = [
    *(RUNTIME / "include" / "nodestep" / name for name in ("status.h", "image.h")),
    *sorted(RUNTIME.glob("include/nodestep/commands*.h")),
    RUNTIME / "ports" / "worker" / "worker.h",
    *sorted(RUNTIME.glob("kernels/params/*.h")),
]
all_isas = [isa for isas in ISAS.values() for isa in isas]
compiled = sources["kernel_sources"](RUNTIME, all_isas) + sorted(
    path
    for folder in ("core", "commands", "ports/worker")
    for path in RUNTIME.glob(f"{folder}/*.c")
)

ffi = FFI()
declared: set[Path] = set()
ffi.cdef("".join(declarations(header, declared) for header in headers))
ffi.cdef("extern const char *const ns_compiler, *const ns_compiler_flags;")
ffi.set_source(
    "nodestep_server._runtime",
    "".join(f'#include "{header.relative_to(RUNTIME).as_posix()}"\n' for header in headers)
    + "#if "
    + "#elif ".join(f"defined({macro})\n{kernel_table(isas)}" for macro, isas in ISAS.items())
    + f"#else\n{kernel_table([])}#endif\n"
    + sources["command_table"]("ns_builtin", sources["find_commands"](RUNTIME))
    + "static const char *const ns_compiler = __VERSION__;\n"
    + f'static const char *const ns_compiler_flags = "{" ".join(FLAGS)}";\n',
    sources=list(map(str, compiled)),
    depends=list(map(str, RUNTIME.rglob("*.h"))),
    include_dirs=list(map(str, INCLUDED)),
    extra_compile_args=[*FLAGS, "-g0", "-pthread"],
    extra_link_args=["-pthread"],
    libraries=["m", "dl"] if sys.platform == "linux" else ["m"],
)
