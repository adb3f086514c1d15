"""What a second board saves `validate`. Run: python benchmarks/lab.py

The boards are the posix port behind lines of 115,200 baud, so they mostly wait on their links.
Times are those of the whole command, with its start-up.
"""

import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from link import BAUD, LATENCY_S
from rows import MODELS, Row, show

from support.boards import build_firmware, running_board
from support.dask_cluster import running_cluster
from support.link_proxy import LinkProxy
from support.servers import run_command

MODEL = MODELS / "kws_ref_model.tflite"
SAMPLES = 300


def seconds(*options: str) -> float:
    started = time.perf_counter()
    result = run_command("validate", MODEL, "--samples", SAMPLES, *options)
    if result.returncode:
        raise SystemExit(result.stdout + result.stderr)
    return time.perf_counter() - started


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as resources:
        elf = build_firmware("posix", Path(folder, "firmware"), "--model", MODEL)
        cluster, targets = resources.enter_context(running_cluster(Path(folder))), []
        for name in ("first", "second"):
            board = resources.enter_context(running_board("posix", elf))
            line = resources.enter_context(LinkProxy(board.url, baud=BAUD, latency_s=LATENCY_S))
            resources.enter_context(cluster.worker(line.url, name))
            targets += ["-t", line.url]
        one = seconds(*targets[:2])
        for name, options in (("", []), (" on Dask", ["--scheduler", cluster.address])):
            two = seconds(*targets, *options)
            detail = f"{two:.1f} and {one:.1f} s for {SAMPLES} samples"
            yield Row(f"validate, two boards{name} / one", two / one, 0.6, detail)


if __name__ == "__main__":
    show(measure())
