"""Options that write a result to files."""

from __future__ import annotations

import os
from dataclasses import dataclass

import click

from nodestep._file_kinds import PAGE, TIMES_CSV, TRACE
from nodestep_proto.support.file_options import Reads, Writes, write_result
from nodestep_proto.support.option_groups import option_group

AGAINST = Reads(paths=lambda value: filter(os.path.isfile, [value]))
"""Protects a file but not a folder, so that a report can be written into a TVM dump's folder."""


@dataclass(frozen=True)
class ReportFiles:
    html: str | None
    chrome_trace: str | None
    csv: str | None


html_option = click.option(
    "--html", type=Writes(PAGE), help="Write a report that opens in a browser."
)

report_file_options = option_group(
    "reports",
    ReportFiles,
    html_option,
    click.option("--chrome-trace", type=Writes(TRACE), help="Write the node times for Perfetto."),
    click.option("--csv", type=Writes(TIMES_CSV), help="Write the node times for a spreadsheet."),
)


def write_text(path: str, text: str) -> None:
    write_result(path, text.encode(errors="backslashreplace"))


def write_csv(path: str, text: str) -> None:
    """Excel reads UTF-8 only after a byte order mark, so one is added unless the text is ASCII."""
    write_text(path, text if text.isascii() else "\ufeff" + text)
