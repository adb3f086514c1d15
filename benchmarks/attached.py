"""What a probe's round trips add to a comparison that finds every node exact.

Run: python benchmarks/attached.py

A proxy holds back each packet. The time runs from opening the session to leaving the program.
"""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from rows import MODELS, Row, show

import nodestep
from support.micro_firmware import build_micro_firmware, running_micro_firmware
from support.micro_process import running_micro
from support.servers import running_server
from support.stub_proxy import StubProxy

MODEL = MODELS / "vww_96_int8.tflite"
IMAGE = np.random.default_rng(0).integers(-128, 128, (1, 96, 96, 3), np.int8)
LATENCY_S, LIMIT_S = 0.002, 3


def clear(name: str, stub_url: str, elf: Path) -> Row:
    with (
        StubProxy(stub_url, latency_s=LATENCY_S, breakpoints=1) as proxy,
        running_server("--target", proxy.url, "--elf", elf) as server,
        nodestep.open(MODEL, kernels="reference") as reference,
    ):
        started = time.perf_counter()
        with nodestep.open(MODEL, server.url) as session:
            comparison = nodestep.compare(session, reference)
        seconds = time.perf_counter() - started - proxy.running_s
    assert {each.verdict for each in comparison.nodes} == {"exact"}
    detail = f"{len(proxy.requests)} packets; the target ran for {proxy.running_s:.2f} s more"
    return Row(f"vww {name}: seconds beyond compute", seconds, LIMIT_S, detail)


def measure() -> Iterator[Row]:
    with running_micro(MODEL, [[IMAGE]]) as process:
        yield clear("with qCRC", process.url, process.elf)
    with tempfile.TemporaryDirectory() as folder:
        elf = build_micro_firmware("mps2-an386", Path(folder, "firmware.elf"), MODEL, [IMAGE])
        with running_micro_firmware("mps2-an386", elf) as board:
            yield clear("without qCRC", board.url, elf)


if __name__ == "__main__":
    show(measure())
