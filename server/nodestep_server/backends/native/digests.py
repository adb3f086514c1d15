"""Learns what a target's tensors hold without moving them."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Sequence

from nodestep_server.backends.native.agent import Record
from nodestep_server.backends.native.runner import Runner
from nodestep_server.c_runtime import lib

_FIXED_REQUEST_BYTES = 5


def execute_expecting(runner: Runner, first: int, expected: Sequence[Sequence[int]]) -> int | None:
    """The first node, from `first` on, whose outputs have other digests. The cursor stays on it."""
    for attempt in runner.attempts():
        with attempt:
            if runner.cursor >= first:
                runner.call(lib.NS_COMMAND_REWIND, False)
            check = _check_on_target if runner.has_command("execute_expecting") else _check_here
            differing = check(runner, first, expected)
    return differing


def _check_on_target(runner: Runner, first: int, expected: Sequence[Sequence[int]]) -> int | None:
    digests = [zlib.crc32(_words(outputs)) for outputs in expected]
    step = _words_per_request(runner)
    for start in range(0, len(digests), step):
        payload = _words(digests[start : start + step])
        for kind, body in runner.call_with(
            payload, lib.NS_COMMAND_EXECUTE_EXPECTING, first + start
        ):
            if kind == lib.NS_RECORD_NODE:
                return int(struct.unpack_from("<i", body)[0])
    return None


def _check_here(runner: Runner, first: int, expected: Sequence[Sequence[int]]) -> int | None:
    """A node at a time, since a tensor that differs must be read before its memory is reused."""
    for node, outputs in enumerate(expected, first):
        records = runner.call(lib.NS_COMMAND_EXECUTE, node, node, lib.NS_EXECUTE_DIGESTS, 0)
        if [crc for _, crc in digests_in(records)] != list(outputs):
            return node
    return None


def digest_tensors(runner: Runner, tensors: Sequence[int]) -> list[int]:
    for attempt in runner.attempts():
        with attempt:
            digests: list[int] = []
            step = _words_per_request(runner)
            for start in range(0, len(tensors), step):
                payload = _words(tensors[start : start + step])
                records = runner.call_with(payload, lib.NS_COMMAND_DIGEST_TENSORS)
                digests += [crc for _, crc in digests_in(records)]
    return digests


def digests_in(records: Sequence[Record]) -> list[tuple[int, int]]:
    """Each tensor's id, with its digest."""
    return [
        struct.unpack_from("<iI", body) for kind, body in records if kind == lib.NS_RECORD_DIGEST
    ]


def _words(values: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(values)}I", *values)


def _words_per_request(runner: Runner) -> int:
    return (runner.agent.channel.max_request_bytes - _FIXED_REQUEST_BYTES) // 4
