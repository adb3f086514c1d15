"""What a trace and an upload cost on a board's link: bytes on the wire, and time on a slow line.

Run: python benchmarks/link.py

The board is the posix port, so that computing takes next to no time. A proxy paces the line.
"""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rows import MODELS, Row, show

import nodestep
from nodestep_server.c_runtime import lib
from nodestep_server.compiler import compile_model
from nodestep_server.lowering.tuning import Machine
from nodestep_server.model.bundle import Bundle
from nodestep_server.model.options import ModelOptions
from support.agents import greeted_agent
from support.boards import build_firmware, random_inputs, running_board, traced
from support.link_proxy import LinkProxy

BAUD, LATENCY_S, BITS_PER_BYTE = 115_200, 0.016, 10
NOISE = 1 / 200


class Traffic(NamedTuple):
    tensor_bytes: int
    to_board: int
    from_board: int
    seconds: float


def trace(name: str, pack: str = "on", error_rate: float = 0) -> Traffic:
    model = MODELS / f"{name}.tflite"
    with tempfile.TemporaryDirectory() as folder:
        elf = build_firmware("posix", Path(folder, "firmware"), "--model", model)
        with (
            running_board("posix", elf) as board,
            LinkProxy(board.url, baud=BAUD, latency_s=LATENCY_S, error_rate=error_rate) as proxy,
            nodestep.open(model, f"{proxy.url}?pack={pack}") as session,
        ):
            inputs = random_inputs(session)
            sent, received, started = proxy.to_board, proxy.from_board, time.perf_counter()
            outputs = traced(session, inputs)
            seconds = time.perf_counter() - started
            with nodestep.open(model) as local:
                if outputs != traced(local, inputs):
                    raise SystemExit(f"the trace of {name} differs from that of `local`")
            tensors = sum(len(output) for node in outputs for output in node)
            return Traffic(tensors, proxy.to_board - sent, proxy.from_board - received, seconds)


def upload(name: str) -> Row:
    """Against the time of the image's own bytes, so the frames' overhead counts as a cost."""
    model, options = MODELS / f"{name}.tflite", ModelOptions()
    image = compile_model(Bundle({model.name: model.read_bytes()}), options, Machine()).image
    with tempfile.TemporaryDirectory() as folder:
        elf = build_firmware("posix", Path(folder, "firmware"), "--arena", "512K")
        with (
            running_board("posix", elf) as board,
            LinkProxy(board.url, baud=BAUD, latency_s=LATENCY_S) as proxy,
            greeted_agent(proxy.url) as agent,
        ):
            started = time.perf_counter()
            agent.write(lib.NS_COMMAND_UPLOAD, data=image)
            seconds = time.perf_counter() - started
    line_s = len(image) * BITS_PER_BYTE / BAUD
    detail = f"{len(image):,} B in {seconds:.2f} s"
    return Row("kws upload: time / line time", seconds / line_s, 1.15, detail)


def noisy_trace(clean: Traffic) -> Row:
    noisy = trace("kws_ref_model", error_rate=NOISE)
    detail = f"{noisy.from_board:,} B in {noisy.seconds:.2f} s; clean {clean.seconds:.2f} s"
    return Row(
        "kws trace, 1 bad byte in 200: time / clean", noisy.seconds / clean.seconds, 2.5, detail
    )


def measure() -> Iterator[Row]:
    yield upload("kws_ref_model")
    for pack in ("on", "off"):
        kws = trace("kws_ref_model", pack)
        moved = kws.to_board + kws.from_board
        name, detail = f"kws trace, pack={pack}", f"{moved:,} B for {kws.tensor_bytes:,}"
        yield Row(f"{name}: bytes both ways / tensors'", moved / kws.tensor_bytes, 1.05, detail)
        line_s = moved * BITS_PER_BYTE / BAUD
        yield Row(f"{name}: time / line time", kws.seconds / line_s, 1.15, f"{kws.seconds:.2f} s")
        if pack == "on":
            yield noisy_trace(kws)
    vww = trace("vww_96_int8")
    detail = f"{vww.from_board:,} B for {vww.tensor_bytes:,}, in {vww.seconds:.1f} s"
    yield Row("vww trace: bytes sent / tensors'", vww.from_board / vww.tensor_bytes, 0.75, detail)


if __name__ == "__main__":
    show(measure())
