"""How loading and tracing grow with the number of nodes. Run: python benchmarks/scaling.py"""

import time

import numpy as np
from rows import peak_megabytes

import nodestep
from support.graphs import chain
from support.servers import running_server


def measure(nodes: int) -> tuple[float, float, float]:
    """Seconds to load, seconds to trace, and what they add to the server's peak memory."""
    model = chain(nodes)
    with running_server() as server:
        nodestep.open(chain(1), server.url).close()
        baseline, started = peak_megabytes(server.process.pid), time.perf_counter()
        with nodestep.open(model, server.url) as session:
            loaded = time.perf_counter()
            assert sum(1 for _ in session.trace([np.zeros((1, 4), np.float32)])) == nodes
            traced = time.perf_counter()
        return loaded - started, traced - loaded, peak_megabytes(server.process.pid) - baseline


if __name__ == "__main__":
    small, large = (np.median([measure(n) for _ in range(3)], axis=0) for n in (1_000, 10_000))
    print(f"{'':18}{'1,000':>8}{'10,000':>8}{'ratio':>8}")
    for name, few, many in zip(
        ("load, s", "trace, s", "server memory, MB"), small, large, strict=True
    ):
        print(f"{name:18}{few:8.3f}{many:8.3f}{many / few:8.1f}")
