"""The layout of `--help`: every command shows an option under the same heading."""

from __future__ import annotations

import re
from typing import Any

import click

_FLAG_COLUMNS = 24

HEADINGS = {
    "Common options": """
        --board --cpu --tap --model --output --target --elf --input --samples --against --expected
        --labels --kernels --op --cases --listen --json --help""",
    "Checks": """
        --first --quick --thorough --stress --check-memory --exact --tolerance --steps
        --accept-unchecked --min-accuracy --clip-expected --order --log""",
    "Baselines and budgets": """
        --baseline --fail-over --max-time --max-arena --max-image --renamed --load""",
    "Measuring": """
        --repeat --collect --config --number --min-repeat-ms --cooldown-ms --in-turn --prepare""",
    "Results": """
        --save --sort --costs --dequantize --brief --worst --html --csv --chrome-trace --dump
        --reproduce --save-input""",
    "Inputs": "--seed --quantize --stored --clip --stream --carry",
    "Images and sound": """
        --pixels --resize --no-antialias --layout --bgr --background --rgb565 --resolution
        --audio""",
    "Running": """
        --engine --engine-option --threads --wait --node-timeout --session-timeout --scheduler""",
    "Model and build": """
        --arena --cflags --ldflags --shape --signature --partial --params --lib --workspace-bytes
        --frame-bytes""",
    "Access": """
        --token-file --no-token --tls-cert --tls-key --client-ca --insecure --allow-native-code
        --limit""",
}
"""Help shows the headings and their options in this order. A new option needs a place here."""


def _without_range(text: str) -> str:
    """click would end the text with such as [x>=1], which an error says when it matters."""
    return re.sub(r"\s+\[[\d.<=]*x[<>=]+[\d.]+\]$", "", text)


class Subcommand(click.Command):
    def __init__(self, *, example: str, **settings: Any) -> None:
        super().__init__(**settings)
        self.example = example

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Example"):
            formatter.write(f"  {self.example}\n")
        rows = {
            flag: (row[0], _without_range(row[1]))
            for option in self.get_params(ctx)
            if (row := option.get_help_record(ctx))
            for flag in option.opts
        }
        for heading, flags in HEADINGS.items():
            if shown := [rows[flag] for flag in flags.split() if flag in rows]:
                with formatter.section(heading):
                    # Padding aligns the texts of all headings. Longer flags get their own line.
                    padded = [(flag.ljust(_FLAG_COLUMNS), text) for flag, text in shown]
                    formatter.write_dl(padded, col_max=_FLAG_COLUMNS)
