"""nodestep doctor"""

from __future__ import annotations

import shutil
import textwrap
from dataclasses import asdict
from typing import Any

import click

from nodestep._cli import _options
from nodestep._open import connect
from nodestep._open_options import OpenOptions
from nodestep_proto.support.command_line import EXIT_FOUND_DIFFERENCE
from nodestep_proto.support.help_pages import Subcommand
from nodestep_proto.support.text import printable

_INDENT = 21


@click.command("doctor", cls=Subcommand, example="nodestep doctor -t qemu:mps2-an386")
@_options.model_argument
@_options.target_option
@_options.open_options_but_partial
@_options.json_option
def command(model: str | None, target: str, opening: OpenOptions, as_json: bool) -> int:
    """Check a board's link, build, clock, memory, kernels and stack.

    The kernels are tested with MODEL, or with small built-in graphs. Firmware that has a model in
    its flash needs that MODEL. The exit status is 1 if a check fails.
    """
    checks = []
    with connect(target, opening.elf) as connection:
        from nodestep._bundle import read_bundle
        from nodestep._rpc.server_calls import diagnose

        for check in diagnose(connection, read_bundle(model, opening, connection), opening):
            checks.append(asdict(check))
            if not as_json:
                click.echo(_as_text(checks[-1]))
    if as_json:
        _options.echo_json({"target": target, "checks": checks})
    return EXIT_FOUND_DIFFERENCE if any(each["outcome"] == "failed" for each in checks) else 0


def _as_text(check: dict[str, Any]) -> str:
    wrapper = textwrap.TextWrapper(
        max(shutil.get_terminal_size().columns, 2 * _INDENT),
        initial_indent=f"{check['outcome']:<9}{printable(check['name'])}".ljust(_INDENT),
        subsequent_indent=" " * _INDENT,
        break_long_words=False,
        break_on_hyphens=False,
    )
    lines = wrapper.wrap(printable(check["summary"]))
    if check["advice"]:
        wrapper.initial_indent = wrapper.subsequent_indent
        lines += wrapper.wrap(printable(check["advice"]) + ".")
    return "\n".join(lines)
