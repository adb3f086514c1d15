"""nodestep run"""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

import nodestep
from nodestep._cli import (
    _comparing,
    _dumps,
    _files,
    _options,
    _own_inputs,
    _streaming,
)
from nodestep._file_kinds import DUMP
from nodestep._open_options import OpenOptions
from nodestep_proto.support.command_line import EXIT_FOUND_DIFFERENCE
from nodestep_proto.support.file_options import Writes
from nodestep_proto.support.help_pages import Subcommand

if TYPE_CHECKING:
    from nodestep._inspection import MemoryCheck
    from nodestep._measure.profile import Profile
    from nodestep._model import Array, Model
    from nodestep._session import Session


@click.command("run", cls=Subcommand, example="nodestep run model.tflite -i input.npy --sort")
@_options.model_argument
@_options.input_options
@_comparing.samples_option
@_streaming.stream_options
@_options.target_option
@_options.open_options
@click.option("--dump", type=Writes(DUMP), metavar="FILE.npz", help="Save every tensor.")
@click.option(
    "--repeat", type=click.IntRange(1), metavar="N", help="Timed runs per node.  [default: 10]"
)
@click.option("--sort", is_flag=True, help="List the slowest nodes first.")
@click.option("--costs", is_flag=True, help="List multiply-accumulates and bytes moved.")
@click.option(
    "--collect",
    "collectors",
    multiple=True,
    metavar="NAME",
    help="Also measure stack, cycles, instructions or a port's counter. Repeatable.",
)
@click.option("--dequantize", is_flag=True, help="Show quantized outputs as real values.")
@click.option("--check-memory", is_flag=True, help="Look for kernels that misuse memory.")
@_files.report_file_options
@_options.json_option
def command(
    model: str | None,
    inputs: _options.InputOptions,
    samples: int | None,
    streaming: _streaming.StreamOptions,
    target: str,
    opening: OpenOptions,
    dump: str | None,
    repeat: int | None,
    sort: bool,
    costs: bool,
    collectors: tuple[str, ...],
    dequantize: bool,
    check_memory: bool,
    reports: _files.ReportFiles,
    as_json: bool,
) -> int:
    """Run a model, and print its outputs and each node's time."""
    _options.require_model(model, target)
    if model and model.lower().endswith(".npz"):
        raise click.UsageError("a dump has no weights, so it cannot run: give MODEL -i DUMP.")
    has_frames = streaming != _streaming.StreamOptions()
    if has_frames:
        _options.refuse(
            "to several frames: save one with --dump, and run that with -i",
            repeat=repeat,
            sort=sort,
            costs=costs,
            collect=collectors or None,
            check_memory=check_memory,
            **vars(reports),
        )
    elif samples:
        raise click.UsageError("--samples needs --stream or --no-stream.")
    with nodestep.open(model, target, **opening.keywords()) as session:
        if has_frames:
            from nodestep._cli._run_frames import run_frames

            run_frames(session, target, inputs, samples, streaming, dequantize, as_json)
            if dump:
                session.dump(dump)
            return 0
        described, inputs = session.model, _own_inputs.for_session(inputs, session)
        _dumps.begin_pass(session, inputs)
        memory = None
        if check_memory:
            # Check first: a plain run might crash on the fault that the check would report.
            memory = session.check_memory()
            if memory.findings:
                _echo_findings(described, inputs, memory, as_json)
                return EXIT_FOUND_DIFFERENCE
        if dump:
            session.dump(dump)
        outputs = session.run()
        needs_times = any((repeat, sort, costs, collectors, reports.csv, reports.chrome_trace))
        profile, untimed = _take_profile(session, collectors, repeat, needs_times)

        from nodestep._reports import cells, summary
        from nodestep._reports.table import paragraph
        from nodestep._reports.values import real_outputs, values_as_json

        if dequantize:
            outputs = real_outputs(described, outputs)
        listings = _list_outputs(described, outputs, dequantize)
        title = summary.title(described, target)
        if profile:
            _write_times(reports, profile, title)
        if reports.html:
            from nodestep._cli._run_page import run_page

            page = run_page(title, session, inputs.describe(), listings, profile or untimed)
            _files.write_text(reports.html, page)

    if as_json:
        _options.echo_json(
            {
                "model": summary.model_as_json(described),
                "inputs": inputs.as_json(),
                "dequantized": dequantize,
                "outputs": [
                    cells.tensor_as_json(info) | {"values": values_as_json(array)}
                    for info, array in zip(described.outputs, outputs, strict=True)
                ],
                "profile": profile and profile.as_json(),
                "memory": memory and memory.as_json(),
            }
        )
        return 0
    click.echo(summary.headline(described, target))
    click.echo(paragraph(f"Inputs: {inputs.describe()}") + "\n")
    for lines in listings:
        click.echo("\n".join(lines) + "\n")
    if profile:
        click.echo(profile.table(sort=sort, costs=costs))
    if memory:
        click.echo(f"\n{memory}")
    return 0


def _take_profile(
    session: Session, collectors: tuple[str, ...], repeat: int | None, is_needed: bool
) -> tuple[Profile | None, str]:
    """A program that we attach to may have no clock, and its outputs are worth having even so.

    Returns the profile, or else why there is none.
    """
    from nodestep._rpc.events import notice

    # An emulator counts the same instructions every time.
    target, clock = session.target, session.target.clock
    try:
        repeat = repeat or (1 if clock and clock.virtual else 10)
        return session.profile(collectors, repeat=repeat), ""
    except nodestep.UsageError as refusal:
        if is_needed or "time_node" in target.capabilities or not target.has_own_inputs:
            raise
        notice(f"the nodes were not timed: {refusal.reason}")
        return None, refusal.reason


def _echo_findings(
    model: Model, inputs: _options.InputOptions, memory: MemoryCheck, as_json: bool
) -> None:
    """Prints the findings instead of outputs and times, which could not be trusted."""
    from nodestep._reports.summary import model_as_json

    if as_json:
        described = {"model": model_as_json(model), "inputs": inputs.as_json()}
        _options.echo_json({**described, "memory": memory.as_json()})
    else:
        click.echo(f"{memory}\nStopped after the memory check: no outputs, times or files.")


def _write_times(files: _files.ReportFiles, profile: Profile, title: str) -> None:
    if files.csv:
        _files.write_csv(files.csv, profile.csv())
    if files.chrome_trace:
        from nodestep._reports.chrome_trace import Process, render_trace

        tracks = {"each node alone, medians": [each.median for each in profile.timings]}
        process = Process(title, profile.model, profile.whole.clock, tracks)
        _files.write_text(files.chrome_trace, render_trace([process]))


def _list_outputs(model: Model, outputs: list[Array], dequantized: bool) -> list[list[str]]:
    """For each output, a heading and the lines below it."""
    from nodestep._reports.summary import tensor_line
    from nodestep._reports.values import format_values

    listings = []
    for index, (info, array) in enumerate(zip(model.outputs, outputs, strict=True)):
        lines = [tensor_line("Output", index, info, dequantized)]
        lines += format_values(array).splitlines()
        # For a classifier's scores, this is the predicted class.
        if array.size > 1 and array.size in array.shape and (array == array.max()).sum() == 1:
            lines.append(f"  largest at index {array.argmax()}")
        listings.append(lines)
    return listings
