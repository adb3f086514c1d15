"""Matches files to a model's inputs, for one sample or a whole data set."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from nodestep._inputs.content import Batch, Content, Reading, Wanted
from nodestep._inputs.conversion import Conversion
from nodestep._inputs.data_set import DataSet, Origin
from nodestep._inputs.data_set import Sample as Sample
from nodestep._inputs.files import Contents, read_file
from nodestep._inputs.source import Source
from nodestep._model import Array, Model
from nodestep_proto.errors import UsageError

_NOT_SAMPLES = re.compile(r"\..*|thumbs\.db|desktop\.ini|__MACOSX|output_\d+\.pb", re.IGNORECASE)

_Argument = tuple[str | None, Path]
"""The input's name, if one was given, and the path."""


def load_samples(
    model: Model,
    arguments: Sequence[str],
    conversion: Conversion | None = None,
    limit: int | None = None,
) -> DataSet:
    """Each argument is PATH or NAME=PATH. Samples past `limit` are not read.

    A file holds one sample, or several along a batch axis. A folder holds a file for each sample,
    or a folder for each with a file for each input.
    """
    return DataSet(_origin(model, arguments, conversion or Conversion()), limit)


def load_inputs(
    model: Model, arguments: Sequence[str], conversion: Conversion | None = None
) -> list[Array]:
    """One value for each input."""
    origin = _origin(model, arguments, conversion or Conversion())
    if (count := origin.count(None)) != 1:
        origin.read(0)  # A bad value may be why there seem to be several.
        wanted = ", ".join(map(str, model.inputs))
        raise UsageError(
            f"{', '.join(arguments)} holds {count:,} samples of {wanted}, but this command "
            "takes one. `compare` and `validate` take data sets"
        )
    return DataSet(origin, 1)[0].inputs


def _origin(model: Model, arguments: Sequence[str], conversion: Conversion) -> Origin:
    if conversion.quantize and not any(info.quantization for info in model.inputs):
        raise UsageError("--quantize was given, but no input of the model is quantized")
    if conversion.quantize and conversion.stored:
        raise UsageError("give --quantize for real values or --stored for stored ones, not both")
    if conversion.no_antialias and not conversion.resize:
        raise UsageError("--no-antialias applies to resizing: add --resize stretch or crop")
    given = [_split(argument) for argument in arguments]
    if any(os.path.isdir(path) for _, path in given):
        return _folders(model, given, conversion)
    batches = _read_batches(model, given, conversion)
    name, several = given[0][1].name, batches[0].count(2) > 1
    return Origin(
        lambda index: f"{name}[{index}]" if several else name,
        lambda index: [batch.read(index) for batch in batches],
        batches[0].count,
    )


def _folders(model: Model, given: list[_Argument], conversion: Conversion) -> Origin:
    listings = [_entries(path) if os.path.isdir(path) else None for _, path in given]
    names, *others = [listing for listing in listings if listing]
    if any([Path(n).stem for n in other] != [Path(n).stem for n in names] for other in others):
        raise UsageError("the folders must hold files of the same names, one for each sample")

    def read(index: int) -> list[Reading]:
        paths = [
            (name, path / listing[index] if listing else path)
            for (name, path), listing in zip(given, listings, strict=True)
        ]
        return _read_one(model, paths, conversion)

    return Origin(names.__getitem__, read, lambda _: len(names), is_folder=True)


def _read_one(model: Model, given: list[_Argument], conversion: Conversion) -> list[Reading]:
    files = [
        (name, file)
        for name, path in given
        for file in ([path / each for each in _entries(path)] if path.is_dir() else [path])
    ]
    batches = _read_batches(model, files, conversion)
    if (count := batches[0].count(None)) != 1:
        raise UsageError(f"{given[0][1]} holds {count} samples, but a folder takes one per file")
    return [batch.read(0) for batch in batches]


def _entries(folder: Path) -> list[str]:
    try:
        names = [name for name in os.listdir(folder) if not _NOT_SAMPLES.fullmatch(name)]
    except OSError as error:
        raise UsageError(f"cannot read the folder {folder}: {error.strerror}") from error
    if not names:
        raise UsageError(f"the folder {folder} is empty")
    return sorted(names, key=numeric_order)


def numeric_order(name: str) -> tuple[str, str]:
    """The order in which people number files: 2 before 10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name), name


def _read_batches(model: Model, given: list[_Argument], conversion: Conversion) -> list[Batch]:
    """Contents without a name take the free inputs, in order."""
    named: dict[int, tuple[Path, Content]] = {}
    unnamed: list[tuple[Path, Content]] = []
    for name, path in given:
        for index, content in _assign(model, name, path, read_file(Source.of(path))):
            if index is None:
                unnamed.append((path, content))
            elif index in named:
                raise UsageError(f"input {index} is given twice: by {named[index][0]} and {path}")
            else:
                named[index] = path, content

    free = [index for index in range(len(model.inputs)) if index not in named]
    if len(unnamed) > len(free):
        count = len(named) + len(unnamed)
        raise UsageError(f"{count} inputs were given, but the model has {len(model.inputs)}")
    if missing := free[len(unnamed) :]:
        wanted = ", ".join(f"{model.input_names.keys[i]!r} ({model.inputs[i]})" for i in missing)
        raise UsageError(f"no value was given for input {wanted}: add -i NAME=FILE")
    named.update(zip(free, unnamed, strict=True))
    if conversion.concerns_images and not any(each.is_image for _, each in named.values()):
        raise UsageError(
            "--resize, --layout, --pixels, --bgr and --background are for images; none was given"
        )

    batches = [
        named[index][1].batch(Wanted(index, info, str(named[index][0]), conversion))
        for index, info in enumerate(model.inputs)
    ]
    totals = [batch.count(None) for batch in batches] if len(batches) > 1 else []
    if len(set(totals)) > 1:
        counts = ", ".join(f"{total} for input {index}" for index, total in enumerate(totals))
        raise UsageError(f"the inputs have different numbers of samples: {counts}")
    return batches


def _split(argument: str) -> _Argument:
    """Both a name and a path may contain "=", so a split that finds a file wins."""
    if "=" not in argument or os.path.exists(argument):
        return None, Path(os.path.expanduser(argument))
    splits = [
        (argument[:position], Path(os.path.expanduser(argument[position + 1 :])))
        for position, char in enumerate(argument)
        if char == "="
    ]
    return next((split for split in splits if os.path.exists(split[1])), splits[0])


def _assign(
    model: Model, name: str | None, path: Path, contents: Contents
) -> list[tuple[int | None, Content]]:
    keys = model.input_names.keys
    if "input:0" in contents:  # A dump.
        contents = {key: contents[key] for key in contents if key and key.startswith("input:")}
    known = {f"input:{index}": index for index in range(len(keys))}
    known |= {key: index for index, key in enumerate(keys)}
    held = ", ".join(map(repr, list(contents)[:8]))
    if len(contents) > 8:
        held += ", ..."

    if name is not None:
        index = model.input_names.index(
            int(name) if name.isdecimal() and name not in keys else name
        )
        matches = [each for key, each in contents.items() if key and known.get(key) == index]
        if len(contents) != 1 and not matches:
            raise UsageError(f"{path} holds {held}, and none is named {keys[index]!r}")
        return [(index, (matches or list(contents.values()))[0])]
    if all(key in known for key in contents):
        return [(known[key], each) for key, each in contents.items() if key]
    if len(contents) == 1 or list(contents) == [f"arr_{index}" for index in range(len(contents))]:
        return [(None, each) for each in contents.values()]
    raise UsageError(
        f"{path} holds {held}, but the model's inputs are {', '.join(map(repr, keys))}. Name the "
        "arrays after them, or pick one with -i NAME=FILE"
    )
