"""`nodestep validate --stream`: a line for each frame, as it is checked."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import click

from nodestep._cli._streaming import echo_json_frames
from nodestep._compare.live import Live
from nodestep._compare.sides import Side
from nodestep._inputs.carrying import Carry
from nodestep._inputs.data_set import Sample
from nodestep._validate.stream import Follower, StreamValidation
from nodestep._validate.validation import outcome_as_json
from nodestep_proto.errors import UsageError


def follower_of(other: Side, carry: Carry) -> Follower:
    if not isinstance(other, Live):
        raise UsageError(
            f"{other.name} has one pass, so it cannot follow a stream: give each frame's outputs "
            "with --expected, or compare against reference, an engine or a target"
        )
    return Follower(other.session, carry, other.name)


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
