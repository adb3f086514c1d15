"""The options that `firmware` and `export` share: what goes into the firmware."""

from __future__ import annotations

import dataclasses
import json
import os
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
    from nodestep_server.model.options import ModelOptions

_DEFAULT_ARENA_BYTES = 128 << 10
_MAX_ARENA_BYTES = 1 << 30


@dataclass(frozen=True)
class ContentOptions(BuildOptions):
    model: tuple[str, ...] = ()
    arena: int | None = None

    def contents(self, cpu: Cpu) -> Contents:
        from nodestep_server.model.options import ModelOptions

        options = ModelOptions.from_wire(self.to_wire())
        if options.kernel_set == "reference":
            cpu = dataclasses.replace(cpu, isas=())
        if self.arena is not None and not 0 < self.arena <= _MAX_ARENA_BYTES:
            raise UsageError(f"--arena is from 1 to {_MAX_ARENA_BYTES:,} bytes, not {self.arena:,}")
        if not self.model:
            return self._generic(cpu, options)
        paths = _by_prefix(self.model)
        if len(paths) > 1:
            self._refuse_model_options("a single model, and several were given")
            options = dataclasses.replace(options, shares_kernels=True)
        first, *others = (
            dataclasses.replace(self._of_model(cpu, path, options), prefix=prefix)
            for prefix, path in paths.items()
        )
        contents = dataclasses.replace(first, others=others)
        if others:
            _require_compatible(contents)
        return contents

    def _generic(self, cpu: Cpu, options: ModelOptions) -> Contents:
        from nodestep_server.firmware.contents import Contents
        from nodestep_server.lowering.user import user_code

        if options.kernel_files and self.arena is None:
            raise UsageError(
                "kernels of your own need a model or room for one: give --model or --arena"
            )
        self._refuse_model_options("a model: give --model")
        if (options.cflags or options.ldflags) and not options.kernel_files:
            raise UsageError("--cflags and --ldflags are for your own kernels: give --kernels")
        native = [user_code(options)] if options.kernel_files else []
        return Contents.generic(cpu, self.arena or _DEFAULT_ARENA_BYTES, native)

    def _of_model(self, cpu: Cpu, path: Path, options: ModelOptions) -> Contents:
        from nodestep_server.compiler import compile_model
        from nodestep_server.firmware.contents import Contents
        from nodestep_server.limits import require_room
        from nodestep_server.lowering.tuning import Machine
        from nodestep_server.model.bundle import Bundle

        bundle = Bundle.read(path, self.params, self.lib)
        program = compile_model(bundle, options, Machine(cpu.isas))
        for note in program.graph.notes:
            click.echo(printable(note), err=True)
        needed = program.tables.header.arena_bytes
        require_room(needed, self.arena)
        return Contents.of_model(cpu, program, (self.arena or needed) - needed)

    def _refuse_model_options(self, applies_to: str) -> None:
        for name in ("shapes", "signature", "params", "lib", "workspace_bytes"):
            if getattr(self, name) not in (None, {}):
                flag = "shape" if name == "shapes" else name.replace("_", "-")
                raise UsageError(f"--{flag} applies to {applies_to}")


def _split(given: str) -> tuple[str | None, str]:
    prefix, equals, path = given.partition("=")
    return (prefix, path) if equals and not os.path.exists(given) else (None, given)


def _by_prefix(models: tuple[str, ...]) -> dict[str, Path]:
    from nodestep_server.firmware.models_header import default_prefix, is_prefix

    paths: dict[str, Path] = {}
    for given, path in map(_split, models):
        prefix = default_prefix(Path(path)) if given is None else given
        if not is_prefix(prefix):
            raise UsageError(
                f"expected a prefix that is a name in C and does not start with ns_, not {prefix!r}"
            )
        if prefix.lower() in map(str.lower, paths):
            raise UsageError(f"two models have the prefix {prefix!r}: give each as PREFIX=FILE")
        paths[prefix] = Path(path)
    return paths


def _require_compatible(contents: Contents) -> None:
    from nodestep_server.firmware.contents import model_tag

    seen: dict[str, str] = {}
    for prefix, program in contents.programs.items():
        if program.graph.tvm_export:
            raise UsageError(f"{program.name} brings compiled operators, so it must be alone")
        if (other := seen.setdefault(model_tag(program), prefix)) != prefix:
            raise UsageError(f"{other} and {prefix} are the same model: give it once")
    declared = {kernel for code in contents.native for kernel in code.kernels}
    if idle := sorted(declared - set(contents.all_kernels)):
        raise UsageError(f"no node of any of the models is given to {', '.join(idle)}")


content_options = option_group(
    "chosen",
    ContentOptions,
    click.option(
        "--model",
        type=Reads(paths=lambda given: [_split(given)[1]]),
        multiple=True,
        metavar="[PREFIX=]FILE",
        help="Link this model into flash. Repeatable.",
    ),
    click.option(
        "--arena",
        type=parse_size,
        metavar="BYTES",
        help="RAM for each model.  [default: 128K; with --model, the size of its arena]",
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
            "models": {prefix: each.name for prefix, each in contents.programs.items()},
            "image_bytes": contents.image_bytes,
            "arena_bytes": contents.all_memory_bytes,
            "kernels": contents.all_kernels,
        }
        click.echo(json.dumps(result | sizes, indent=2))
        return
    parts = [f"{each.name} ({len(each.image):,} B)" for each in contents.programs.values()]
    parts = parts or ["no model"]
    parts += [f"{len(contents.all_kernels)} kernels", f"arena {contents.all_memory_bytes:,} B"]
    parts += [f"{name.removesuffix('_bytes')} {size:,} B" for name, size in sizes.items()]
    click.echo(printable(f"{output}: {', '.join(parts)}"))
