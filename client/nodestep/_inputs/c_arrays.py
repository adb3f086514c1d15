"""Arrays as they are pasted from firmware."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from nodestep._inputs.content import Batch, Content, Wanted
from nodestep._inputs.raw import Raw
from nodestep._inputs.source import Source
from nodestep._inputs.text import as_array, parse_number
from nodestep_proto.errors import UsageError

_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|//[^\r\n]*", re.DOTALL)
_NAME = re.compile(r"(\w+)\s*\[")
# C++ may leave out the `=`, as in `int8_t x[]{1, 2}` and `std::array<float, 2> x{1, 2}`.
_INITIALIZER = re.compile(r"=\s*\{|(?:\]|>\s*\w+)\s*\{(?=[\s{]*[-+.(\d])")
_HEX = re.compile(r"([+-]?0[xX][0-9a-fA-F]{1,16})[uUlL]*")
_OCTAL = re.compile(r"([+-]?0[0-9]{1,22})[uUlL]*")


def looks_like_c(text: str) -> bool:
    code = _COMMENT.sub(" ", text).lstrip()
    return code.startswith(("{", "0x")) or _INITIALIZER.search(code) is not None


def parse_c_arrays(path: Path, text: str) -> dict[str | None, Content]:
    code = _COMMENT.sub(" ", text).strip()
    if not _INITIALIZER.search(code):
        return {None: CArray("", code.rstrip(";"))}
    arrays: dict[str | None, Content] = {}
    for statement in code.split(";"):
        if start := _INITIALIZER.search(statement):
            declaration = re.sub(r"(?m)^[ \t]*#.*", "", statement[: start.end() - 1])
            names = _NAME.findall(declaration) or re.findall(r"\w+", declaration) or [""]
            if names[-1] in arrays:
                raise UsageError(f"{path} defines {names[-1]!r} twice")
            arrays[names[-1]] = CArray(declaration, statement[start.end() - 1 :])
    return arrays


def are_packed_pixels(tokens: Sequence[str], least: int = 1 << 16) -> bool:
    """Whether they are 0xRRGGBB. With none of `least` or more, they could be RGB565."""
    matches = [_HEX.fullmatch(token) for token in tokens]
    numbers = [int(match[1], 16) for match in matches if match]
    return all(matches) and least <= max(numbers, default=0) < 1 << 24


@dataclass(frozen=True)
class CArray(Content):
    declaration: str
    body: str

    @cached_property
    def _tokens(self) -> list[str]:
        body = re.sub(r"\(\s*[a-z][\w ]*\)", "", self.body)  # Casts.
        return re.sub(r"[{},]", " ", body).split()

    @property
    def holds_packed_pixels(self) -> bool:
        is_wide = re.search(r"\b(float|u?int32_t)\b", self.declaration)
        return are_packed_pixels(self._tokens, 1 << 8 if is_wide else 1 << 16)

    def batch(self, wanted: Wanted) -> Batch:
        if self.body.count("{") > self.body.count("}"):
            raise UsageError(f"{wanted.where}: the array has no closing brace; it may be cut short")
        tokens = self._tokens
        numbers = [_literal(token, wanted) for token in tokens]
        is_hex = [_HEX.fullmatch(token) is not None for token in tokens]
        dtype = wanted.info.dtype

        # `xxd -i` writes any file as hexadecimal bytes, so such an array is raw data.
        of_bytes = re.search(r"\b(unsigned\s+char|uint8_t)\b", self.declaration)
        if of_bytes and tokens and all(is_hex) and all(0 <= number < 256 for number in numbers):
            return Raw(Source(Path(wanted.where), bytes(map(int, numbers)))).batch(wanted)
        if any(is_hex) and dtype.kind == "f":
            raise wanted.refuse(
                "the array is in hexadecimal, which could be values or their bits. Write values in "
                "decimal, or their bytes as an array of unsigned char"
            )
        if dtype.kind == "i" and not wanted.quantizes:
            span = 1 << (8 * dtype.itemsize)
            wrapped = [
                number - span if hexadecimal and span // 2 <= number < span else number
                for number, hexadecimal in zip(numbers, is_hex, strict=True)
            ]
            if wrapped != numbers:
                wanted.say(f"read hexadecimal values as two's complement {dtype.name}")
            numbers = wrapped
        if re.search(rf"\b{dtype.name}_t\b|\bchar\b", self.declaration):
            wanted = replace(wanted, conversion=replace(wanted.conversion, stored=True))
        are_floats = bool(re.search(r"\b(float|double)\b", self.declaration))
        return batch_of_numbers(numbers, wanted, are_floats)


def batch_of_numbers(
    numbers: Sequence[int | float], wanted: Wanted, are_floats: bool = False
) -> Batch:
    samples = wanted.split(as_array(numbers))
    integers = not are_floats and all(isinstance(number, int) for number in numbers)
    return Batch.of(
        len(samples),
        lambda index: wanted.stored(samples[index, ...], may_round=True, integers=integers),
    )


def _literal(token: str, wanted: Wanted) -> int | float:
    number: int | float | None
    if match := _HEX.fullmatch(token):
        number = int(match[1], 16)
    elif match := _OCTAL.fullmatch(token):
        number = None if re.search("[89]", token) else int(match[1], 8)
    else:
        number = parse_number(re.sub(r"(?<=[0-9.])([fF]|[uUlL]{1,3})$", "", token))
    if number is None:
        raise UsageError(f"{wanted.where}: {token[:40]!r} in the array is not a number")
    return number
