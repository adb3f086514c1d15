"""`bench --config NAME=OPTIONS`: several ways to open a model on one target."""

from __future__ import annotations

import shlex
from dataclasses import fields
from typing import Any

import click
from click.core import ParameterSource

from nodestep._cli import _options
from nodestep._open_options import OpenOptions
from nodestep_proto.support.file_options import check_files


@click.command("--config", add_help_option=False)
@_options.bench_open_options
def _parser(opening: OpenOptions) -> None:
    """Only its options are used."""


def _parse(_context: object, _option: object, given: tuple[str, ...]) -> dict[str, dict[str, Any]]:
    """By name, the fields of OpenOptions that each sets."""
    configurations: dict[str, dict[str, Any]] = {}
    for text in given:
        name, equals, options = text.partition("=")
        if not name or not equals or name.startswith("-"):
            raise click.BadParameter(f"expected such as two='--threads 2', not {text!r}")
        if name in configurations:
            raise click.BadParameter(f"two configurations are named {name!r}")
        try:
            parsed = _parser.make_context(name, shlex.split(options))
        except (ValueError, click.UsageError) as error:
            said = error.format_message() if isinstance(error, click.UsageError) else error
            raise click.BadParameter(f"in {name!r}: {said}") from error
        check_files(parsed)
        configurations[name] = {
            field.name: parsed.params[field.name]
            for field in fields(OpenOptions)
            if parsed.get_parameter_source(field.name) == ParameterSource.COMMANDLINE
        }
    return configurations


config_option = click.option(
    "--config",
    "configurations",
    multiple=True,
    metavar="NAME=OPTIONS",
    callback=_parse,
    help="Such as two='--threads 2'. Repeat it to measure each, side by side.",
)
