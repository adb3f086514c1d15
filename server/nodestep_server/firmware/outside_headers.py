"""The headers that a user's kernels take from folders that their compiler flags name."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from nodestep_proto.errors import UsageError
from nodestep_proto.model_files.kernel_files import includes_of
from nodestep_server.model.native_code import NativeCode


def outside_headers(code: NativeCode) -> list[bytes]:
    """Their contents. Conditions are not evaluated, so every branch counts."""
    folders = _values(code.cflags, "-I|-iquote|-isystem|-idirafter")
    waiting = [(name, ["", *folders]) for name in _values(code.cflags, "-include|-imacros")]
    for _, text in sorted(code.files.items()):
        waiting += [(name[1:-1], folders) for name in includes_of(text)]
    found: dict[Path, bytes] = {}
    while waiting:
        name, searched = waiting.pop()
        if name.startswith("nodestep/") or (searched is folders and name in code.files):
            continue
        paths = (Path(folder, name) for folder in searched)
        path = next((each.resolve() for each in paths if os.path.isfile(each)), None)
        if path and path not in found:
            try:
                found[path] = path.read_bytes()
            except OSError as error:
                raise UsageError(f"cannot read the header {path}: {error.strerror}") from error
            beside = [str(path.parent), *folders]
            waiting += [(each[1:-1], beside) for each in includes_of(found[path])]
    return list(found.values())


def _values(flags: Sequence[str], options: str) -> list[str]:
    """A value is joined to its option, or is the next flag."""
    return re.findall(rf"(?:^|\0)(?:{options})\0?([^\0]+)", "\0".join(flags))
