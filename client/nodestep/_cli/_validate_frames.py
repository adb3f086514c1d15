"""`nodestep validate --stream`: a line for each frame, as it is checked."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import click

from nodestep._cli._streaming import echo_json_frames
from nodestep._inputs.data_set import Sample
from nodestep._validate.report import outcome_as_json
from nodestep._validate.stream import StreamValidation


def echo_frames(
    stream: StreamValidation,
    samples: Sequence[Sample],
    headline: str,
    header: dict[str, Any] | None,
) -> None:
    """Prints JSON if there is a `header` for it."""
    outcomes = stream.outcomes(samples)
    if header:
        echo_json_frames(map(outcome_as_json, outcomes), lambda: header | stream.summary_as_json())
        return
    click.echo(f"{headline}\n")
    for index, outcome in enumerate(outcomes):
        click.echo(stream.line(index, outcome))
    click.echo(f"\n{stream.summary()}")
