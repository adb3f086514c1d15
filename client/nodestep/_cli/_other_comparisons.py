"""`compare --log`, and the options that the forms of `compare` without a judged session refuse."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from nodestep._cli import _options
from nodestep._cli._files import write_text
from nodestep_proto.errors import UsageError

if TYPE_CHECKING:
    from nodestep._compare.compare import Plan
    from nodestep._session import Session


def is_model(against: str) -> bool:
    return Path(against).suffix.lower() in (".tflite", ".onnx")


def compare_log(
    session: Session,
    source: str,
    against: str,
    inputs: _options.InputOptions,
    runs: int | None,
    plan: Plan,
    html: str | None,
    as_json: bool,
) -> bool:
    """Returns whether a node or an input differs."""
    from nodestep._compare import log_report as report
    from nodestep._compare import logs
    from nodestep._compare.against import open_other
    from nodestep._compare.data_sets import recorded_sample
    from nodestep._compare.report import how_to_check
    from nodestep._recordings.tap_logs import read_log

    model = session.model
    samples = inputs.samples(model) if inputs.are_given else []
    with open_other(session, against) as other:
        if not samples and other.own_inputs is not None:
            samples = recorded_sample(other.name, other.own_inputs)
        log = read_log(source, model, runs or 1)
        if runs and not source.startswith("serial://"):
            del log.runs[runs:]
        result = logs.compare_log(session, other, log, samples, plan)
    if as_json:
        _options.echo_json(report.as_json(result))
    else:
        click.echo(report.as_text(result))
    if html:
        write_text(html, report.as_page(result, model))
    differs = bool(result.comparison.wrong or result.comparison.wrong_inputs or result.differing)
    if result.gaps and not differs:
        raise UsageError(
            f"no node is wrong, but part of {log.name} could not be judged. In {result.gaps[0]}"
        )
    if result.comparison.unchecked and not differs:
        raise UsageError(how_to_check(result.comparison))
    return differs
