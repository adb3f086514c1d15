"""Finds the TFLite models in a program, a shared library or an object file."""

from __future__ import annotations

import io
from collections.abc import Iterator
from typing import Any, NamedTuple

from nodestep_proto.errors import ModelError
from nodestep_proto.model_files.embedded.choice import EmbeddedModel
from nodestep_proto.model_files.embedded.extent import IDENTIFIER, Verifier

_IDENTIFIER_OFFSET = 4
_SHF_ALLOC = 2


class _Region(NamedTuple):
    """A part of the file that is loaded into memory."""

    offset: int
    size: int
    address: int | None


def models_in_elf(data: bytes, file: str) -> list[EmbeddedModel]:
    from elftools.elf.elffile import ELFFile

    try:
        return _models(ELFFile(io.BytesIO(data)), data)  # type: ignore[no-untyped-call,unused-ignore]
    except ModelError as error:
        raise ModelError(f"{file}: {error}") from None
    except Exception as error:  # pyelftools has no one error for a file that it cannot read.
        raise ModelError(f"the ELF file {file} is truncated or damaged: {error}") from None


def _models(elf: Any, data: bytes) -> list[EmbeddedModel]:
    found = list(_search(data, _regions(elf, len(data))))
    arrays = _arrays(elf, {offset for offset, _, _ in found}) if found else {}
    models: dict[str, EmbeddedModel] = {}
    for offset, length, region in found:
        address = None if region.address is None else region.address + offset - region.offset
        place = hex(offset if address is None else address)
        name, size = arrays.get(offset, (place, 0))
        # An array also holds the padding or metadata that followed the flatbuffer in its file.
        if length < size <= region.offset + region.size - offset:
            length = size
        name = f"{name}@{place}" if name in models else name
        models[name] = EmbeddedModel(name, data[offset : offset + length], address)
    return list(models.values())


def _regions(elf: Any, file_bytes: int) -> list[_Region]:
    if elf["e_type"] == "ET_REL":
        regions = [
            _Region(each["sh_offset"], each["sh_size"], None)
            for each in elf.iter_sections("SHT_PROGBITS")
            if each["sh_flags"] & _SHF_ALLOC
        ]
    else:
        regions = [
            _Region(each["p_offset"], each["p_filesz"], each["p_vaddr"])
            for each in elf.iter_segments("PT_LOAD")
        ]
    end = max((each.offset + each.size for each in regions if each.size), default=0)
    if end > file_bytes:
        raise ModelError(f"it is truncated: it has {file_bytes:,} bytes of at least {end:,}")
    return sorted(regions, key=lambda each: each.offset)


def _search(data: bytes, regions: list[_Region]) -> Iterator[tuple[int, int, _Region]]:
    """The offset and length of each model. The identifier also occurs in code, and by chance."""
    verifier, searched = Verifier(len(data)), 0
    for region in regions:
        start, end = max(region.offset, searched), region.offset + region.size
        while (hit := data.find(IDENTIFIER, start + _IDENTIFIER_OFFSET, end)) >= 0:
            start = hit - _IDENTIFIER_OFFSET
            if length := verifier.model_bytes(memoryview(data)[start:end]):
                yield start, length, region
            start += length or 1
        searched = max(searched, end)


def _arrays(elf: Any, offsets: set[int]) -> dict[int, tuple[str, int]]:
    """The name and size of the largest symbol at each of these offsets in the file."""
    sections = list(elf.iter_sections())
    arrays: dict[int, tuple[str, int]] = {}
    tables = {each["sh_type"]: each for each in sections}
    table = tables.get("SHT_SYMTAB", tables.get("SHT_DYNSYM"))
    for symbol in table.iter_symbols() if table is not None else ():
        index, size = symbol["st_shndx"], symbol["st_size"]
        # Arm's markers of code and data start with a dollar sign.
        if not isinstance(index, int) or symbol.name[:1] in ("", "$", "."):
            continue
        section = sections[index]
        offset = section["sh_offset"] + symbol["st_value"] - section["sh_addr"]
        is_largest = offset not in arrays or size > arrays[offset][1]
        if offset in offsets and section["sh_type"] == "SHT_PROGBITS" and is_largest:
            arrays[offset] = symbol.name, size
    return arrays
