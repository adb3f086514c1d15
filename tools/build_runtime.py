"""Describes the extension nodestep_server._runtime to cffi, in API mode.

Its declarations are read from the C headers, so that no constant or layout is written twice.
"""

import os
import platform
import re
import runpy
import sys
from pathlib import Path

from cffi import FFI

RUNTIME = Path("runtime_c")
FLAGS = ["-std=c99", "-O2", "-ffp-contract=off", "-DNS_FAST_CRC", "-DNS_PORT_THREADS"]
X86_ISAS = ["avx512", "avx2"]
ISAS = {"x86_64": X86_ISAS, "amd64": X86_ISAS, "aarch64": ["neon"], "arm64": ["neon"]}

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


headers = [
    *(RUNTIME / "include" / "nodestep" / name for name in ("status.h", "image.h")),
    *sorted(RUNTIME.glob("include/nodestep/commands*.h")),
    RUNTIME / "ports" / "worker" / "worker.h",
    *sorted(RUNTIME.glob("kernels/params/*.h")),
]
# A 32-bit system on a 64-bit kernel reports the kernel's machine.
isas = ISAS.get(platform.machine().lower(), []) if sys.maxsize > 2**32 else []
compiled = sources["kernel_sources"](RUNTIME, isas) + sorted(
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
    + sources["kernel_table"]("ns_builtin", sources["find_kernels"](RUNTIME, isas))
    + sources["command_table"]("ns_builtin", sources["find_commands"](RUNTIME))
    + "static const char *const ns_compiler = __VERSION__;\n"
    + f'static const char *const ns_compiler_flags = "{" ".join(FLAGS)}";\n',
    sources=list(map(str, compiled)),
    depends=list(map(str, RUNTIME.rglob("*.h"))),
    include_dirs=[str(RUNTIME), str(RUNTIME / "include"), str(RUNTIME / "kernels")],
    extra_compile_args=[*FLAGS, "-g0", "-pthread"],
    extra_link_args=["-pthread"],
    libraries=["m", "dl"] if sys.platform == "linux" else ["m"],
    # Without a C compiler the client still installs, and can use a remote server.
    optional=not os.environ.get("NODESTEP_REQUIRE_RUNTIME"),
)
