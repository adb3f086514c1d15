"""Gives class numbers to the labels that a data set carries."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from nodestep._inputs.data_set import Origin
from nodestep._inputs.numpy_files import NPY_MAGIC, ZIP_MAGIC, ArrayFile
from nodestep._inputs.source import Source
from nodestep._inputs.text import read_text
from nodestep._model import Model
from nodestep._rpc.events import notice
from nodestep._validate.expected import SampleNames
from nodestep._validate.labels import class_numbers, count_classes, read_labels
from nodestep_proto.errors import UsageError
from nodestep_proto.tensors import describe

_WHOLE = re.compile(r"[0-9]{1,9}(\.0*)?([eE]\+?0+)?")
_LIST_ADVICE = "Add --labels FILE, with the model's classes in order, one name on each line"


def classes_of(
    model: Model, origin: Origin, path: Path | None, samples: SampleNames
) -> list[int] | None:
    """`path` is --labels. For a data set with labels of its own, it may name the classes."""
    own = origin.labels
    if isinstance(own, Sequence) and (path is None or _lists_classes(path, own)):
        names = _class_names(path) if path else None
        return _numbered(own, names, count_classes(model), origin.is_folder, samples.order)
    if path:
        return read_labels(model, path, samples)
    if isinstance(own, ArrayFile):
        return _from_array(own, len(samples.names), count_classes(model))
    return None


def _class_names(path: Path) -> list[str]:
    """A line may start with the class's number, as in `0 cat`."""
    lines = [line.strip() for line in read_text(Source.of(path)).splitlines() if line.strip()]
    if all(re.match(rf"{index}[\s,:;]+\S", line) for index, line in enumerate(lines)):
        return [re.sub(r"^\d+[\s,:;]+", "", line) for line in lines]
    return lines


def _lists_classes(path: Path, labels: Sequence[str]) -> bool:
    if not path.is_file() or Source(path).read(0, 8).startswith((NPY_MAGIC, ZIP_MAGIC)):
        return False
    names = _class_names(path)
    return len(set(names)) == len(names) and not set(map(_composed, labels)).isdisjoint(
        map(_composed, names)
    )


def _numbered(
    labels: Sequence[str], names: list[str] | None, count: int, is_folder: bool, order: str | None
) -> list[int]:
    found = sorted({_composed(label): label for label in labels}.values())
    if names is None and order != "text" and all(map(_WHOLE.fullmatch, found)):
        numbers = {label: int(float(label)) for label in found}
        if is_folder and not order and found != sorted(found, key=numbers.__getitem__):
            raise UsageError(
                "the class folders could count as numbers (1, 2, 10) or be sorted as text (1, 10, "
                "2), as Keras and torchvision do. Add --order numeric or --order text"
            )
        if max(numbers.values()) >= count:
            raise UsageError(
                f"the data set has the label {max(numbers.values())}, but the classes are 0 to "
                f"{count - 1}. {_LIST_ADVICE}"
            )
        notice("took the data set's labels as class numbers")
        return [numbers[label] for label in labels]

    words = [label for label in found if not _WHOLE.fullmatch(label)]
    if names is None and not is_folder and 0 < len(words) < len(found):
        raise UsageError(
            f"the labels are class numbers, but one is {words[0]!r}. Correct it, unless all are "
            "names, which --labels FILE must then list in the model's order"
        )
    how = "as --labels lists them"
    if names is None:
        names, how = found, "in sorted order, as Keras and torchvision do"
    if len(names) != count:
        listed = ", ".join(map(repr, names[:12])) + (", ..." if len(names) > 12 else "")
        raise UsageError(
            f"found {len(names):,} names of classes, but the model has {count:,}: {listed}. "
            f"{_LIST_ADVICE}"
        )
    numbers = {_composed(name): index for index, name in enumerate(names)}
    if unknown := [label for label in found if _composed(label) not in numbers]:
        raise UsageError(f"the data set has the class {unknown[0]!r}: add it to --labels")
    shown = ", ".join(f"{index} {name!r}" for index, name in enumerate(names[:4]))
    notice(f"numbered the classes {how}: {shown}{', ...' if count > 4 else ''}")
    return [numbers[_composed(label)] for label in labels]


def _composed(name: str) -> str:
    """macOS may spell an accented letter in a folder's name as two characters."""
    return unicodedata.normalize("NFC", name)


def _from_array(file: ArrayFile, samples: int, count: int) -> list[int]:
    array = file.view()
    numbers = class_numbers(array.ravel() if array.size == samples else array, count)
    if numbers is None or len(numbers) != samples:
        raise UsageError(
            f"{file.label} holds {describe(array.dtype, array.shape)}, but the labels of "
            f"{samples:,} samples are classes from 0 to {count - 1}, or one-hot rows. If these "
            "are outputs, save them as .npy and add --expected FILE"
        )
    notice(f"took the labels from {file.label}")
    return numbers
