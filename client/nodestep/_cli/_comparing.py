"""Options that `compare` and `validate` share."""

from __future__ import annotations

import click

AGAINST_HELP = "reference (the default), litert, tflite-micro, onnxruntime, a target, a dump"

samples_option = click.option(
    "--samples",
    type=click.IntRange(1),
    metavar="N",
    help="How many samples to take, or to make at random.",
)

tolerance_option = click.option(
    "--tolerance",
    type=click.FloatRange(0),
    metavar="SHARE",
    help="How far floats may differ, as a share of a tensor's peak.",
)
