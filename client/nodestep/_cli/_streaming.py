"""What `run`, `compare` and `validate` share for a stream of frames."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Sequence, Sized
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from nodestep._cli._options import InputOptions
from nodestep_proto.errors import UsageError
from nodestep_proto.support.option_groups import option_group

if TYPE_CHECKING:
    from nodestep._inputs.carrying import Carry
    from nodestep._model import Model


@dataclass(frozen=True)
class StreamOptions:
    stream: bool | None = None
    carry: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.carry and self.stream is False:
            raise click.UsageError("--carry makes a stream, so it cannot go with --no-stream.")

    @property
    def is_on(self) -> bool:
        return bool(self.stream or self.carry)

    def carried(self, model: Model) -> Carry:
        from nodestep._inputs.carrying import Carry

        return Carry(model, [_pair(model, each) for each in self.carry])

    def require_choice(self, model: Model, inputs: InputOptions, samples: Sized) -> None:
        """Either reading of a data set would be plausible, and they give different results."""
        is_chosen = self.is_on or self.stream is False
        if model.has_state and inputs.files and len(samples) > 1 and not is_chosen:
            raise UsageError(
                f"{model.name} keeps state, and {inputs.describe()} holds {len(samples):,} "
                "samples. Add --stream if they are frames in order, so that the state carries "
                "over, or --no-stream to start each from the first state"
            )


stream_options = option_group(
    "streaming",
    StreamOptions,
    click.option(
        "--stream/--no-stream",
        default=None,
        help="Whether state carries over between samples.",
    ),
    click.option(
        "--carry",
        multiple=True,
        metavar="OUTPUT=INPUT",
        help="Stream, and feed that output to the next frame's input. Repeatable.",
    ),
)


def _pair(model: Model, text: str) -> tuple[int | str, int | str]:
    """A name may contain "=", so a split that finds an output wins."""
    splits = [(text[:at], text[at + 1 :]) for at, char in enumerate(text) if char == "="]
    if not splits:
        raise click.UsageError(f"--carry takes OUTPUT=INPUT, not {text!r}.")
    outputs, inputs = model.output_names.keys, model.input_names.keys
    source, destination = next((each for each in splits if each[0] in outputs), splits[0])
    return _key(source, outputs, "out"), _key(destination, inputs, "in")


def _key(text: str, names: Sequence[str], prefix: str) -> int | str:
    number = text.removeprefix(prefix)
    return int(number) if number.isdecimal() and text not in names else text


def echo_json_frames(frames: Iterable[object], rest: Callable[[], dict[str, Any]]) -> None:
    """One JSON object, whose frames are printed as they come so that none has to be kept."""
    click.echo('{\n  "format_version": 1,\n  "frames": [', nl=False)
    for index, frame in enumerate(frames):
        click.echo(f"{',' if index else ''}\n    {json.dumps(frame, allow_nan=False)}", nl=False)
    click.echo("\n  ]," + json.dumps(rest(), indent=2, allow_nan=False).removeprefix("{"))
