"""What one firmware holds, and the C that ties it to the runtime (nodestep/firmware.h)."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from nodestep_server.c_runtime import lib
from nodestep_server.compiler import Program
from nodestep_server.firmware import c_sources
from nodestep_server.firmware.boards import Cpu
from nodestep_server.firmware.models_header import numbered
from nodestep_server.firmware.outside_headers import outside_headers
from nodestep_server.model.native_code import NativeCode
from nodestep_server.runtime_files import runtime_folder

_GENERIC_ALIGNMENT = 64
_BYTES_PER_LINE = 20
_HEADING = "/* Written by nodestep-server. */\n"

_MEMORY = """
/* Define NS_MEMORY_SECTION or NS_IMAGE_SECTION, as a string, to place either. */
#ifdef NS_MEMORY_SECTION
__attribute__((section(NS_MEMORY_SECTION)))
#endif
__attribute__((aligned({alignment}))) static uint8_t {memory}[{bytes}];
"""

_IMAGE_ARRAY = """
#ifdef NS_IMAGE_SECTION
__attribute__((section(NS_IMAGE_SECTION)))
#endif
__attribute__((aligned({alignment}))) static const uint8_t {image}[{bytes}] = {{
{lines}
}};
"""

_IMAGE_FILE = r"""
__asm(".pushsection .rodata.nodestep_image, \"a\"\n"
      ".balign {alignment}\n"
      "{image}: .incbin \"{name}\"\n"
      ".popsection");
extern const uint8_t {image}[{bytes}];
"""

_CONFIG = """
ns_config {name}_config(void);
ns_config {name}_config(void) {{
    static ns_arena_lock lock;
    return (ns_config){{{image}.arena = {memory},
                       .arena_bytes = sizeof {memory},
                       .lock = &lock,
                       .kernels = {name}_kernels,
                       .kernel_count = {name}_kernel_count}};
}}
"""

_SELECT_MODEL = """\
{declarations}#define NS_MODEL_CONFIGS {configs}
#include "nodestep/select_model.h"
"""

_AGENT = """
#ifdef __VERSION__
#ifdef __clang__
#define COMPILER __VERSION__
#else
#define COMPILER "gcc " __VERSION__
#endif
#endif

static const char *const facts[] = {{
{facts}
#ifdef COMPILER
    "compiler=" COMPILER,
#endif
#ifdef NS_BUILD_FLAGS
    "flags=" NS_BUILD_FLAGS,
#endif
#if defined(__GNUC__) && !defined(__OPTIMIZE__)
    "optimized=no",
#endif
#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || __FINITE_MATH_ONLY__ + 0
    "fast_math=yes",
#endif
    NULL}};

ns_agent_config ns_firmware_agent_config(void) {{
    const ns_config model = ns_firmware_config();
    return (ns_agent_config){{.image = model.image,
                             .image_bytes = model.image_bytes,
                             .memory = model.arena,
                             .memory_bytes = model.arena_bytes,
                             .lock = model.lock,
                             .kernels = model.kernels,
                             .kernel_count = model.kernel_count,
#if {has_commands}
                             .extra_commands = ns_firmware_commands,
                             .extra_command_count = ns_firmware_command_count,
#endif
                             .facts = facts}};
}}
"""


@dataclass(frozen=True)
class Contents:
    cpu: Cpu
    kernels: Sequence[str]
    memory_bytes: int
    program: Program | None = None
    """The model in flash. Without one, models are uploaded into the memory."""
    frame_bytes: int = lib.NS_LINK_DEFAULT_FRAME_BYTES
    prefix: str = "model"
    """What the model's names start with in nodestep/models.h."""
    others: Sequence[Contents] = ()
    """Further models in flash. Each has an arena of its own, so that it keeps its state."""
    native: Sequence[NativeCode] = ()

    @classmethod
    def of_model(cls, cpu: Cpu, program: Program, spare_bytes: int = 0) -> Contents:
        for code in program.graph.native:
            code.require_runs_on(cpu.family, "")
        memory_bytes = program.tables.header.arena_bytes + spare_bytes
        return cls(cpu, program.tables.kernels, memory_bytes, program, native=program.graph.native)

    @classmethod
    def generic(cls, cpu: Cpu, memory_bytes: int, native: Sequence[NativeCode] = ()) -> Contents:
        built_in = c_sources.find_kernels(runtime_folder(), cpu.isas)
        own = [kernel for code in native for kernel in code.kernels]
        return cls(cpu, [*built_in, *own], memory_bytes, native=native)

    @property
    def parts(self) -> list[Contents]:
        """Each model alone."""
        return [replace(self, others=()), *self.others]

    @property
    def programs(self) -> dict[str, Program]:
        return {each.prefix: each.program for each in self.parts if each.program}

    @property
    def all_kernels(self) -> list[str]:
        return list(dict.fromkeys(kernel for each in self.parts for kernel in each.kernels))

    @property
    def all_memory_bytes(self) -> int:
        return sum(each.memory_bytes for each in self.parts)

    @property
    def image_bytes(self) -> int:
        return sum(len(each.image) for each in self.programs.values())

    def kernel_sources(self) -> list[Path]:
        """The files of these kernels, and those that only hold what kernels share."""
        runtime = runtime_folder()
        defining = c_sources.find_kernels(runtime, self.cpu.isas)
        unused = set(defining.values()) - {defining.get(kernel) for kernel in self.all_kernels}
        sources = c_sources.kernel_sources(runtime, self.cpu.isas)
        return [path for path in sources if path not in unused]

    def model_source(self, image_files: Sequence[str] = ()) -> str:
        """The assembler includes any `image_files`, which is much faster than an array."""
        return f'{_HEADING}#include "nodestep/firmware.h"\n' + "".join(
            each.own_source(position, image_files[position] if image_files else None)
            for position, each in enumerate(self.parts)
        )

    def own_source(self, position: int, image_file: str | None) -> str:
        """The kernel table, arena and image of this model, without the others."""
        name, memory, array = (
            numbered(each, position) for each in ("ns_firmware", "memory", "image")
        )
        alignment, image, image_fields = _GENERIC_ALIGNMENT, "", ""
        if program := self.program:
            header = program.tables.header
            alignment = header.arena_alignment
            image = (_IMAGE_FILE if image_file else _IMAGE_ARRAY).format(
                alignment=header.image_alignment,
                bytes=len(program.image),
                name=image_file,
                image=array,
                lines="" if image_file else _array_lines(program.image),
            )
            indent = "\n" + " " * 23
            image_fields = f".image = {array},{indent}.image_bytes = sizeof {array},{indent}"
        return (
            c_sources.kernel_table(name, self.kernels)
            + _MEMORY.format(alignment=alignment, memory=memory, bytes=self.memory_bytes)
            + image
            + _CONFIG.format(name=name, memory=memory, image=image_fields)
        )

    def build_digest(self, runtime: Iterable[bytes]) -> str:
        """Tells one firmware from another, as far as its contents are ours."""
        images = [each.image for each in self.programs.values()]
        described = repr((self.cpu.facts, self.kernels, native_digest(self.native))).encode()
        return hashlib.sha256(b"".join([*runtime, *images, described])).hexdigest()[:16]

    def agent_source(self, facts: Mapping[str, str]) -> str:
        facts = {**self.cpu.facts, **facts}
        if self.native:
            facts["native"] = native_digest(self.native)
        commands, selecting, otherwise = list(c_sources.find_commands(runtime_folder())), "", ""
        if self.others:
            facts["models"] = " ".join(
                f"{prefix}:{model_tag(program)}" for prefix, program in self.programs.items()
            )
            configs = [f"{numbered('ns_firmware', k)}_config" for k in range(len(self.parts))]
            selecting = _SELECT_MODEL.format(
                declarations="".join(f"ns_config {each}(void);\n" for each in configs[1:]),
                configs=", ".join(configs),
            )
            commands.append("select_model")
            otherwise = "#else\n" + c_sources.command_table("ns_firmware", ["select_model"])
        return (
            f'{_HEADING}#include "nodestep/firmware.h"\n{selecting}'
            + "#ifndef NS_NO_OPTIONAL_COMMANDS\n"
            + c_sources.command_table("ns_firmware", commands)
            + f"{otherwise}#endif\n"
            + _AGENT.format(
                facts="\n".join(f'    "{key}={text}",' for key, text in facts.items()),
                has_commands="1" if self.others else "!defined(NS_NO_OPTIONAL_COMMANDS)",
            )
        )


def model_tag(program: Program) -> str:
    """Tells a firmware's models apart, in its fact "models"."""
    return bytes(program.tables.header.model_digest).hex()[:12]


def native_digest(native: Sequence[NativeCode]) -> str:
    """Tells whether a firmware was built from these sources, headers and flags."""
    parts: list[object] = [
        (sorted(code.files.items()), code.cflags, code.ldflags) for code in native
    ]
    parts += [header for code in native for header in outside_headers(code)]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _array_lines(data: bytes) -> str:
    return "\n".join(
        "    " + ",".join(map(str, data[start : start + _BYTES_PER_LINE])) + ","
        for start in range(0, len(data), _BYTES_PER_LINE)
    )
