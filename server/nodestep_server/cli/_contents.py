"""The options that `firmware` and `export` share: what goes into the firmware."""

from __future__ import annotations

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nodestep_proto.errors import UsageError
from nodestep_proto.model_files.command_options import BUILD_OPTIONS
from nodestep_proto.model_files.options import BuildOptions
from nodestep_proto.support.file_options import Reads
from nodestep_proto.support.option_groups import option_group
from nodestep_proto.support.sizes import parse_size
from nodestep_proto.support.text import printable

if TYPE_CHECKING:
    from nodestep_server.firmware.boards import Cpu
    from nodestep_server.firmware.contents import Contents

_DEFAULT_ARENA_BYTES = 128 << 10
_MAX_ARENA_BYTES = 1 << 30


@dataclass(frozen=True)
class ContentOptions(BuildOptions):
    model: Path | None = None
    arena: int | None = None

    def contents(self, cpu: Cpu) -> Contents:
        from nodestep_server.compiler import compile_model
        from nodestep_server.firmware.contents import Contents
        from nodestep_server.limits import require_room
        from nodestep_server.lowering.tuning import Machine
        from nodestep_server.lowering.user import user_code
        from nodestep_server.model.bundle import Bundle
        from nodestep_server.model.options import ModelOptions

        options = ModelOptions.from_wire(self.to_wire())
        if options.kernel_set == "reference":
            cpu = dataclasses.replace(cpu, isas=())
        if self.arena is not None and not 0 < self.arena <= _MAX_ARENA_BYTES:
            raise UsageError(f"--arena is from 1 to {_MAX_ARENA_BYTES:,} bytes, not {self.arena:,}")
        if self.model is None:
            if options.kernel_files and self.arena is None:
                raise UsageError(
                    "kernels of your own need a model or room for one: give --model or --arena"
                )
            native = [user_code(options)] if options.kernel_files else []
            self._require_no_model_options(("cflags", "ldflags") if native else ())
            return Contents.generic(cpu, self.arena or _DEFAULT_ARENA_BYTES, native)
        bundle = Bundle.read(self.model, self.params, self.lib)
        program = compile_model(bundle, options, Machine(cpu.isas))
        for note in program.graph.notes:
            click.echo(printable(note), err=True)
        needed = program.tables.header.arena_bytes
        require_room(needed, self.arena)
        return Contents.of_model(cpu, program, (self.arena or needed) - needed)

    def _require_no_model_options(self, allowed: tuple[str, ...]) -> None:
        for name, value in vars(self).items():
            if name not in ("arena", "kernels", *allowed) and value not in (None, {}):
                flag = "shape" if name == "shapes" else name.replace("_", "-")
                raise UsageError(f"--{flag} applies to a model: give --model")


content_options = option_group(
    "chosen",
    ContentOptions,
    click.option("--model", type=Reads(Path), help="Link this model into flash."),
    click.option(
        "--arena",
        type=parse_size,
        metavar="BYTES",
        help="RAM to reserve.  [default: 128K; with --model, the size of its arena]",
    ),
    *BUILD_OPTIONS,
)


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
