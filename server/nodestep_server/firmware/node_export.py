"""The sources of a program that runs one node. runtime_c/reproduce/node_test.h declares them."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from nodestep_proto.errors import UsageError
from nodestep_server.c_runtime import lib
from nodestep_server.compiler import Program
from nodestep_server.firmware.c_sources import find_kernels, kernel_sources
from nodestep_server.firmware.toolchain import with_headers
from nodestep_server.runtime_files import runtime_folder

_CFLAGS = ("-std=gnu99", "-O2", "-g", "-ffp-contract=off")
_INCLUDED = ("runtime/include", "runtime/core", "runtime/kernels", "kernels")
_ARENA_MARGIN_BYTES = 4096
"""So that a write past the plan is counted, rather than a crash."""
_BYTES_PER_LINE = 24


def export_node_sources(program: Program, node: int) -> dict[str, bytes]:
    """By relative path. The client adds tensors.c."""
    runtime, kernel = runtime_folder(), program.tables.kernel_of(node)
    label = program.graph.label(node)
    built_in = find_kernels(runtime).get(kernel)
    own = next((code for code in program.graph.native if kernel in code.kernels), None)
    if not kernel:
        raise UsageError(f"{label} has no kernel, so there is nothing to reproduce", node)
    if not built_in and not (own and kernel.startswith("user/")):
        raise UsageError(f"{label} cannot be reproduced without the source of {kernel}", node)

    files = {
        f"runtime/{path.relative_to(runtime).as_posix()}": path.read_bytes()
        for path in _runtime_files(runtime, kernel)
    }
    files |= {path.name: path.read_bytes() for path in runtime.glob("reproduce/*.[ch]")}
    files |= {f"kernels/{name}": data for name, data in (own.files if own else {}).items()}
    files["model.c"] = "\n".join(_model_source(program, node)).encode()

    command = [
        *_CFLAGS,
        *(f"-I{folder}" for folder in _INCLUDED),
        *(own.cflags if own else ()),
        *sorted(name for name in [*files, "tensors.c"] if name.endswith((".c", ".o"))),
        *(own.ldflags if own else ()),
    ]
    arguments = " \\\n    ".join(map(shlex.quote, command))
    files["build.sh"] = (
        "#!/bin/sh\n# Builds ./node_test. Arguments go to the compiler, which is $CC or cc.\n"
        f'cd "$(dirname "$0")" && exec ${{CC:-cc}} -o node_test {arguments} "$@" -lm\n'
    ).encode()
    return files


def _runtime_files(runtime: Path, kernel: str) -> list[Path]:
    """The core, the kernel's own file, and what kernels share."""
    kernel_set = kernel.partition("/")[0]
    defining = find_kernels(runtime, [kernel_set])
    kernels = set(kernel_sources(runtime, [kernel_set]))
    # A tuned kernel may lean on any other.
    if kernel_set in ("reference", "user"):
        kernels -= set(defining.values()) - {defining.get(kernel)}
    return with_headers([*runtime.glob("core/*.c"), *runtime.glob("include/*/*.h"), *kernels])


def _model_source(program: Program, node: int) -> Iterator[str]:
    tables, header = program.tables, program.tables.header
    kernel = tables.kernel_of(node)
    symbol = "ns_kernel_" + kernel.replace("/", "_")
    yield '#include "node_test.h"\n'
    yield f"const int32_t test_node = {node};\n"
    yield f"extern const ns_kernel {symbol};"
    yield "/* The other nodes never run, so their kernels need only a name. */"
    yield "const ns_kernel *const test_kernels[] = {"
    for name in tables.kernels:
        spelled = re.sub(rb"[^\w/]", lambda c: b"\\%03o" % c[0][0], name.encode()).decode()
        yield (
            f"    &{symbol}," if name == kernel else f'    &(const ns_kernel){{"{spelled}", 0, 0}},'
        )
    yield f"}};\nconst uint32_t test_kernel_count = {len(tables.kernels)};\n"

    arena_bytes = header.arena_bytes + _ARENA_MARGIN_BYTES
    yield f"uint8_t test_arena[{arena_bytes}] __attribute__((aligned({header.arena_alignment})));"
    yield "const size_t test_arena_bytes = sizeof test_arena;\n"

    constants = {each for each in (*tables.operands_of(node), header.initial_state) if each >= 0}
    records = [tables.tensors[each] for each in sorted(constants)]
    parts = {0: header.tables_bytes} | {
        record.offset: record.bytes
        for record in records
        if record.role == lib.NS_ROLE_CONSTANT and record.bytes
    }
    aligned = f"__attribute__((aligned({header.image_alignment})))"
    yield f"const uint8_t test_image[{header.image_bytes}] {aligned} = {{"
    for offset, size in parts.items():
        data = program.image[offset : offset + size]
        if len(data) != size:
            raise UsageError("the server does not hold the weights that this firmware has")
        yield f"    [{offset}] ="
        for start in range(0, size, _BYTES_PER_LINE):
            yield "    " + ",".join(map(str, data[start : start + _BYTES_PER_LINE])) + ","
    yield "};\nconst size_t test_image_bytes = sizeof test_image;\n"
