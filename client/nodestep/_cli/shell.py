"""nodestep shell"""

from __future__ import annotations

import signal
import sys
from typing import TYPE_CHECKING, NoReturn

import click

import nodestep
from nodestep._cli import _dumps, _options, _own_inputs
from nodestep._open_options import OpenOptions
from nodestep_proto.support.command_line import EXIT_FOUND_DIFFERENCE
from nodestep_proto.support.help_pages import Subcommand

if TYPE_CHECKING:
    from nodestep._shell.reader import Reader


@click.command("shell", cls=Subcommand, example="nodestep shell model.tflite -i input.npy")
@_options.model_argument
@_options.input_options
@_options.target_option
@_options.open_options
def command(
    model: str | None, inputs: _options.InputOptions, target: str, opening: OpenOptions
) -> int:
    """Step through a model as gdb steps through a program.

    Type help for the commands, which can also be piped in. MODEL may be a dump.
    """
    _options.require_model(model, target)
    if dump := _dumps.in_place_of_model(model):
        from nodestep._reports.summary import headline
        from nodestep._shell.dumps import DumpShell

        click.echo(headline(dump.model, _dumps.origin(dump)))
        return _interact(DumpShell(dump))
    with nodestep.open(model, target, **opening.keywords()) as session:
        from nodestep._reports.summary import headline
        from nodestep._reports.table import paragraph
        from nodestep._shell.commands import Shell

        inputs = _own_inputs.for_session(inputs, session)
        _dumps.begin_pass(session, inputs)
        click.echo(headline(session.model, target))
        click.echo(paragraph(f"Inputs: {inputs.describe()}"))
        return _interact(Shell(session))


def _interact(shell: Reader) -> int:
    from nodestep._shell import converse, run_script

    if sys.stdin and sys.stdin.isatty():
        # Ctrl-C only cancels a command, so SIGTERM must not look like it.
        signal.signal(signal.SIGTERM, _abort)
        converse(shell)
        return 0
    run_script(shell, sys.stdin.buffer if sys.stdin else [])
    return EXIT_FOUND_DIFFERENCE if shell.has_findings else 0


def _abort(*_: object) -> NoReturn:
    raise click.Abort
