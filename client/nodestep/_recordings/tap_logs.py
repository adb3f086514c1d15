"""A log from a file, from standard input, or live from a serial port."""

from __future__ import annotations

import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, unquote

import webencodings

from nodestep._model import Model
from nodestep._recordings.tap_lines import INPUT, Log
from nodestep._rpc.events import notice
from nodestep_proto.errors import LinkError, UsageError

if TYPE_CHECKING:
    import serial

_QUIET_S = 30
_MAX_LINE_LENGTH = 1 << 16
_JUNK_BYTES = 256
_SPARE_RUNS = 4


def read_log(source: str, model: Model, runs: int) -> Log:
    """A serial port is read until `runs` runs have passed from their inputs to their last node."""
    if not source:
        raise UsageError("--log is empty: give a file, a serial port, or - for standard input")
    if source.startswith("serial://"):
        return _listen(source, model, runs)
    try:
        data = sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read the log {source}: {error.strerror}") from error
    log = Log("standard input" if source == "-" else Path(source).name)
    text, _ = webencodings.decode(data, "utf-8")
    # A board that is reset puts NULs on the line.
    for line in re.split(r"\r*\n|\r", text.replace("\0", "")):
        log.add_line(line)
    return log


def _listen(url: str, model: Model, runs: int) -> Log:
    import serial

    device, _, query = url.removeprefix("serial://").partition("?")
    options = dict(parse_qsl(query, keep_blank_values=True))
    baud = options.pop("baud", "115200")
    if options or not baud.isdecimal():
        raise UsageError(f"a log's port is like serial:///dev/ttyACM0?baud=115200, not {url!r}")
    log = Log(unquote(device))
    try:
        with serial.Serial(log.name, int(baud), timeout=0.2) as port:
            notice(f"Listening on {log.name}. Start an inference, or reset the board.")
            _follow(port, log, model, runs)
    except (OSError, ValueError) as error:
        if not log.runs:
            raise LinkError(f"cannot read {log.name}: {error}") from error
        notice(f"Lost {log.name}; judging what came.")
    except KeyboardInterrupt:
        if not log.runs:
            raise
        notice("Interrupted; judging what came.")
    return log


def _follow(port: serial.Serial, log: Log, model: Model, runs: int) -> None:
    last = max((node.index for node in model.nodes if node.outputs), default=0)
    ends = {(INPUT, 0), (last, len(model.nodes[last].outputs) - 1)}
    whole: set[int] = set()
    for line in _lines(port, log):
        log.add_line(line)
        if log.runs and ends <= log.runs[-1].tensors.keys():
            whole.add(len(log.runs))
        if len(whole) == runs:
            return
        # A tap that misses the input or the last node would keep us waiting for ever.
        if len(log.runs) > 2 * len(whole) + _SPARE_RUNS:
            del log.runs[-1]  # It has only just begun.
            notice("Most runs lack their input or their last node; judging what came.")
            return


def _lines(port: serial.Serial, log: Log) -> Iterator[str]:
    """Ends once a tap that had begun has been silent for long."""
    unread, junk, heard_at = "", 0, time.monotonic()
    while not log.runs or time.monotonic() - heard_at <= _QUIET_S:
        data = port.read(port.in_waiting or 1)
        before, junk = junk, junk + sum(byte > 127 or byte == 0 for byte in data)
        if before < _JUNK_BYTES <= junk and not log.runs:
            notice(f"{log.name} sends bytes that are not text: is {port.baudrate} baud right?")
        *lines, unread = re.split(r"[\r\n]", unread + data.replace(b"\0", b"").decode("latin-1"))
        unread = unread[-_MAX_LINE_LENGTH:]
        for line in filter(None, lines):
            yield line
            heard_at = time.monotonic() if "@ns" in line else heard_at
    notice(f"The tap has been silent for {_QUIET_S} s; judging what came.")
