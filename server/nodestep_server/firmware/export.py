"""The runtime and any models as a folder of sources, for a firmware build of the user's own."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath

from nodestep_proto.errors import UsageError
from nodestep_server.firmware.contents import Contents
from nodestep_server.firmware.models_header import models_header
from nodestep_server.firmware.toolchain import with_headers
from nodestep_server.runtime_files import runtime_folder

_RUNTIME_SOURCES = ("core/*.c", "link/*.c", "commands/*.c")

_CMAKE = """\
# Written by nodestep-server export. In your project, once your compiler flags are set:
#     add_subdirectory(this-folder)
#     target_link_libraries(your-firmware nodestep)
cmake_minimum_required(VERSION 3.13)

add_library(nodestep STATIC
{sources})
target_include_directories(nodestep PUBLIC include PRIVATE kernels)
target_compile_features(nodestep PRIVATE c_std_99)
if(CMAKE_C_COMPILER_ID MATCHES "GNU|Clang")
    # A fused multiply-add would round otherwise than the reference does.
    target_compile_options(nodestep PRIVATE -ffp-contract=off -ffunction-sections -fdata-sections)
endif()
{native}target_link_libraries(nodestep PUBLIC {libraries})

# For `nodestep doctor` to show.
string(TOUPPER "${{CMAKE_BUILD_TYPE}}" type)
get_directory_property(options COMPILE_OPTIONS)
string(REGEX MATCHALL "[ ;]-[mOf][-+=.A-Za-z0-9_]*" flags
    " ${{CMAKE_C_FLAGS}} ${{CMAKE_C_FLAGS_${{type}}}} ${{options}}")
string(REGEX REPLACE "[ ;]+" " " flags "${{flags}}")
string(STRIP "${{flags}}" flags)
set_source_files_properties(generated/facts.c PROPERTIES
    COMPILE_DEFINITIONS "NS_BUILD_FLAGS=\\"${{flags}}\\"")
"""


def export_files(contents: Contents, extra: Mapping[str, bytes] | None = None) -> dict[str, bytes]:
    """Contents by relative path. The C files among `extra` join the library."""
    runtime = runtime_folder()
    sources = [path for pattern in _RUNTIME_SOURCES for path in sorted(runtime.glob(pattern))]
    copied = with_headers([*sources, *contents.kernel_sources(), *runtime.glob("include/*/*.h")])
    files = {path.relative_to(runtime).as_posix(): path.read_bytes() for path in copied}
    build = contents.build_digest(files.values())
    files["generated/model.c"] = contents.model_source().encode()
    files["generated/facts.c"] = contents.agent_source({"build": build}).encode()
    if contents.programs:
        files["include/nodestep/models.h"] = models_header(contents.programs).encode()
    files |= extra or {}

    users = [name for code in contents.native for name in code.files]
    files = _with_unique_names(files, users)

    properties = ""
    for index, code in enumerate(contents.native):
        own = {f"native/{index}/{name}": data for name, data in code.files.items()}
        files |= own
        compiled = [name for name in own if name.endswith(".c")]
        folders = sorted({str(PurePosixPath(name).parent) for name in compiled})
        for name in compiled:
            start = f"set_property(SOURCE {_words([name])} APPEND PROPERTY"
            if code.cflags:
                properties += f"{start} COMPILE_OPTIONS {_words(code.cflags)})\n"
            for folder in folders:
                searched = '"${CMAKE_CURRENT_SOURCE_DIR}/' + _words([folder])[1:]
                properties += f"{start} INCLUDE_DIRECTORIES {searched})\n"
    library = sorted(name for name in files if name.endswith((".c", ".o")))
    ldflags = [flag for code in contents.native for flag in code.ldflags]
    files["CMakeLists.txt"] = _CMAKE.format(
        sources="\n".join(f"    {_words([name])}" for name in library),
        native=properties,
        libraries=_words([*ldflags, "m"]),
    ).encode()
    template = sorted(runtime.glob("ports/template/*"))
    return files | {f"template/{path.name}": path.read_bytes() for path in template}


def _with_unique_names(files: Mapping[str, bytes], users: Iterable[str]) -> dict[str, bytes]:
    """Many Makefiles name an object after its source's base name, so no two of those may be alike.

    The user's files keep their names. One of ours whose name is taken gets its folder's name in
    front, as in kernels/tuned/dsp/dsp_conv.c.
    """
    taken = {PurePosixPath(name).stem.lower() for name in users if name.endswith((".c", ".o"))}
    renamed = {}
    for name in sorted(files):
        path = PurePosixPath(name)
        if path.suffix == ".c":
            while path.stem.lower() in taken:
                path = path.with_name(f"{path.parent.name or 'nodestep'}_{path.name}")
            taken.add(path.stem.lower())
        renamed[str(path)] = files[name]
    return renamed


def _words(texts: Iterable[str]) -> str:
    """As CMake arguments."""
    words = []
    for text in texts:
        if ";" in text or "$<" in text or not text.isprintable():
            raise UsageError(f"{text!r} cannot be written in a CMake file")
        words.append('"' + re.sub(r'(["$\\])', r"\\\1", text) + '"')
    return " ".join(words)
