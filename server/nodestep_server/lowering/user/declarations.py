"""Reads the NS_USER_KERNEL declarations of nodestep/user_kernel.h out of C source."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from nodestep_proto.errors import UsageError
from nodestep_server.c_runtime import lib
from nodestep_server.lowering.user.formulas import Formula, FormulaError

_MACRO = "NS_USER_KERNEL"
_STRING = r'"(?:\\.|[^"\\\n])*"'
_COMMENT_OR_LITERAL = re.compile(
    rf"//(?:\\\n|[^\n])*|/\*.*?(?:\*/|\Z)|({_STRING}|'(?:\\.|[^'\\\n])+')", re.DOTALL
)
_LANDMARK = re.compile(
    rf"^[ \t]*#[ \t]*(?P<directive>\w*)(?:\\\n|[^\n])*|'\\?.'|{_STRING}|\b(?P<macro>{_MACRO})\b",
    re.MULTILINE,
)
_FUNCTION = re.compile(r"\s*\(\s*([A-Za-z_]\w*)", re.ASCII)
_FIELD = re.compile(
    rf"\s*,\s*\.(\w+)\s*=\s*(?:((?:{_STRING}\s*)+)|(0[xX][\da-fA-F]{{1,16}}|0|[1-9]\d{{0,19}})[uU]?\b)",
    re.ASCII,
)
_END = re.compile(r"\s*(?:,\s*)?\)")
_FIELD_TYPES: dict[str, tuple[type, ...]] = {
    "op": (str,),
    "node": (int, str),
    "when": (str,),
    "scratch_bytes": (int, str),
    "alignment": (int,),
}


@dataclass(frozen=True)
class Declaration:
    function: str
    place: str
    """As file:line."""
    op: str | None
    nodes: tuple[int | str, ...]
    when: Formula | None
    scratch_bytes: Formula
    alignment: int

    @property
    def kernel(self) -> str:
        return f"user/{self.function}"

    @property
    def specificity(self) -> tuple[bool, bool]:
        return bool(self.nodes), bool(self.when)

    def error(self, predicate: str) -> UsageError:
        return UsageError(f"{self.place}: the kernel {self.function} {predicate}")


def read_declarations(files: Mapping[str, bytes]) -> list[Declaration]:
    found: dict[str, Declaration] = {}
    for name, data in files.items():
        for declaration in _read_file(name, data):
            if earlier := found.get(declaration.function):
                raise declaration.error(f"is declared at {earlier.place} too")
            found[declaration.function] = declaration
    if not found:
        raise UsageError(
            f"no kernel is declared in {', '.join(files)}. Follow your function with a line "
            f'such as {_MACRO}(my_conv, .op = "CONV_2D");'
        )
    return list(found.values())


def _read_file(name: str, data: bytes) -> Iterator[Declaration]:
    if b"\0" in data:
        raise UsageError(f"{name} is not C source in UTF-8: it holds NUL bytes")
    text = re.sub(r"\r\n?", "\n", data.decode("utf-8-sig", errors="replace"))
    text = _COMMENT_OR_LITERAL.sub(lambda match: match[1] or _blank(match[0]), text)
    conditions = 0
    for landmark in _LANDMARK.finditer(text):
        directive = landmark["directive"] or ""
        conditions += directive.startswith("if") - (directive == "endif")
        in_macro = directive == "define" and re.search(rf"\b{_MACRO}\b", landmark[0])
        if not landmark["macro"] and not in_macro:
            continue
        line = text.count("\n", 0, landmark.start()) + 1
        place = f"{name}:{line}"
        if in_macro or conditions > 0 or not name.endswith(".c"):
            raise UsageError(
                f"{place}: {_MACRO} is read without preprocessing, so it must be written out in "
                "a .c file, outside any #if or #define"
            )
        yield _declaration(text, landmark.end(), place)


def _blank(comment: str) -> str:
    """White space that keeps the lines' numbers."""
    return " " + "\n" * comment.count("\n")


def _declaration(text: str, position: int, place: str) -> Declaration:
    function = _FUNCTION.match(text, position)
    if not function:
        raise UsageError(f"{place}: {_MACRO} takes the name of a function first")
    fields = _fields(text, function.end(), place)
    single = dict(fields)
    nodes = tuple(value for name, value in fields if name == "node")
    if "op" not in single and not nodes:
        raise UsageError(f"{place}: {_MACRO} needs .op or .node, to say which nodes it takes")
    alignment = int(single.get("alignment", 4))
    if alignment.bit_count() != 1 or alignment > 1 << lib.NS_MAX_ALIGNMENT_LOG2:
        raise UsageError(
            f"{place}: .alignment is {alignment}; expected a power of two up to "
            f"{1 << lib.NS_MAX_ALIGNMENT_LOG2}"
        )
    try:
        return Declaration(
            function[1],
            place,
            str(single["op"]) if "op" in single else None,
            nodes,
            Formula(str(single["when"])) if "when" in single else None,
            Formula(str(single.get("scratch_bytes", 0))),
            alignment,
        )
    except FormulaError as error:
        raise UsageError(f"{place}: {error}") from error


def _fields(text: str, position: int, place: str) -> list[tuple[str, int | str]]:
    fields: list[tuple[str, int | str]] = []
    while not _END.match(text, position):
        field = _FIELD.match(text, position)
        if not field:
            found = " ".join(text[position : position + 40].partition("\n\n")[0].split())
            raise UsageError(
                f'{place}: expected `, .field = 123` or `, .field = "text"` in {_MACRO}, found '
                f"{found!r}. Values are literals: macros are not expanded"
            )
        name, strings, number = field.groups()
        value = int(number, 0) if number else _joined(strings)
        if name not in _FIELD_TYPES:
            known = ", ".join(f".{each}" for each in _FIELD_TYPES)
            raise UsageError(f"{place}: {_MACRO} has no field .{name}. It has {known}")
        if not isinstance(value, _FIELD_TYPES[name]):
            raise UsageError(f"{place}: .{name} cannot be {value!r}")
        if name != "node" and name in dict(fields):
            raise UsageError(f"{place}: .{name} is given twice")
        fields.append((name, value))
        position = field.end()
    return fields


def _joined(strings: str) -> str:
    inner = "".join(literal[1:-1] for literal in re.findall(_STRING, strings))
    return re.sub(r"""\\([\\"'?])""", r"\1", inner)
