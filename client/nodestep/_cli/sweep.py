"""nodestep sweep"""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Any

import click

import nodestep
from nodestep._cli import _options, _targets
from nodestep_proto.model_files.command_options import KERNEL_OPTIONS
from nodestep_proto.support.command_line import EXIT_FOUND_DIFFERENCE
from nodestep_proto.support.file_options import Writes
from nodestep_proto.support.folders import SWEEP_FAILURES
from nodestep_proto.support.help_pages import Subcommand
from nodestep_proto.support.option_groups import with_options
from nodestep_proto.support.text import printable


@click.command("sweep", cls=Subcommand, example="nodestep sweep --kernels my_conv.c --cases 10")
@_targets.target_options
@with_options(*KERNEL_OPTIONS, *_options.RUNNING_OPTIONS)
@click.option(
    "--op",
    "ops",
    multiple=True,
    metavar="OPERATOR",
    help="Sweep only this operator. Kernels declared by .node need it. Repeatable.",
)
@click.option(
    "--cases",
    default=100,
    type=click.IntRange(0),
    metavar="N",
    help="Random cases per kernel.  [default: 100]",
)
@click.option(
    "--seed",
    default=0,
    type=click.IntRange(0),
    metavar="N",
    help="The seed of cases, weights and inputs.",
)
@click.option(
    "--save",
    default="sweep-failures",
    type=Writes(SWEEP_FAILURES, Path),
    show_default=True,
    metavar="FOLDER",
    help="Where each failure's model and C test go.",
)
@_options.json_option
def command(targets: _targets.Targets, save: Path, as_json: bool, **options: Any) -> int:
    """Test kernels on generated nodes, with no model.

    Without a C file, the target's tuned kernels are tested. The exit status is 1 if one fails.
    """
    target = targets.target if targets.is_lab else targets.target[0]
    result = nodestep.sweep(target=target, scheduler=targets.scheduler, **options)
    click.echo(result.json() if as_json else result.table())
    if result.not_swept and not result.failures:
        raise nodestep.UsageError(
            f"{', '.join(result.not_swept)} could not be swept, for the reason in the report. To "
            "sweep only the others, name their operators with --op"
        )
    if not result.failures:
        return 0
    result.save(save)
    first = result.failures[0]
    folder = shlex.quote(str(save / first.name))
    advice = [
        f"Each failure has a folder, such as {folder}. There, run either of:",
        f"  nodestep compare {first.model_name} -i inputs.npz --check-memory --kernels ...",
        "  sh build.sh && ./node_test",
        "If a kernel is not meant for such a node, leave that out with .when.",
    ]
    click.echo("\n".join(map(printable, advice)), err=True)
    return EXIT_FOUND_DIFFERENCE
