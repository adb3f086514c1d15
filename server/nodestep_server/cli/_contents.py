"""The options that `firmware` and `export` share: what goes into the firmware."""

from __future__ import annotations

import dataclasses
import functools
import json
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nodestep_proto.errors import UsageError
from nodestep_proto.model_files.kernel_files import read_kernels
from nodestep_proto.support.file_options import Reads
from nodestep_proto.support.sizes import parse_size
from nodestep_proto.support.text import printable

if TYPE_CHECKING:
    from nodestep_server.firmware.boards import Cpu
    from nodestep_server.firmware.contents import Contents
    from nodestep_server.model.options import ModelOptions

_DEFAULT_ARENA_BYTES = 128 << 10
_MAX_ARENA_BYTES = 1 << 30
_FILE = Reads(Path)

_OPTIONS = [
    click.option("--model", type=_FILE, help="Link this model into flash."),
    click.option(
        "--arena",
        type=parse_size,
        metavar="BYTES",
        help="RAM for uploaded models (128K). With --model, RAM in place of exactly its arena.",
    ),
    click.option(
        "--kernels",
        type=Reads(),
        multiple=True,
        metavar="SET|FILE.c",
        help="tuned (the default), reference, or your own. Repeatable.",
    ),
    click.option("--cflags", help="Compiler arguments for your kernels."),
    click.option("--ldflags", help="Linker arguments for your kernels."),
    click.option(
        "--shape", multiple=True, metavar="NAME=1,3,224,224", help="Fix an input's shape."
    ),
    click.option("--signature", help="The TFLite signature to run."),
    click.option("--params", type=_FILE, help="The parameters of a TVM graph.json."),
    click.option("--lib", type=_FILE, help="The operators of a TVM graph.json."),
    click.option("--workspace-bytes", type=click.IntRange(0), help="Per TVM operator."),
]


@dataclass(frozen=True)
class ContentOptions:
    model: Path | None
    arena: int | None
    kernels: tuple[str, ...]
    cflags: str | None
    ldflags: str | None
    shape: tuple[str, ...]
    signature: str | None
    params: Path | None
    lib: Path | None
    workspace_bytes: int | None

    def contents(self, cpu: Cpu) -> Contents:
        from nodestep_server.backends.native.targets.base import require_room
        from nodestep_server.compiler import compile_model
        from nodestep_server.firmware.contents import Contents
        from nodestep_server.lowering.tuning import Machine
        from nodestep_server.model.bundle import Bundle

        options = self._model_options()
        if options.kernel_set == "reference":
            cpu = dataclasses.replace(cpu, isas=())
        if self.arena is not None and not 0 < self.arena <= _MAX_ARENA_BYTES:
            raise UsageError(f"--arena is from 1 to {_MAX_ARENA_BYTES:,} bytes, not {self.arena:,}")
        if self.model is None:
            self._require_no_model_options(options)
            return Contents.generic(cpu, self.arena or _DEFAULT_ARENA_BYTES)
        bundle = Bundle.read(self.model, self.params, self.lib)
        program = compile_model(bundle, options, Machine(cpu.isas))
        for note in program.graph.notes:
            click.echo(printable(note), err=True)
        needed = program.tables.header.arena_bytes
        require_room(needed, self.arena)
        return Contents.of_model(cpu, program, (self.arena or needed) - needed)

    def _require_no_model_options(self, options: ModelOptions) -> None:
        if options.kernel_files:
            raise UsageError("kernels of your own are bound to a model's nodes: give --model")
        for name, value in vars(self).items():
            if name not in ("arena", "kernels") and value not in (None, ()):
                raise UsageError(f"--{name.replace('_', '-')} applies to a model: give --model")

    def _model_options(self) -> ModelOptions:
        from nodestep_server.model.options import ModelOptions

        kernel_set, kernel_files = read_kernels(self.kernels)
        return ModelOptions(
            kernel_set=kernel_set,
            kernel_files=kernel_files,
            cflags=_split("--cflags", self.cflags),
            ldflags=_split("--ldflags", self.ldflags),
            shapes=dict(map(_parse_shape, self.shape)),
            signature=self.signature or "",
            workspace_bytes=self.workspace_bytes,
        )


def content_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options, which reach the command as the argument `chosen`."""

    @functools.wraps(command)
    def gather(**given: Any) -> None:
        own = {field.name: given.pop(field.name) for field in dataclasses.fields(ContentOptions)}
        command(**given, chosen=ContentOptions(**own))

    decorated: Callable[..., None] = gather
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated


def report(contents: Contents, output: Path, as_json: bool, **sizes: int) -> None:
    program = contents.program
    if as_json:
        result = {
            "format_version": 1,
            "output": str(output),
            "cpu": contents.cpu.name,
            "model": program and program.name,
            "image_bytes": len(program.image) if program else 0,
            "arena_bytes": contents.memory_bytes,
            "kernels": list(contents.kernels),
        }
        click.echo(json.dumps(result | sizes, indent=2))
        return
    held = f"{program.name} ({len(program.image):,} B)" if program else "no model"
    parts = [held, f"{len(contents.kernels)} kernels", f"arena {contents.memory_bytes:,} B"]
    parts += [f"{name.removesuffix('_bytes')} {size:,} B" for name, size in sizes.items()]
    click.echo(printable(f"{output}: {', '.join(parts)}"))


def _split(option: str, flags: str | None) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(flags or ""))
    except ValueError as error:
        raise UsageError(f"{option} cannot be split into arguments: {error}") from error


def _parse_shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, sizes = text.rpartition("=")
    if not name or not re.fullmatch(r"\d+([,x]\d+)*", sizes.replace(" ", "")):
        raise UsageError(f"--shape {text!r} is not like NAME=1,3,224,224")
    return name, tuple(int(size) for size in re.split("[,x]", sizes))
