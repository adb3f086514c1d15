"""Text as editors and spreadsheets save it, and the numbers in it."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator, Sequence

import numpy as np
import webencodings

from nodestep._inputs.source import MAX_TEXT_BYTES, Source, too_large
from nodestep._model import Array
from nodestep_proto.errors import UsageError

_HEAD_LINES, _HEAD_CHARACTERS = 16, 1 << 16
_INTEGER = re.compile(r"[+-]?[0-9]{1,30}")
_REAL = re.compile(r"[+-]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[+-]?[0-9]+)?|inf(inity)?|nan)", re.I)
_TYPOGRAPHY = str.maketrans({"\N{MINUS SIGN}": "-", "\N{NO-BREAK SPACE}": " ", "\ufeff": None})


def read_lines(source: Source) -> Iterator[str]:
    # Numbers are ASCII, so another 8-bit encoding can only garble a title or a comment.
    _, encoding = webencodings.decode(source.read(0, 4), "utf-8")
    with source.open() as file, io.TextIOWrapper(file, encoding.name, "replace") as text:
        while line := text.readline(MAX_TEXT_BYTES + 1):
            if len(line) > MAX_TEXT_BYTES:
                raise too_large(f"a line of {source.path}", MAX_TEXT_BYTES)
            if re.search(r"[\0-\x08]", line):
                raise UsageError(
                    f"{source.path} is not .npy, .npz, .pb, an image, or text in UTF-8 or UTF-16 "
                    "with a byte order mark. Name it .bin if it is raw data, or save it as UTF-8"
                )
            yield from line.rstrip("\x1a").translate(_TYPOGRAPHY).splitlines()


def read_text(source: Source) -> str:
    if source.size > MAX_TEXT_BYTES:
        raise too_large(str(source.path), MAX_TEXT_BYTES)
    return "\n".join(read_lines(source))


def take_head(lines: Iterator[str]) -> list[str]:
    """Enough lines to tell how the rest is written."""
    head, characters = [], 0
    for line in lines:
        head.append(line)
        characters += len(line) + 1
        if len(head) >= _HEAD_LINES and characters >= _HEAD_CHARACTERS:
            break
    return head


def parse_number(token: str) -> int | float | None:
    """Stricter than Python, which would take "1_000"."""
    if _INTEGER.fullmatch(token):
        return -0.0 if int(token) == 0 and token[0] == "-" else int(token)
    if _REAL.fullmatch(token):
        value = float(token)
        return None if abs(value) == float("inf") and token[-1].isdigit() else value
    return {"true": 1, "false": 0}.get(token.lower())


def as_array(numbers: Sequence[int | float]) -> Array:
    """Whole numbers stay exact, also past what a float holds."""
    if all(isinstance(number, int) or number == 0 for number in numbers) and any(
        abs(number) > 2**53 for number in numbers
    ):
        for dtype in (np.int64, np.uint64):
            if np.iinfo(dtype).min <= min(numbers) and max(numbers) <= np.iinfo(dtype).max:
                return np.array([int(number) for number in numbers], dtype)
    return np.array(numbers, np.float64)
