"""Reads a user's kernels, with the headers that they include from their own folder."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterable
from pathlib import Path

from nodestep_proto.errors import UsageError
from nodestep_proto.support.text import printable

KERNEL_SETS = ("reference", "tuned")

_STRING_OR_COMMENT = re.compile(rb'("(?:\\.|[^"\\\n])*")|/\*.*?\*/|//[^\n]*', re.DOTALL)
_INCLUDE = re.compile(
    rb'^(?:\xef\xbb\xbf)?[ \t]*#[ \t]*include[ \t]*("[^"\n]+"|<[^>\n]+>)', re.MULTILINE
)


def read_kernels(given: Iterable[str | os.PathLike[str]]) -> tuple[str, dict[str, bytes]]:
    """The built-in set among `given` (or ""), and the content of its files by relative path."""
    given = list(given)
    sets = {each for each in given if isinstance(each, str) and each in KERNEL_SETS}
    if len(sets) > 1:
        raise UsageError("choose one built-in set of kernels: reference or tuned")
    paths = [Path(each) for each in given if each not in sets]
    files: dict[str, bytes] = {}
    for path in paths:
        if path.suffix not in (".c", ".h"):
            raise UsageError(f"kernels are reference, tuned, or .c and .h files, not {str(path)!r}")
        if path.name in files:
            raise UsageError(f"two kernel files are named {printable(path.name)}")
        files[path.name] = _read(path)
    named = set(files)
    for path in paths:
        for name, data in included_headers(path).items():
            # A header that was given by name takes the place of the one beside the source.
            if name not in named and files.setdefault(name, data) != data:
                raise UsageError(
                    f"the kernels include two different headers named {printable(name)}: rename one"
                )
    return "".join(sets), files


def included_headers(source: Path) -> dict[str, bytes]:
    """What `source` includes in quotes from its folder or below, directly or through a header.

    By path from that folder. Conditions are not evaluated, so every branch counts.
    """
    headers: dict[str, bytes] = {}
    waiting = [(source.name, _read(source))]
    while waiting:
        includer, text = waiting.pop()
        for included in includes_of(text):
            name = _find(source.parent, includer, included[1:-1]) if included[0] == '"' else None
            if name and name not in headers:
                headers[name] = _read(source.parent / name)
                waiting.append((name, headers[name]))
    return headers


def includes_of(text: bytes) -> list[str]:
    """What each #include names, with its quotes or angle brackets."""
    code = _STRING_OR_COMMENT.sub(lambda match: match[1] or b" ", text)
    return [included.decode(errors="replace") for included in _INCLUDE.findall(code)]


def _find(folder: Path, includer: str, included: str) -> str | None:
    """Looks beside the including file and then in the kernel's folder, as the build does."""
    for start in (posixpath.dirname(includer), ""):
        name = posixpath.normpath(posixpath.join(start, included))
        # The runtime's headers must be the build's own, and a .c or .o file would be linked too.
        is_header = not name.startswith(("/", "../", "nodestep/")) and name[-2:] not in (".c", ".o")
        if is_header and os.path.isfile(folder / name):
            return name
    return None


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        shown = printable(str(path))
        raise UsageError(f"cannot read the kernels {shown}: {error.strerror}") from error
