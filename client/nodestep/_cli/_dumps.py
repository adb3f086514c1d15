"""A dump on the command line: in the place of a model, or as the input that repeats its pass."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nodestep._cli._files import write_text
from nodestep._cli._options import InputOptions, echo_json, other_given_option
from nodestep_proto.errors import UsageError
from nodestep_proto.support.command_line import EXIT_FOUND_DIFFERENCE
from nodestep_proto.support.text import printable

if TYPE_CHECKING:
    from nodestep._compare.compare import Plan
    from nodestep._model import Model
    from nodestep._recordings.loading import Dump
    from nodestep._recordings.pass_start import PassStart
    from nodestep._reports.page.view import View
    from nodestep._session import Session


def in_place_of_model(model: str | None, *options: str) -> Dump | None:
    """`options` names those of the command's parameters that apply to a dump."""
    if not model or not model.lower().endswith(".npz"):
        return None
    if option := other_given_option("model", *options):
        raise click.UsageError(
            f"{option} does not apply to a dump, which is only read. To run its pass, give the "
            f"model and -i {printable(model)}."
        )
    from nodestep._recordings.loading import load

    return load(model)


def origin(dump: Dump) -> str:
    """What a headline says in the place of a target."""
    return f"{dump.target_name}, saved in {dump.name}"


def add_values(view: View, dump: Dump) -> None:
    from nodestep._reports.page.values import add_histograms

    for node in dump.nodes:
        if all(tensor.index in dump.tensors for tensor in node.outputs):
            add_histograms(view, node, [*map(dump.read, node.outputs)])


def compare(
    dump: Dump, path: Path, against: str, plan: Plan, html: str | None, as_json: bool
) -> int:
    """`nodestep compare DUMP --against DUMP`. Returns the exit status."""
    from nodestep._compare.against import is_recording
    from nodestep._compare.page import add_comparison
    from nodestep._compare.report import how_to_check
    from nodestep._compare.two_dumps import compare_dumps
    from nodestep._reports.page import render_page
    from nodestep._reports.page.view import model_view

    if not is_recording(against) or not os.path.exists(against):
        raise UsageError(
            f"a dump has no weights, so it can be compared only with another dump, and {against!r} "
            f"is none. To judge it by running the model: nodestep compare MODEL --against {path}"
        )
    comparison = compare_dumps(dump.model, path, Path(against), plan)
    if as_json:
        echo_json(comparison.as_json())
    else:
        click.echo(comparison.table())
    if html:
        add_comparison(view := model_view("", dump.model), comparison)
        write_text(html, render_page("compare", [view]))
    if comparison.unchecked and not comparison.wrong:
        raise UsageError(how_to_check(comparison))
    return EXIT_FOUND_DIFFERENCE if comparison.wrong else 0


def start_in(inputs: InputOptions, model: Model, is_stream: bool = False) -> PassStart:
    """The state and replacements that come with the inputs, if those are a whole dump."""
    from nodestep._recordings.loading import is_dump, load
    from nodestep._recordings.pass_start import PassStart
    from nodestep._rpc.events import notice

    if len(inputs.files) != 1 or not is_dump(path := os.path.expanduser(inputs.files[0])):
        return PassStart()
    start = load(path).start_for(model)
    if start and is_stream:
        raise click.UsageError("a dump is one pass, with a state of its own: leave --stream out.")
    for note in start.notes():
        notice(note)
    return start


def begin_pass(session: Session, inputs: InputOptions) -> None:
    """Sets the inputs. An attached program keeps its own state, unless a dump brings one."""
    values = inputs.load(session.model)
    if start := start_in(inputs, session.model):
        start.begin(session, values)
        return
    for index, value in enumerate(values):
        session.set_input(index, value)
