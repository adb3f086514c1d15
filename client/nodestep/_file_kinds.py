"""The kinds of file that the client writes, and how an earlier one of each is recognized."""

import mmap

from nodestep_proto.support.files import FileKind, starting_with

_BOM = rb"(\xef\xbb\xbf)?"


def _is_benchmark(data: mmap.mmap) -> bool:
    """Also one that was reformatted, or that PowerShell saved from `--json` in UTF-16."""
    start = data[: 1 << 16].replace(b"\0", b"")
    return b"{" in start[:16] and b'"nodestep-bench"' in start


ARRAY = FileKind("a NumPy array", starting_with(rb"\x93NUMPY"))
BENCHMARK = FileKind("a saved benchmark", _is_benchmark)
# A ZIP file has the name of its first member at byte 30.
DUMP = FileKind("a dump of nodestep's", starting_with(rb"PK\x03\x04.{26}nodestep\.npy"))
PAGE = FileKind(
    "a page of nodestep's",
    starting_with(rb'<!DOCTYPE html>.{0,1000}<meta name="generator" content="nodestep '),
)
TIMES_CSV = FileKind(
    "a table of node times",
    starting_with(_BOM + rb'[^\n]{0,200}"index","name","op","kernel",[^\n]*"median_seconds"'),
)
TRACE = FileKind("a trace of nodestep's", starting_with(rb'\{"traceEvents": \[\{"ph": "M", '))
