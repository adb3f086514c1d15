"""Byte counts on the command line."""

from __future__ import annotations

import re

import click

_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}


def parse_size(text: str | int) -> int:
    """49152, 48K and 48KiB are the same."""
    match = re.fullmatch(r"(\d+) ?(?:([kmg])(?:ib)?)?", str(text).replace("_", "").lower())
    if not match:
        raise click.BadParameter(f"{text!r} is not a size: give bytes, or a number with K, M or G")
    return int(match[1]) * _UNITS[match[2] or ""]
