"""A dump on the command line: in the place of a model, or as the input that repeats its pass."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from nodestep._cli._options import InputOptions
from nodestep_proto.support.text import printable

if TYPE_CHECKING:
    from nodestep._model import Model
    from nodestep._recordings.loading import Dump
    from nodestep._recordings.pass_start import PassStart
    from nodestep._reports.page.view import View
    from nodestep._session import Session


def in_place_of_model(model: str | None, *options: str) -> Dump | None:
    """`options` names those of the command's parameters that apply to a dump."""
    if not model or not model.lower().endswith(".npz"):
        return None
    context = click.get_current_context()
    for parameter in context.command.params:
        is_given = context.get_parameter_source(parameter.name or "") == ParameterSource.COMMANDLINE
        if is_given and parameter.name not in ("model", *options):
            raise click.UsageError(
                f"{parameter.opts[-1]} does not apply to a dump, which is only read. To run its "
                f"pass, give the model and -i {printable(model)}."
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


def start_in(inputs: InputOptions, model: Model) -> PassStart:
    """The state and replacements that come with the inputs, if those are a whole dump."""
    from nodestep._recordings.loading import is_dump, load
    from nodestep._recordings.pass_start import PassStart
    from nodestep._rpc.events import notice

    if len(inputs.files) != 1 or not is_dump(path := os.path.expanduser(inputs.files[0])):
        return PassStart()
    start = load(path).start_for(model)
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
