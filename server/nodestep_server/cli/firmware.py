"""nodestep-server firmware"""

from __future__ import annotations

import dataclasses
import io
import mmap
from pathlib import Path

import click

from nodestep_proto.support.file_options import Writes
from nodestep_proto.support.files import FileKind, write_file
from nodestep_proto.support.help_pages import Subcommand
from nodestep_proto.support.text import printable
from nodestep_server.cli._contents import ContentOptions, content_options, report
from nodestep_server.firmware.boards import BOARDS

_ELF_MAGIC, _MACH_O_MAGIC = b"\x7fELF", b"\xcf\xfa\xed\xfe"


def _is_our_firmware(data: mmap.mmap) -> bool:
    """Our builds contain the text `board=NAME`. A user's own build of an export does not."""
    facts = (f"board={name}\0".encode() for name in BOARDS)
    return data[:4] in (_ELF_MAGIC, _MACH_O_MAGIC) and any(data.find(each) >= 0 for each in facts)


_FIRMWARE = FileKind("firmware that nodestep built", _is_our_firmware, executable=True)


@click.command(
    "firmware",
    cls=Subcommand,
    example="nodestep-server firmware --board mps2-an386 -o firmware.elf",
)
@click.option(
    "--board",
    required=True,
    type=click.Choice(list(BOARDS)),
    metavar="BOARD",
    help=f"{', '.join(BOARDS)}.",
)
@content_options
@click.option(
    "--frame-bytes",
    default=512,
    type=click.IntRange(64, 16384),
    metavar="N",
    help="The link's longest frame, from 64 to 16384.  [default: 512]",
)
@click.option(
    "-o",
    "--output",
    required=True,
    type=Writes(_FIRMWARE, Path),
    metavar="FILE.elf",
    help="The file to write.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def command(
    board: str, chosen: ContentOptions, frame_bytes: int, output: Path, as_json: bool
) -> None:
    """Build firmware for a known board.

    Without --model it has every kernel, and takes models into its RAM.
    """
    from nodestep_proto.generated import types_pb2 as types
    from nodestep_server.events import Events
    from nodestep_server.firmware.build import build_firmware

    contents = dataclasses.replace(chosen.contents(BOARDS[board].cpu), frame_bytes=frame_bytes)
    events = Events()
    data = build_firmware(BOARDS[board], contents, events)
    write_file(output, _FIRMWARE, data)
    for event in events.take(0):
        if event.kind == types.EVENT_KIND_NOTICE:
            click.echo(printable(event.text), err=True)
    sizes = {"flash_bytes": _flash_bytes(data)} if BOARDS[board].emulator else {}
    report(contents, output, as_json, **sizes)


def _flash_bytes(firmware: bytes) -> int:
    from elftools.elf.elffile import ELFFile

    segments = ELFFile(io.BytesIO(firmware)).iter_segments("PT_LOAD")
    return sum(segment["p_filesz"] for segment in segments)
