"""Finds the TFLite models in C or C++ source, as `xxd -i` and tools like it write them."""

from __future__ import annotations

import re

from nodestep_proto.errors import LimitError, ModelError
from nodestep_proto.model_files.embedded.choice import EmbeddedModel
from nodestep_proto.model_files.embedded.extent import IDENTIFIER

SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".inc", ".ino", ".txt")
MAX_SOURCE_BYTES = 256 << 20
_PIECE_BYTES = 1 << 16
_DECLARATION_BYTES = 400

# A string is matched only so that a comment is not looked for inside it.
_NOT_CODE = re.compile(rb'/\*.*?(?:\*/|\Z)|//[^\r\n]*|"[^"\r\n]*"?|\\\r?\n', re.DOTALL)
_BLANK = bytes(byte if byte in b"\r\n" else ord(" ") for byte in range(256))
# Given its input through a pipe, xxd writes the numbers alone.
_FIRST_BYTES = re.compile(rb"(?:\{|\A)((?:\s*[-\w]{1,8}\s*,){8})")
_LITERAL = re.compile(rb"(-?)(?:0[xX]([0-9a-fA-F]{1,4})|(0[0-7]{0,3})|([1-9][0-9]{0,2}))[uU]?")


def require_source_size(size: int, file: str) -> None:
    if size > MAX_SOURCE_BYTES:
        raise LimitError(
            f"{file} has {size:,} bytes, and a C source may have {MAX_SOURCE_BYTES:,}: "
            "give the .tflite file that it was made from"
        )


def models_in_source(data: bytes, file: str) -> list[EmbeddedModel]:
    import webencodings

    code = bytearray(webencodings.decode(data, "utf-8")[0], "ascii", "replace")
    for match in _NOT_CODE.finditer(code):
        code[match.start() : match.end()] = match[0].translate(_BLANK)

    values = _ByteValues()
    models: dict[str, EmbeddedModel] = {}
    line, counted_to = 1, 0
    for match in _FIRST_BYTES.finditer(code):
        try:
            if values.of(match[1][:-1])[4:] != IDENTIFIER:
                continue
        except KeyError:
            continue
        start = match.start(1)
        line, counted_to = line + code.count(b"\n", counted_to, start), start
        name = _array_name(code[max(start - _DECLARATION_BYTES, 0) : start])
        end = code.find(b"}", start) if start else len(code)
        if end < 0:
            raise ModelError(f"{file}: the array {name} has no closing brace; it may be cut short")
        model = _read_array(code, start, end, values, f"{file}: the array {name}")
        # One name can be defined in each branch of an #if.
        name = f"{name}@{line}" if name in models else name
        models[name] = EmbeddedModel(name, model)
    return list(models.values())


class _ByteValues(dict[bytes, int]):
    """A file spells its 256 values in few ways, so each spelling is parsed once."""

    def of(self, numbers: bytes | bytearray) -> bytes:
        return bytes(map(self.__getitem__, map(bytes.strip, bytes(numbers).split(b","))))

    def __missing__(self, token: bytes) -> int:
        if match := _LITERAL.fullmatch(token):
            sign, hexadecimal, octal, decimal = match.groups()
            value = int(
                sign + (hexadecimal or octal or decimal), 16 if hexadecimal else 8 if octal else 10
            )
            if -128 <= value < 256:
                self[token] = value % 256
                return value % 256
        raise KeyError(token)


def _read_array(code: bytearray, start: int, end: int, values: _ByteValues, what: str) -> bytes:
    pieces = []
    while start < end:
        comma = code.find(b",", start + _PIECE_BYTES, end)
        piece = code[start:comma] if comma >= 0 else code[start:end].rstrip().removesuffix(b",")
        try:
            if piece or comma >= 0:
                pieces.append(values.of(piece))
        except KeyError as error:
            token = error.args[0]
            line = code.count(b"\n", 0, code.find(token, start)) + 1
            raise ModelError(
                f"{what} should hold bytes with commas between them, but near line {line:,} it "
                f"has {token[:40].decode()!r}"
            ) from None
        start = comma + 1 if comma >= 0 else end
    return b"".join(pieces)


def _array_name(before: bytearray) -> str:
    declaration = re.sub(r"(?m)^[ \t]*#.*", "", before.decode()).rpartition(";")[2]
    names = re.findall(r"\b(\w+)\s*\[(?!\[)", declaration) or re.findall(r"\w+", declaration)
    return str(names[-1]) if names else "model"
