"""`compare MODEL --against OTHER_MODEL`, where the other is a version or the float form."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from nodestep._cli import _options, _own_inputs
from nodestep._cli._files import write_text
from nodestep_proto.support.text import printable

if TYPE_CHECKING:
    from nodestep._inputs.data_set import Sample
    from nodestep._session import Session


def compare(
    session: Session,
    against: str,
    inputs: _options.InputOptions,
    count: int | None,
    html: str | None,
    as_json: bool,
) -> bool:
    """Returns whether two versions differ. What quantization costs is no such difference."""
    from nodestep._ranking.float_model import is_quantized, open_beside

    with open_beside(session, against) as other:
        inputs = _own_inputs.for_session(inputs, session, count)
        samples = inputs.samples(session.model, count)
        if is_quantized(session.model) == is_quantized(other.model):
            return _compare_versions(session, other, inputs, samples, html, as_json)
        _rank(session, other, inputs, samples, html, as_json)
    return False


def _compare_versions(
    session: Session,
    other: Session,
    inputs: _options.InputOptions,
    samples: Sequence[Sample],
    html: str | None,
    as_json: bool,
) -> bool:
    from nodestep._rpc.events import notice
    from nodestep._versions import report
    from nodestep._versions.changes import compare_versions

    if session.model.engine or any(node.kernel.startswith("user/") for node in session.nodes):
        notice(f"{other.model.name} runs on the built-in kernels, so those may differ too")
    found = compare_versions(session, other, samples)
    if as_json:
        _options.echo_json({**report.as_json(found), "inputs": inputs.as_json()})
    else:
        click.echo(printable(report.headline(found)))
        click.echo(f"Inputs: {printable(inputs.describe())}\n\n{report.as_text(found)}")
    if html:
        write_text(html, report.as_page(found, inputs.describe()))
    return found.found


def _rank(
    session: Session,
    other: Session,
    inputs: _options.InputOptions,
    samples: Sequence[Sample],
    html: str | None,
    as_json: bool,
) -> None:
    from nodestep._ranking import report
    from nodestep._ranking.float_model import FloatModel
    from nodestep._ranking.ranking import rank_samples

    real = FloatModel(session.model, other)
    ranking = rank_samples(session, real, samples, are_random=not inputs.files)
    if as_json:
        setup = {"engine": session.model.engine or None, "inputs": inputs.as_json()}
        _options.echo_json({**report.as_json(ranking), **setup})
    else:
        described = f"Inputs: {printable(inputs.describe())}"
        if session.model.engine:
            described += f"\nEngine: {printable(session.model.engine)}"
        click.echo(f"{report.headline(ranking)}\n{described}\n\n{report.as_text(ranking)}")
    if html:
        write_text(html, report.as_page(ranking, session.model, inputs.describe()))
