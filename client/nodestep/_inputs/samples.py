"""Matches files to a model's inputs, for one sample or a whole data set."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from pathlib import Path

from nodestep._inputs.content import Batch, Content, Reading, Wanted
from nodestep._inputs.conversion import Conversion
from nodestep._inputs.data_set import DataSet, Origin
from nodestep._inputs.data_set import Sample as Sample
from nodestep._inputs.files import SAMPLE_SUFFIXES, Contents, read_file
from nodestep._inputs.labelled_sets import (
    LabelledFile,
    default_array,
    paired_arrays,
    read_file_list,
)
from nodestep._inputs.numpy_files import ZIP_MAGIC, ArrayFile, open_arrays
from nodestep._inputs.pixel_arrays import are_pixels, read_pixel_array
from nodestep._inputs.sounds import Sound
from nodestep._inputs.source import Source
from nodestep._model import Array, Model
from nodestep._reports.tensor_names import position_among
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
            "takes one. `compare` and `validate` take data sets, as does `run --stream`"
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
    if len(given) == 1 and (labelled := _labelled_files(model, given[0], conversion)):
        return labelled
    if any(os.path.isdir(path) for _, path in given):
        return _folders(model, given, conversion)
    batches = _read_batches(model, given, conversion)
    name, several = given[0][1].name, batches[0].count(2) > 1
    return Origin(
        lambda index: f"{name}[{index}]" if several else name,
        lambda index: [batch.read(index) for batch in batches],
        batches[0].count,
        labels=_label_array(model, *given[0]) if len(given) == 1 else None,
    )


def _labelled_files(model: Model, given: _Argument, conversion: Conversion) -> Origin | None:
    name, path = given
    is_folder = os.path.isdir(path)
    files = _class_folders(model, path) if is_folder else read_file_list(path)
    if not files:
        return None
    root = path if is_folder else path.parent
    return Origin(
        lambda index: files[index].name,
        lambda index: _read_one(model, [(name, root / files[index].name)], conversion),
        lambda _: len(files),
        is_folder,
        [file.label for file in files],
    )


def _class_folders(model: Model, root: Path) -> list[LabelledFile] | None:
    """Subfolders are classes if any has more files than one sample needs.

    The classes take turns, so that the first samples stand for them all.
    """
    folders = [name for name in _entries(root) if os.path.isdir(root / name)]
    if len(model.inputs) != 1:
        return None
    classes = [
        [LabelledFile(f"{folder}/{name}", folder) for name in _entries(root / folder)]
        for folder in folders
    ]
    files = [file for turn in zip_longest(*classes) for file in turn if file]
    if len(files) == len(folders):
        return None
    # Notes and lists may lie beside the classes, but a sample there would be left out.
    beside = (name for name in _entries(root) if not name.lower().endswith((".txt", ".csv")))
    if loose := next((name for name in beside if name.lower().endswith(SAMPLE_SUFFIXES)), None):
        raise UsageError(f"{root} holds folders of classes, and {loose} is in none: move it")
    if nested := next((file for file in files if os.path.isdir(root / file.name)), None):
        raise UsageError(
            f"{root / nested.name} is a folder, where a class's samples were expected. Give the "
            f"folder that holds the classes, such as {root / nested.label}"
        )
    return files


def _label_array(model: Model, name: str | None, path: Path) -> ArrayFile | None:
    if len(model.inputs) != 1 or name in model.input_names.keys or not path.is_file():
        return None
    if path.suffix.lower() in (".bin", ".raw") or Source(path).read(0, 4) != ZIP_MAGIC:
        return None
    arrays = open_arrays(Source(path))
    answers = paired_arrays(arrays).get(name or default_array(arrays) or "")
    return arrays[answers] if answers else None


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
        for index, content in _assign(model, name, path, read_file(Source.of(path)), conversion):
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
    contents = [named[index][1] for index in range(len(model.inputs))]
    if conversion.audio and not any(isinstance(each, Sound) for each in contents):
        raise UsageError("--audio is for WAV files; none was given")
    has_image = any(each.is_image for each in contents)

    batches, has_pixels = [], has_image
    for index, (info, content) in enumerate(zip(model.inputs, contents, strict=True)):
        wanted_input = Wanted(index, info, str(named[index][0]), conversion)
        # Beside an image file, the options are for that alone.
        if not content.is_image and (
            has_image or not (wanted_input.takes_image or len(contents) == 1)
        ):
            batches.append(content.batch(replace(wanted_input, allows_pixels=False)))
        elif not has_image and are_pixels(content, wanted_input):
            batches.append(read_pixel_array(content, wanted_input))
            has_pixels = True
        else:
            batches.append(content.batch(wanted_input))
    if conversion.concerns_images and not has_pixels:
        raise UsageError("--pixels and the other options for images were given, but no image")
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
    model: Model, name: str | None, path: Path, contents: Contents, conversion: Conversion
) -> list[tuple[int | None, Content]]:
    keys = model.input_names.keys
    if "input:0" in contents:  # A dump.
        contents = {key: contents[key] for key in contents if key and key.startswith("input:")}
    known = {f"input:{index}": index for index in range(len(keys))}
    known |= {key: index for index, key in enumerate(keys)}
    if name is not None and name not in (*keys, *contents) and not name.isdecimal():
        position = position_among(model, model.inputs, name)
        name = name if position is None else keys[position]
    held = ", ".join(map(repr, list(contents)[:8]))
    if len(contents) > 8:
        held += ", ..."

    if name is not None and name not in keys:
        whole = contents.get(None)
        if picked := whole.part(name) if whole else contents.get(name):
            return [(known.get(name), picked)]
    example = partial(_example, model, path, contents, conversion)
    if name is not None and len(contents) > 1 and name not in keys and not name.isdecimal():
        raise UsageError(
            f"{path} holds {held}, and {name!r} is neither one of those nor an input. Pick one, "
            f"as with -i {example()}"
        )
    if name is not None:
        index = model.input_names.index(
            int(name) if name.isdecimal() and name not in keys else name
        )
        matches = [each for key, each in contents.items() if key and known.get(key) == index]
        if len(contents) != 1 and not matches:
            raise UsageError(
                f"{path} holds {held}, and none is named {keys[index]!r}. Pick one by its own "
                f"name, as with -i {example()}"
            )
        content = (matches or list(contents.values()))[0]
        return [(index, content.part(name) or content)]
    if all(key in known for key in contents):
        return [(known[key], each) for key, each in contents.items() if key]
    if len(contents) == 1 or list(contents) == [f"arr_{index}" for index in range(len(contents))]:
        return [(None, each) for each in contents.values()]
    if len(keys) == 1 and (chosen := default_array(contents)):
        conversion.say(str(path), f"took the inputs from {chosen!r}")
        return [(None, contents[chosen])]
    raise UsageError(
        f"{path} holds {held}, but the model's inputs are {', '.join(map(repr, keys))}. Pick an "
        f"array for each input, in order, as with -i {example()}"
    )


def _example(model: Model, path: Path, contents: Contents, conversion: Conversion) -> str:
    """An argument that picks an array, and if possible one that suits the first input."""

    def suits(content: Content) -> bool:
        wanted = Wanted(0, model.inputs[0], str(path), conversion, is_quiet=True)
        read = read_pixel_array if are_pixels(content, wanted) else type(content).batch
        try:
            read(content, wanted)
        except UsageError:
            return False
        return True

    suitable = (name for name, content in contents.items() if model.inputs and suits(content))
    return shlex.quote(f"{next(suitable, next(iter(contents), ''))}={path}")
