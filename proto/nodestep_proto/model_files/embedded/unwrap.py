"""Takes a model out of the file that was given as MODEL, if that file only holds it."""

from __future__ import annotations

from nodestep_proto.errors import ModelError, UsageError
from nodestep_proto.model_files.embedded.choice import choose
from nodestep_proto.model_files.embedded.elf import models_in_elf
from nodestep_proto.model_files.embedded.extent import IDENTIFIER
from nodestep_proto.model_files.embedded.source import (
    SUFFIXES,
    models_in_source,
    require_source_size,
)
from nodestep_proto.model_files.tvm import ELF_MAGIC

_TVM_SYMBOLS = (b"__tvm_", b"TVMBackend", b"TVMAPISetLastError", b"tvmgen_")


def is_source(file: str) -> bool:
    return file.lower().endswith(SUFFIXES)


def unwrap(file: str, data: bytes, choice: str | None) -> bytes:
    """Any other file is returned as it is."""
    if data.startswith(ELF_MAGIC):
        is_tvm = any(symbol in data for symbol in _TVM_SYMBOLS)
        if is_tvm and IDENTIFIER not in data:
            return _whole(file, data, choice)
        models = models_in_elf(data, file)
        if not models and is_tvm:
            return _whole(file, data, choice)
        absent = (
            "is an ELF file with no TFLite model in it, and is not a library of TVM's. If the "
            "program loads its model from elsewhere, give that .tflite file as MODEL"
        )
    elif is_source(file) and data and data[4:8] != IDENTIFIER:
        require_source_size(len(data), file)
        models = models_in_source(data, file)
        absent = (
            "has no array of bytes that holds a TFLite model, as `xxd -i` writes one. If it only "
            "declares the array, give the source file that defines it"
        )
    else:
        return _whole(file, data, choice)
    if not models:
        raise ModelError(f"{file} {absent}")
    return choose(models, file, choice).data


def _whole(file: str, data: bytes, choice: str | None) -> bytes:
    if choice is not None:
        raise UsageError(f"{file} is itself a model, so leave out {':' + choice!r}")
    return data
