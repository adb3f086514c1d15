"""nodestep-server export"""

from __future__ import annotations

import json
from pathlib import Path

import click
from click.core import ParameterSource

from nodestep_proto.support.file_options import Writes
from nodestep_proto.support.folders import RUNTIME_EXPORT, TAP_EXPORT, FolderKind
from nodestep_proto.support.help_pages import Subcommand
from nodestep_proto.support.text import printable
from nodestep_server.cli._contents import ContentOptions, content_options, report
from nodestep_server.firmware.boards import CPUS
from nodestep_server.runtime_files import runtime_folder

_FOLDER = Writes(lambda given: TAP_EXPORT if given["tap"] else RUNTIME_EXPORT, Path)


@click.command(
    "export",
    cls=Subcommand,
    example="nodestep-server export --cpu cortex-m4 --model model.tflite -o runtime",
)
@click.option(
    "--cpu",
    type=click.Choice(list(CPUS)),
    metavar="CPU",
    help=f"Selects the tuned kernels: {', '.join(CPUS)}.",
)
@click.option("--tap", is_flag=True, help="Write only the tap, for another runtime.")
@content_options
@click.option(
    "-o", "--output", required=True, type=_FOLDER, metavar="FOLDER", help="Where the sources go."
)
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def command(
    cpu: str | None, tap: bool, chosen: ContentOptions, output: Path, as_json: bool
) -> None:
    """Write sources and a CMake library for your own firmware build.

    Without --model they have every kernel, and take models into RAM.
    """
    from nodestep_server.firmware.export import export_files

    if tap:
        _export_tap(output, as_json)
        return
    if cpu is None:
        raise click.UsageError("give --cpu, or --tap.")
    contents = chosen.contents(CPUS[cpu])
    _write(RUNTIME_EXPORT, output, export_files(contents))
    report(contents, output, as_json)


def _write(kind: FolderKind, output: Path, files: dict[str, bytes]) -> None:
    if archive := kind.write(output, files):
        said = (
            "The earlier export has no checksums, so nodestep cannot tell which files you edited. "
            f"Every file that was replaced or removed is kept in {archive}."
        )
        click.echo(printable(said), err=True)


def _export_tap(output: Path, as_json: bool) -> None:
    context = click.get_current_context()
    for option in context.command.params:
        given = context.get_parameter_source(option.name or "") == ParameterSource.COMMANDLINE
        if given and option.name not in ("tap", "output", "as_json"):
            raise click.UsageError(f"{option.opts[0]} does not apply to --tap.")
    files = {path.name: path.read_bytes() for path in sorted(runtime_folder().glob("tap/*.[ch]"))}
    _write(TAP_EXPORT, output, files)
    said = printable(f"Wrote {' and '.join(files)} to {output}.")
    result = {"format_version": 1, "output": str(output), "files": list(files)}
    click.echo(json.dumps(result, indent=2) if as_json else said)
