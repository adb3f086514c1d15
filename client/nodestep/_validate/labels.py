"""Reads a data set's labels, and pairs them with its samples by name wherever there are names."""

from __future__ import annotations

import csv
import re
from itertools import takewhile
from pathlib import Path, PureWindowsPath

import numpy as np

from nodestep._inputs.labelled_sets import LABEL_TITLE
from nodestep._inputs.numpy_files import NPY_MAGIC, ZIP_MAGIC, open_arrays
from nodestep._inputs.source import Source
from nodestep._inputs.text import read_text
from nodestep._model import Array, Model
from nodestep._rpc.transfer import cast_exactly
from nodestep._validate.expected import SampleNames
from nodestep_proto.errors import UsageError
from nodestep_proto.tensors import describe

_NAME_TITLE = re.compile(r"((file|image|img|sample)[ _]?)?(name|path|file)?|fname", re.IGNORECASE)
_ROW_TITLE = re.compile(r"(row|index|idx|line|no\.?|unnamed: 0)?", re.IGNORECASE)
_NUMBER = re.compile(r"[0-9]{1,9}(\.[0-9]*)?([eE]\+?[0-9]{1,2})?")

_Row = tuple[int, list[str]]
"""A line's number, and its fields."""


def has_class_scores(model: Model) -> bool:
    shape = model.outputs[0].shape
    return 2 <= max(shape, default=1) == int(np.prod(shape))


def count_classes(model: Model) -> int:
    if not has_class_scores(model):
        raise UsageError(f"labels need a score for each class, and output 0 is {model.outputs[0]}")
    return max(model.outputs[0].shape)


def class_numbers(labels: Array, count: int) -> list[int] | None:
    """From numbers or one-hot rows. None unless each stands for one of `count` classes."""
    whole = cast_exactly(labels, np.dtype(np.int64))
    if whole is not None and whole.shape[1:] == (count,):
        is_one_hot = (whole >= 0).all() and (whole.sum(axis=1) == 1).all()
        whole = whole.argmax(axis=1) if is_one_hot else None
    if whole is None or ((whole < 0) | (whole >= count)).any():
        return None
    return list(whole.ravel().tolist())


def read_labels(model: Model, path: Path, samples: SampleNames) -> list[int]:
    """A class of the first output for each of the samples."""
    classes, source = count_classes(model), Source.of(path)
    if source.read(0, 8).startswith((NPY_MAGIC, ZIP_MAGIC)):
        labels = _in_order(path, _array_labels(source), samples)
    else:
        labels = _text_labels(path, read_text(source), samples)
    if bad := [label for label in labels if not 0 <= label < classes]:
        raise UsageError(f"{path} has the label {bad[0]}, but the classes are 0 to {classes - 1}")
    return labels


def _in_order(path: Path, labels: list[int], samples: SampleNames) -> list[int]:
    if len(labels) != len(samples.names):
        raise UsageError(f"{path} holds {len(labels):,} labels for {len(samples.names):,} samples")
    return [labels[at] for at in samples.positions(path, ", or write NAME,LABEL on each line")]


def _array_labels(source: Source) -> list[int]:
    arrays = open_arrays(source)
    file = next(iter(arrays.values())) if len(arrays) == 1 else arrays.get("labels")
    if file is None:
        raise UsageError(f"{source.path} holds several arrays, and none is named 'labels'")
    array = file.view()
    is_list = array.size == max(array.shape, default=1)
    labels = cast_exactly(array, np.dtype(np.int64)) if is_list else None
    if labels is None:
        held = describe(array.dtype, array.shape)
        raise UsageError(f"{source.path} holds {held}, not one whole number for each sample")
    return list(labels.ravel().tolist())


def _text_labels(path: Path, text: str, samples: SampleNames) -> list[int]:
    """Each line is LABEL, or each is NAME,LABEL, or a header says which column is which."""
    lines = [(n, line.strip()) for n, line in enumerate(text.splitlines(), 1) if line.strip()]
    rows = [(n, _fields(line)) for n, line in lines if not line.startswith(("#", "sep=", "```"))]
    rows = _without_header(path, [row for row in rows if any(row[1])], samples)
    for number, fields in rows:
        is_label = _NUMBER.fullmatch(fields[-1]) and float(fields[-1]).is_integer()
        if not is_label or len(fields) > 2 or len(fields) != len(rows[0][1]):
            raise UsageError(
                f"{path}, line {number}: found {', '.join(fields)[:60]!r}, but expected a class's "
                "number on every line, or a sample's name and that number on every line, or a "
                "first line that titles the columns, such as file,label"
            )
    labels = [int(float(fields[-1])) for _, fields in rows]
    if not rows or len(rows[0][1]) == 1:
        return _in_order(path, labels, samples)

    named: dict[str, int] = {}
    for (number, (name, _)), label in zip(rows, labels, strict=True):
        if named.setdefault(_file_name(name), label) != label:
            raise UsageError(f"{path}, line {number}: {name!r} already has another label")
    keys = [_key(name, named, samples) for name in samples.names]
    if None in keys:
        raise UsageError(f"{path} has no label for the sample {samples.names[keys.index(None)]!r}")
    return [named[key] for key in keys if key is not None]


def _file_name(name: str) -> str:
    return PureWindowsPath(name).name  # Which takes both kinds of slash.


def _key(sample: str, named: dict[str, int], samples: SampleNames) -> str | None:
    """The samples of a batch are named FILE[INDEX], and FILE alone is none of them."""
    is_file = samples.is_folder or len(samples.names) == 1
    spellings = [sample, Path(sample).stem] if is_file else [sample]
    return next((each for each in spellings if each in named), None)


def _without_header(path: Path, rows: list[_Row], samples: SampleNames) -> list[_Row]:
    """Keeps the labels' column, behind that of the names if there is one."""
    rows = rows[_header_row(rows) :]
    if len(rows) < 2 or any(map(_NUMBER.fullmatch, rows[0][1])):
        return rows
    (_, titles), *body = rows
    if len(titles) < 2 or any(len(row) != len(titles) for _, row in body):
        return body
    found = [index for index, title in enumerate(titles) if LABEL_TITLE.fullmatch(title)]
    if len(found) != 1 and len(titles) > 2:
        raise UsageError(f"{path} has the columns {', '.join(titles)}: title just one as label")
    label = found[0] if len(found) == 1 else 1
    columns = {
        index: [row[index] for _, row in body] for index in range(len(titles)) if index != label
    }
    name = _name_column(path, titles, columns, samples)
    kept = [label] if name is None else [name, label]
    return [(number, [row[index] for index in kept]) for number, row in body]


def _header_row(rows: list[_Row]) -> int:
    """Lines without a number may stand above the header, as a title does."""
    wordy = takewhile(lambda row: not any(map(_NUMBER.fullmatch, row[1])), rows)
    headers = (at for at, row in enumerate(wordy) if any(map(LABEL_TITLE.fullmatch, row[1])))
    return next(headers, 0)


def _name_column(
    path: Path, titles: list[str], columns: dict[int, list[str]], samples: SampleNames
) -> int | None:
    """Row numbers are no names, even where the files are numbered too."""
    others = [index for index in columns if not _counts_rows(titles[index], columns[index])]
    titled = [index for index in others if titles[index] and _NAME_TITLE.fullmatch(titles[index])]
    of_files = [index for index in others if re.search(r"\.[A-Za-z]\w*$", columns[index][0])]
    likely = sorted({*titled, *of_files}) or others
    pairings = {}
    for index in likely:
        rows = {_file_name(name): row for row, name in enumerate(columns[index])}
        keys = [_key(name, rows, samples) for name in samples.names]
        if None not in keys:
            pairings[tuple(rows[key] for key in keys if key is not None)] = index
    if len(pairings) > 1:
        rivals = " and ".join(repr(titles[index]) for index in pairings.values())
        raise UsageError(f"{path}: the columns {rivals} could each name the samples. Remove one")
    return next(iter([*pairings.values(), *likely]), None)


def _counts_rows(title: str, cells: list[str]) -> bool:
    return bool(_ROW_TITLE.fullmatch(title)) and any(
        cells == [str(row) for row in range(first, first + len(cells))] for first in (0, 1)
    )


def _fields(line: str) -> list[str]:
    delimiter = next((each for each in "\t,;" if each in line), None)
    if delimiter is None:
        return [field.strip('"') for field in line.rsplit(None, 1)]
    try:
        fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return [line]
    return [field.strip() for field in (fields if fields[-1] else fields[:-1])]
