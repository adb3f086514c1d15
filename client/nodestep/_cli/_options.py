"""Options that several subcommands share. Each group reaches a command as one argument."""

from __future__ import annotations

import functools
import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from nodestep._inputs.conversion import (
    AUDIO_RANGES,
    BACKGROUNDS,
    BYTE_ORDERS,
    LAYOUTS,
    PIXEL_RANGES,
    RESIZE_MODES,
    Conversion,
)
from nodestep._open import can_attach, is_server
from nodestep._open_options import OUR_RUNTIME, OpenOptions
from nodestep._rpc.url_token import hide_token
from nodestep_proto import ENGINES
from nodestep_proto.model_files.command_options import BUILD_OPTIONS
from nodestep_proto.support.file_options import Reads
from nodestep_proto.support.option_groups import option_group

if TYPE_CHECKING:
    from nodestep._inputs.data_set import DataSet, Sample
    from nodestep._model import Array, Model


@dataclass(frozen=True)
class InputOptions:
    files: tuple[str, ...]
    seed: int
    quantize: bool = False
    resize: str | None = None
    layout: str | None = None
    pixels: str | None = None
    bgr: bool = False
    stored: bool = False
    clip: bool = False
    background: str | None = None
    no_antialias: bool = False
    rgb565: str | None = None
    resolution: tuple[int, int] | None = None
    audio: str | None = None

    @property
    def are_given(self) -> bool:
        """Whether any option asks for inputs, so that a recording's or a program's give way."""
        return self != InputOptions((), 0)

    def load(self, model: Model) -> list[Array]:
        """One value for each input."""
        from nodestep._inputs.samples import load_inputs

        if not self.files:
            return self.samples(model)[0].inputs
        return load_inputs(model, self.files, self._conversion())

    def samples(self, model: Model, count: int | None = None) -> Sequence[Sample]:
        """The data set, or its first `count` samples. Without files, that many random ones."""
        from nodestep._inputs.data_set import Sample
        from nodestep._inputs.random_values import random_inputs

        if self.files:
            return self.data_set(model, count)
        if self._conversion() != Conversion():
            raise click.UsageError("the options that convert inputs need a file: add -i FILE.")
        return [
            Sample(f"seed {seed}", functools.partial(random_inputs, model, seed))
            for seed in range(self.seed, self.seed + (count or 1))
        ]

    def data_set(self, model: Model, count: int | None) -> DataSet:
        from nodestep._inputs.samples import load_samples

        return load_samples(model, self.files, self._conversion(), count)

    def _conversion(self) -> Conversion:
        names = [field.name for field in fields(Conversion) if field.compare]
        return Conversion(**{name: getattr(self, name) for name in names})

    def describe(self) -> str:
        return ", ".join(self.files) or f"random values (seed {self.seed}); give real ones with -i"

    def as_json(self) -> dict[str, Any]:
        return {"files": self.files, "random_seed": None if self.files else self.seed}


model_argument = click.argument("model", type=Reads(), required=False)


def without_token(_context: object, _option: object, given: str | None) -> str | None:
    """Hides the token in a server's URL, since commands print their options."""
    return given and hide_token(given)


TARGET_HELP = (
    "local (the default), qemu:BOARD, serial://DEVICE, labgrid://PLACE, or HOST:PORT after gdb://, "
    "grpc[s]://, tcp:// or rfc2217://."
)
target_option = click.option(
    "-t", "--target", default="local", metavar="TARGET", callback=without_token, help=TARGET_HELP
)

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def _parse_engine_options(
    _context: object, _option: object, given: tuple[str, ...]
) -> dict[str, str]:
    options: dict[str, str] = {}
    for text in given:
        key, equals, value = text.partition("=")
        if not key or not equals:
            raise click.BadParameter(f"{text!r} is not KEY=VALUE")
        if key in options:
            raise click.BadParameter(f"{key} is given twice")
        options[key] = value
    return options


ENGINE_NAMES = click.Choice([OUR_RUNTIME, *ENGINES])
ENGINE_HELP = f"What runs the model: {OUR_RUNTIME} (the default), {', '.join(ENGINES)}."

RUNNING_OPTIONS = (
    click.option(
        "--threads",
        default=1,
        type=click.IntRange(1),
        metavar="N",
        help="Threads per node, on Linux.",
    ),
    click.option("--wait", default=0.0, metavar="SECONDS", help="Wait for a board that is in use."),
    click.option("--node-timeout", type=float, metavar="SECONDS", help="A node's time limit."),
)
_OPEN_OPTIONS = (
    *BUILD_OPTIONS,
    click.option(
        "--engine-option",
        "engine_options",
        multiple=True,
        metavar="KEY=VALUE",
        callback=_parse_engine_options,
        help="Such as xnnpack=off, delegate=LIBRARY or optimization=basic. Repeatable.",
    ),
    *RUNNING_OPTIONS,
    click.option(
        "--elf",
        type=Reads(),
        metavar="FILE",
        help="The board's firmware. With gdb:// or qemu:, debug its TFLite Micro.",
    ),
)
_engine = click.option("--engine", type=ENGINE_NAMES, metavar="NAME", help=ENGINE_HELP)
_partial = click.option(
    "--partial", is_flag=True, help="Open a model of which some nodes cannot run."
)
open_options = option_group("opening", OpenOptions, _engine, _partial, *_OPEN_OPTIONS)
open_options_but_partial = option_group("opening", OpenOptions, _engine, *_OPEN_OPTIONS)
bench_open_options = option_group("opening", OpenOptions, *_OPEN_OPTIONS)


def _input_paths(argument: str) -> list[str]:
    """Both NAME and FILE may contain "=", so every reading of NAME=FILE counts."""
    starts = [0, *(match.end() for match in re.finditer("=", argument))]
    return [os.path.expanduser(argument[start:]) for start in starts if argument[start:]]


def _parse_resolution(
    _context: object, _option: object, given: str | None
) -> tuple[int, int] | None:
    if given is None:
        return None
    if not (size := re.fullmatch(r"([1-9][0-9]{0,4})[xX]([1-9][0-9]{0,4})", given)):
        raise click.BadParameter(f"expected a size such as 160x120, but found {given!r}.")
    return int(size[1]), int(size[2])


input_options = option_group(
    "inputs",
    InputOptions,
    click.option(
        "-i",
        "--input",
        "files",
        type=Reads(paths=_input_paths),
        multiple=True,
        metavar="[NAME=]FILE",
        help=".npy, .npz, .bin, .pb, CSV, a log, a C array, an image or WAV.  [default: random]",
    ),
    click.option(
        "--seed", default=0, type=click.IntRange(0), metavar="N", help="The seed of random inputs."
    ),
    click.option("--quantize", is_flag=True, help="The files hold real values: quantize them."),
    click.option("--stored", is_flag=True, help="The files hold the input's own type."),
    click.option("--clip", is_flag=True, help="Allow --quantize to clip many values."),
    click.option("--resize", type=click.Choice(RESIZE_MODES), help="How to fit an image."),
    click.option("--no-antialias", is_flag=True, help="Resize as TensorFlow and OpenCV do."),
    click.option("--background", type=click.Choice(BACKGROUNDS), help="For transparent pixels."),
    click.option("--layout", type=click.Choice(LAYOUTS), help="Where an image's channels go."),
    click.option("--pixels", type=click.Choice(PIXEL_RANGES), help="What 0 to 255 should become."),
    click.option("--bgr", is_flag=True, help="Reverse an image's channels."),
    click.option("--rgb565", type=click.Choice(BYTE_ORDERS), help="RGB565 pixels' byte order."),
    click.option(
        "--resolution", callback=_parse_resolution, metavar="WxH", help="The size of raw pixels."
    ),
    click.option("--audio", type=click.Choice(AUDIO_RANGES), help="The range of a WAV's samples."),
)


def require_model(model: str | None, target: str) -> None:
    has_elf = click.get_current_context().params.get("elf")
    if model is None and not is_server(target) and not (has_elf and can_attach(target)):
        raise click.UsageError(
            "give a MODEL. It can be left out only if the target is a server, or with --elf and a "
            "gdb:// or qemu: target."
        )


def refuse(why: str, **given: object) -> None:
    for name, value in given.items():
        if value is not None and value is not False:
            raise click.UsageError(f"--{name.replace('_', '-')} does not apply {why}.")


def other_given_option(*allowed: str) -> str | None:
    """The first one on the command line whose parameter is not among those allowed."""
    context = click.get_current_context()
    for parameter in context.command.params:
        source = context.get_parameter_source(parameter.name or "")
        if source == ParameterSource.COMMANDLINE and parameter.name not in allowed:
            return parameter.opts[-1]
    return None


def echo_json(result: dict[str, Any]) -> None:
    click.echo(json.dumps({"format_version": 1, **result}, indent=2, allow_nan=False))
