"""Tells what kind of file an input is, by its content first and then by its name."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from nodestep._inputs.content import Content, Shaped
from nodestep._inputs.numpy_files import NPY_MAGIC, ZIP_MAGIC, open_arrays
from nodestep._inputs.raw import Raw
from nodestep._inputs.sounds import Sound
from nodestep._inputs.source import MAX_FILE_BYTES, Source
from nodestep_proto.errors import UsageError
from nodestep_proto.support.extras import require_module

Contents = dict[str | None, Content]
"""By name. A file that holds one thing, without a name, has the key None."""

_RAW = (".bin", ".raw")
_IMAGES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
_C_SOURCES = (".h", ".hpp", ".c", ".cc", ".cpp", ".inc")
_IMAGE_MAGIC = (b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff", b"GIF8")
_TABLES = (".csv", ".tsv", ".json", ".py")
SAMPLE_SUFFIXES = (*_RAW, *_IMAGES, ".npy", ".npz", ".pb", ".wav", ".csv", ".txt", ".h")


def read_file(source: Source) -> Contents:
    path, suffix, start = source.path, source.path.suffix.lower(), source.read(0, 12)
    if not start:
        raise UsageError(f"{path} is empty")
    # Raw data can begin with anything, so only the .npy signature overrides its suffix.
    if suffix in _RAW and not start.startswith(NPY_MAGIC):
        return {None: Raw(source)}
    if suffix in (".npy", ".npz") or start.startswith((NPY_MAGIC, ZIP_MAGIC)):
        return {name: Shaped(each.view, each.stream) for name, each in open_arrays(source).items()}
    if suffix == ".pb":
        return _parse_tensor_proto(path, source.read_whole(MAX_FILE_BYTES))
    if suffix in _IMAGES or start.startswith(_IMAGE_MAGIC):
        from nodestep._inputs.images import Picture

        return {None: Picture(source.read_whole(MAX_FILE_BYTES))}
    if suffix == ".wav" or (start.startswith(b"RIFF") and start.endswith(b"WAVE")):
        return {None: Sound(source.read_whole(MAX_FILE_BYTES))}

    from nodestep._inputs.c_arrays import looks_like_c, parse_c_arrays
    from nodestep._inputs.captures import Capture, has_tool_marks, looks_like_capture
    from nodestep._inputs.python_arrays import bare_lists, has_lists
    from nodestep._inputs.tables import Table
    from nodestep._inputs.text import read_lines, read_text, take_head

    head = read_text(source) if suffix in _C_SOURCES else "\n".join(take_head(read_lines(source)))
    if suffix not in _C_SOURCES and has_tool_marks(head.splitlines()):
        return {None: Capture.of(read_text(source).splitlines())}
    # gdb's and OpenOCD's dumps start with 0x, as a bare C array does.
    if looks_like_c(head) and not re.match(r"\s*0x\w+( <.*>)?(:|  )", head):
        return dict(parse_c_arrays(path, read_text(source)))
    if has_lists(head):
        return {None: Table(bare_lists(read_text(source)).splitlines)}
    if suffix not in _TABLES and looks_like_capture(head.splitlines()):
        return {None: Capture.of(read_text(source).splitlines())}
    return {None: Table(lambda: read_lines(source))}


def _parse_tensor_proto(path: Path, data: bytes) -> Contents:
    require_module("onnx", f"reading {path}")
    import onnx
    from google.protobuf.message import DecodeError

    try:
        tensor = onnx.TensorProto.FromString(data)
        if tensor.data_location == tensor.EXTERNAL:
            raise ValueError("its data is in another file")
        if min(tensor.dims, default=0) < 0:
            raise ValueError("it has a negative dimension")
        array = np.asarray(onnx.numpy_helper.to_array(tensor))
    except (DecodeError, ValueError, TypeError, KeyError, OverflowError) as error:
        raise UsageError(f"{path} is not an ONNX tensor that can be read: {error}") from error
    name = tensor.name if isinstance(tensor.name, str) else None
    return {name or None: Shaped(lambda: array)}
