"""`compare MODEL --against OTHER_MODEL`, where the other is a version and not the float form."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from nodestep._cli import _options
from nodestep._cli._files import write_text
from nodestep_proto.support.text import printable

if TYPE_CHECKING:
    from nodestep._inputs.samples import Sample
    from nodestep._model import Model
    from nodestep._session import Session


def are_versions(model: Model, other: Model) -> bool:
    """If only one is quantized, the question is what quantization costs."""
    ours, theirs = (
        any(tensor.quantization for tensor in each.tensors if tensor.kind == "activation")
        for each in (model, other)
    )
    return ours == theirs


def show_differences(
    session: Session,
    other: Session,
    samples: Sequence[Sample],
    inputs: _options.InputOptions,
    html: str | None,
    as_json: bool,
) -> bool:
    """Returns whether there are any."""
    from nodestep._ranking import changes_report as report
    from nodestep._ranking.changes import compare_versions

    found = compare_versions(session, other, samples)
    if as_json:
        _options.echo_json({**report.as_json(found), "inputs": inputs.as_json()})
    else:
        click.echo(printable(report.headline(found)))
        click.echo(f"Inputs: {printable(inputs.describe())}\n\n{report.as_text(found)}")
    if html:
        write_text(html, report.as_page(found, inputs.describe()))
    return found.found
