"""How the shell's commands spell operators, slices, values and watchpoints."""

from __future__ import annotations

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nodestep._inputs.numpy_files import read_arrays
from nodestep._inspection import Watchpoint
from nodestep._model import Array, Model, TensorInfo
from nodestep._reports import abbreviations
from nodestep._reports.tensor_names import named_node, named_tensor
from nodestep_proto.errors import UsageError
from nodestep_proto.support.files import protect

_INTEGER = r"[-+]?[0-9]{1,18}"
_WATCH_FORMS = "watch nan, watch range LOW HIGH or watch saturation 10%, and then perhaps a node"


@dataclass(frozen=True)
class Selection:
    tensor: TensorInfo
    index: tuple[Any, ...] | None
    """None for the whole tensor."""

    def of(self, array: Array) -> Array:
        try:
            return array if self.index is None else np.asarray(array[self.index])
        except (IndexError, ValueError) as error:
            raise UsageError(f"that is not a part of {self.tensor}: {error}") from error


def parse_count(text: str) -> int:
    if text and not re.fullmatch(r"0*[1-9][0-9]{0,17}", text):
        raise UsageError(f"expected a count from 1, not {text!r}")
    return int(text or 1)


def parse_operator(model: Model, text: str) -> str | None:
    """In any case, and as a narrow table shows it: abbreviated, and perhaps cut off with `..`."""
    ops, wanted = sorted({node.op for node in model.nodes}), text.lower()
    for spellings in (ops, abbreviations.operators(ops)[0]):
        found = [
            op
            for op, spelling in zip(ops, map(str.lower, spellings), strict=True)
            if spelling == wanted or (wanted.endswith("..") and spelling.startswith(wanted[:-2]))
        ]
        if len(found) > 1:
            raise UsageError(f"{text!r} could be {' or '.join(found)}")
        if found:
            return found[0]
    return None


def parse_file(text: str, suffix: str) -> tuple[Path, str] | None:
    """The file that `text` starts with, in quotes or not, and the rest of the text."""
    name = rf".+?{re.escape(suffix)}"
    match = re.fullmatch(rf"""(["'])({name})\1(?:\s+(.*))?""", text) or re.fullmatch(
        rf"""()(?!["'])({name})(?:\s+(.*))?""", text
    )
    return (Path(os.path.expanduser(match[2])), match[3] or "") if match else None


def parse_selection(model: Model, text: str, cursor: int) -> Selection:
    sliced = re.fullmatch(r"(.*)\[([^\[\]]*)\]", text)
    if (
        not sliced
        or text in model.node_names.keys
        or any(text == each.name for each in model.tensors)
    ):
        return Selection(named_tensor(model, text, cursor), None)
    index = tuple(_axis(part.strip()) for part in sliced[2].split(","))
    return Selection(named_tensor(model, sliced[1].strip(), cursor), index)


def _axis(text: str) -> Any:
    if text == "...":
        return ...
    parts = [part.strip() for part in text.split(":")]
    if not text or len(parts) > 3 or not all(re.fullmatch(f"({_INTEGER})?", p) for p in parts):
        raise UsageError(f"expected an index such as 3, 2:5, : or ..., not {text!r}")
    numbers = [int(part) if part else None for part in parts]
    return slice(*numbers) if len(numbers) > 1 else numbers[0]


def parse_value(text: str, dtype: np.dtype[Any]) -> Array:
    """A number, nested lists of them, or an .npy file. Nothing is wrapped or truncated."""
    if (file := parse_file(text, ".npy")) and not file[1]:
        array = read_arrays(file[0]).get(None)
        if array is None or array.dtype != dtype:
            raise UsageError(f"{text} must hold one array of {dtype.name}")
        protect([file[0]])
        return array
    spelled = re.sub(r"\bnan\b", "NaN", re.sub(r"\binf\b", "Infinity", text.lower()))
    try:
        given = np.asarray(json.loads(spelled))
    except (ValueError, RecursionError):
        given = np.asarray(None)
    if given.dtype.kind not in "biuf":
        raise UsageError(f"expected a number, a list such as [1, 2] or FILE.npy, not {text!r}")
    with np.errstate(all="ignore"):
        stored = given.astype(dtype)
    kept = np.isfinite(stored) == np.isfinite(given) if dtype.kind == "f" else stored == given
    if not kept.all():
        raise UsageError(f"{text} does not fit {dtype.name}")
    return stored


def parse_watchpoint(model: Model, text: str) -> Watchpoint:
    kind = next(iter(text.split()), "")
    count = {"nan": 0, "range": 2, "saturation": 1}.get(kind, -1)
    words = text.split(maxsplit=count + 1)[1:]
    if not 0 <= count <= len(words):
        raise UsageError(f"expected {_WATCH_FORMS}")
    node = named_node(model, words[count], -1).index if words[count:] else None
    try:
        if kind == "range":
            low, high = float(words[0]), float(words[1])
            if not low <= high:
                raise UsageError(f"no value lies from {low:g} to {high:g}")
            return Watchpoint(node=node, minimum=low, maximum=high)
        if kind == "saturation":
            percent = float(words[0].removesuffix("%"))
            if not words[0].endswith("%") or not 0 <= percent <= 100:
                raise UsageError(f"expected a share from 0% to 100%, not {words[0]!r}")
            return Watchpoint(node=node, saturation=percent / 100)
    except ValueError:
        raise UsageError(f"expected {_WATCH_FORMS}") from None
    return Watchpoint(node=node, non_finite=True)
