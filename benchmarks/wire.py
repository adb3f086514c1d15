"""What debugging costs beyond compute, against a bare grpcio echo between two Python processes.

Run: python benchmarks/wire.py
"""

import compileall
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import numpy as np
from rows import MODELS, ROOT, Row, show

import nodestep
from support.graphs import chain
from support.servers import running_server

NODES, MEBIBYTES, ROUNDS = 300, 64, 21


def serve_echo() -> None:
    chunk = bytes(1 << 20)
    handlers = {
        "Unary": grpc.unary_unary_rpc_method_handler(lambda request, _: request),
        "Stream": grpc.unary_stream_rpc_method_handler(lambda *_: iter([chunk] * MEBIBYTES)),
    }
    server = grpc.server(
        ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler("Echo", handlers)]
    )
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(port, flush=True)
    threading.Event().wait()


@contextmanager
def echo_channel() -> Iterator[grpc.Channel]:
    with subprocess.Popen([sys.executable, __file__, "echo"], stdout=subprocess.PIPE) as server:
        try:
            with grpc.insecure_channel(f"127.0.0.1:{int(server.stdout.readline())}") as channel:
                yield channel
        finally:
            server.kill()


def interleaved(*jobs: Callable[[], object]) -> list[float]:
    """The median seconds of each job, taking turns so that noise falls on all alike."""
    times: list[list[float]] = [[] for _ in jobs]
    for _ in range(ROUNDS + 1):
        for job, taken in zip(jobs, times, strict=True):
            started = time.perf_counter()
            job()
            taken.append(time.perf_counter() - started)
    return [statistics.median(taken[1:]) for taken in times]


def measure_stepping(url: str, echo: grpc.Channel) -> list[Row]:
    unary = echo.unary_unary("/Echo/Unary")
    with nodestep.open(chain(NODES, 64), url) as session:
        session.set_input(0, np.zeros((1, 64), np.float32))
        compute = session.benchmark().median
        bare, trace, step = interleaved(
            lambda: [unary(b"x") for _ in range(NODES)],
            lambda: list(session.trace()),
            lambda: [session.debug_get_output(node) for node in range(NODES)],
        )
    return [
        Row(
            name,
            (ours - compute) / bare,
            limit,
            f"{(ours - compute) / NODES * 1e6:.0f} us; bare {bare / NODES * 1e6:.0f} us",
        )
        for name, ours, limit in [
            ("trace, per node / bare call", trace, 0.2),
            ("debug_get_output / bare call", step, 1.6),
        ]
    ]


def measure_reading(url: str, echo: grpc.Channel) -> Row:
    stream, x = echo.unary_stream("/Echo/Stream"), np.ones((1, MEBIBYTES << 18), np.float32)
    with nodestep.open(chain(1, x.size), url) as session:
        session.run([x])
        bare, ours = interleaved(
            lambda: sum(map(len, stream(b""))), lambda: session.get_node_output(0)
        )
    return Row(
        "reading 64 MiB / bare stream",
        ours / bare,
        2,
        f"{ours * 1e3:.0f} ms; bare {bare * 1e3:.0f} ms",
    )


def measure_start() -> Row:
    # Compile the modules as an installation does, since a checkout may have no bytecode.
    for package in ("client", "proto", "server"):
        compileall.compile_dir(ROOT / package, quiet=1)

    def process(*arguments: object) -> Callable[[], object]:
        command = [sys.executable, *map(str, arguments)]
        return lambda: subprocess.run(command, check=True, capture_output=True)

    bare, ours = interleaved(
        process("-c", "import numpy, grpc"),
        process("-m", "nodestep", "run", MODELS / "kws_ref_model.tflite"),
    )
    return Row(
        "nodestep run / importing numpy and grpc",
        ours / bare,
        3,
        f"{ours * 1e3:.0f} ms; bare {bare * 1e3:.0f} ms",
    )


def measure() -> list[Row]:
    with running_server() as server, echo_channel() as echo:
        rows = [*measure_stepping(server.url, echo), measure_reading(server.url, echo)]
    return [*rows, measure_start()]


if __name__ == "__main__":
    if sys.argv[1:] == ["echo"]:
        serve_echo()
    show(measure())
