"""Links firmware for a known board. Only the model and its native code are compiled each time."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from nodestep_proto.errors import LimitError, TargetError, UsageError
from nodestep_server.events import Events
from nodestep_server.firmware.boards import Board
from nodestep_server.firmware.contents import Contents
from nodestep_server.firmware.toolchain import (
    CompilerFailed,
    ObjectCache,
    include_flags,
    run_compiler,
    stop_if,
)
from nodestep_server.limits import require_room
from nodestep_server.model.native_code import NativeCode
from nodestep_server.runtime_files import runtime_folder

_COMMON = ("-g", "-ffp-contract=off", "-ffunction-sections", "-fdata-sections")
_FOR_SPEED, _FOR_SIZE = "-O2", "-Os"


def build_firmware(
    board: Board, contents: Contents, events: Events, abandoned: Callable[[], bool] = lambda: False
) -> bytes:
    """Returns the executable file."""
    board.require_compiler()
    if not contents.program and board.ram_bytes and contents.memory_bytes > board.ram_bytes:
        raise LimitError(
            f"--arena asks for {contents.memory_bytes:,} bytes, and {board.name} has room for "
            f"{board.ram_bytes:,}"
        )
    require_room(contents.all_memory_bytes, board.ram_bytes)
    if contents.program:
        require_room(contents.image_bytes, board.flash_bytes, "an image")
    with tempfile.TemporaryDirectory(prefix="nodestep-firmware-") as name:
        folder = Path(name)
        try:
            objects = _runtime_objects(board, contents, events, abandoned)
            objects.append(_model_object(board, contents, folder, objects))
        except CompilerFailed as failure:
            raise TargetError(
                f"the runtime does not compile for {board.name}. It needs the packages "
                f"{board.compiler_packages}.\n{failure}"
            ) from None
        try:
            for index, code in enumerate(contents.native):
                objects += _native_objects(
                    board, code, folder / f"native{index}", events, abandoned
                )
            _link(board, contents, objects, elf := folder / "firmware.elf")
            return elf.read_bytes()
        except CompilerFailed as failure:
            said = str(failure).replace(f"{folder}{os.sep}", "")
            if contents.native:
                raise UsageError(f"the kernels do not build for {board.name}:\n{said}") from None
            raise TargetError(f"the firmware does not link for {board.name}:\n{said}") from None


def _runtime_objects(
    board: Board, contents: Contents, events: Events, abandoned: Callable[[], bool]
) -> list[Path]:
    runtime, flags = runtime_folder(), (*board.flags, *_COMMON, "-std=c99")
    small = [path for part in ("core", "link", "commands") for path in runtime.glob(f"{part}/*.c")]
    port_flags = (*flags, _FOR_SIZE, f"-DNS_FRAME_BYTES={contents.frame_bytes}")
    sources = {
        **dict.fromkeys(sorted(small), (*flags, _FOR_SIZE)),
        **dict.fromkeys(contents.kernel_sources(), (*flags, _FOR_SPEED)),
        **dict.fromkeys(board.port_sources, port_flags),
    }
    cache = ObjectCache(board.compiler)
    objects = {source: cache.path(source, each) for source, each in sources.items()}
    missing = [source for source, path in objects.items() if not os.path.exists(path)]
    pool = ThreadPoolExecutor(os.cpu_count())
    try:
        builds = [pool.submit(cache.build, source, sources[source]) for source in missing]
        for done, build in enumerate(builds, 1):
            build.result()
            events.progress("building the firmware", done, len(builds))
            stop_if(abandoned)
    finally:
        pool.shutdown(cancel_futures=True)
    return list(objects.values())


def _model_object(board: Board, contents: Contents, folder: Path, runtime: list[Path]) -> Path:
    images = {f"image{k}.bin": each.image for k, each in enumerate(contents.programs.values())}
    for name, image in images.items():
        (folder / name).write_bytes(image)
    facts = {"board": board.name, "flags": " ".join([*board.flags, _FOR_SPEED])}
    # An object's name is a digest of all that went into it.
    facts["build"] = contents.build_digest(path.name.encode() for path in runtime)
    image_files = list(images) if board.emulator else []
    (folder / "model.c").write_text(
        contents.model_source(image_files) + contents.agent_source(facts)
    )
    section = ['-DNS_MEMORY_SECTION=".noinit.nodestep"'] if board.emulator else []
    flags = [*board.flags, *_COMMON, _FOR_SIZE, *section, f"-I{runtime_folder() / 'include'}"]
    flags.append("-DNS_ALLOW_CODE_DIGEST")  # This firmware holds no application to keep private.
    run_compiler([*board.compiler, *flags, "-c", "model.c"], folder)
    return folder / "model.o"


def _native_objects(
    board: Board, code: NativeCode, folder: Path, events: Events, abandoned: Callable[[], bool]
) -> list[Path]:
    folder.mkdir()
    files = code.unpack(folder)
    flags = [*board.flags, *_COMMON, _FOR_SPEED, *include_flags(files), *code.cflags]
    flags.append(f"-ffile-prefix-map={folder}{os.sep}=")
    objects = [file if file.suffix == ".o" else file.with_suffix(".c.o") for file in files]
    for file, path in zip(files, objects, strict=True):
        if file == path:
            continue
        try:
            said = run_compiler(
                [*board.compiler, *flags, "-c", file, "-o", path], abandoned=abandoned
            )
        except CompilerFailed as failure:
            raise CompilerFailed(str(failure).replace(f"{folder}{os.sep}", "")) from None
        for line in said.splitlines():
            events.notice(line.replace(f"{folder}{os.sep}", ""))
    return objects


def _link(board: Board, contents: Contents, objects: list[Path], elf: Path) -> None:
    is_mach_o = sys.platform == "darwin" and not board.emulator
    run_compiler(
        [
            *board.compiler,
            *board.flags,
            *board.link_flags,
            *board.layout_flags,
            "-Wl,-dead_strip" if is_mach_o else "-Wl,--gc-sections",
            *objects,
            *(flag for code in contents.native for flag in code.ldflags),
            *["-lm", "-o", str(elf)],
        ]
    )
