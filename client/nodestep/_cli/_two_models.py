"""`compare MODEL --against OTHER_MODEL`, where the other is a version and not the float form."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from nodestep._cli import _options, _own_inputs
from nodestep._cli._files import write_text
from nodestep_proto.support.text import printable

if TYPE_CHECKING:
    from nodestep._session import Session


def compare_if_versions(
    session: Session,
    against: str,
    inputs: _options.InputOptions,
    count: int | None,
    html: str | None,
    as_json: bool,
) -> bool | None:
    """Returns whether they differ, or None if `against` is no version of the model."""
    from nodestep._ranking import changes_report as report
    from nodestep._ranking.changes import compare_versions
    from nodestep._ranking.float_model import is_quantized, open_beside
    from nodestep._rpc.events import notice

    with open_beside(session, against) as other:
        # If only one is quantized, the question is what quantization costs.
        if is_quantized(session.model) != is_quantized(other.model):
            return None
        if session.model.engine or any(node.kernel.startswith("user/") for node in session.nodes):
            notice(f"{other.model.name} runs on the built-in kernels, so those may differ too")
        inputs = _own_inputs.for_session(inputs, session, count)
        found = compare_versions(session, other, inputs.samples(session.model, count))
    if as_json:
        _options.echo_json({**report.as_json(found), "inputs": inputs.as_json()})
    else:
        click.echo(printable(report.headline(found)))
        click.echo(f"Inputs: {printable(inputs.describe())}\n\n{report.as_text(found)}")
    if html:
        write_text(html, report.as_page(found, inputs.describe()))
    return found.found
