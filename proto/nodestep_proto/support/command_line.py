"""What the two commands share: lazy subcommands, and how they end."""

from __future__ import annotations

import copy
import gc
import importlib
import os
import pkgutil
import signal
import sys
from collections import Counter
from typing import Any, NoReturn

import click

from nodestep_proto import VERSION
from nodestep_proto.errors import Error
from nodestep_proto.support.file_options import check_files, read_files
from nodestep_proto.support.shortages import DISK_FULL, out_of_memory
from nodestep_proto.support.text import printable_lines

EXIT_FOUND_DIFFERENCE = 1
EXIT_TROUBLE = 2


class Subcommands(click.Group):
    """One module of `package` per subcommand, imported only when it is used."""

    package: str

    def list_commands(self, ctx: click.Context) -> list[str]:
        modules = pkgutil.iter_modules(importlib.import_module(self.package).__path__)
        return sorted(module.name for module in modules if not module.name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{self.package}.{cmd_name}").command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """Every command passes through here, so none can miss these checks."""
        name, command, rest = super().resolve_command(ctx, args)
        if command and (work := command.callback):
            _refuse_repeats(click.Context(command, ctx, name, resilient_parsing=True), rest)

            def checked_work(**given: Any) -> Any:
                context = click.get_current_context()
                check_files(context)
                try:
                    return work(**given)
                except MemoryError as error:
                    raise out_of_memory(", ".join(read_files(context)) or "this command") from error

            command = copy.copy(command)
            command.callback = checked_work
        return name, command, rest


def _refuse_repeats(context: click.Context, arguments: list[str]) -> None:
    """click would keep the last value, and drop the others without a word."""
    _, _, given = context.command.make_parser(context).parse_args(list(arguments))
    for option, count in Counter(given).items():
        is_single = isinstance(option, click.Option) and not (option.multiple or option.is_flag)
        if is_single and count > 1:
            message = f"{option.opts[-1]} takes one value, but was given {count} times."
            raise click.UsageError(message, context)


def run_program(name: str, package: str, summary: str) -> NoReturn:
    group = Subcommands(
        name,
        help=summary,
        epilog=f"`{name} COMMAND --help` has its options and an example.",
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    group.package = package
    click.version_option(VERSION, prog_name=name)(group)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")

    try:
        status = group.main(prog_name=name, standalone_mode=False) or 0
        sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        status = EXIT_TROUBLE
    except (click.Abort, KeyboardInterrupt):
        status = _fail(name, "interrupted")
    except Error as error:
        status = _fail(name, str(error))
    except (BrokenPipeError, SystemExit):
        # The reader has gone. click turns that into exit status 1, which here means a difference.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        status = EXIT_TROUBLE
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        status = _fail(name, _describe(error))
    except Exception:
        sys.excepthook(*sys.exc_info())
        status = _fail(name, "that is a bug in nodestep; please report it")
    gc.freeze()  # Or Python would spend its last 40 ms looking for garbage among the modules.
    sys.exit(status)


def _describe(error: OSError) -> str:
    if error.errno in DISK_FULL and not error.filename:
        import tempfile

        places = f"the standard output, or a temporary file in {tempfile.gettempdir()}"
        return f"cannot write {places}: {error.strerror}"
    return str(error)


def _fail(name: str, message: str) -> int:
    click.echo(f"{name}: {printable_lines(message)}", err=True)
    return EXIT_TROUBLE
