"""Peak memory as a stream grows from 10,000 frames to 100,000. Run: python benchmarks/streams.py"""

import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from data_sets import client_megabytes
from rows import Row, peak_megabytes, show

from support.running_total import running_total
from support.servers import running_server

FEW, MANY = 10_000, 100_000
LIMIT = 1.1


def measure(commands: Sequence[str]) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        model, frames = Path(folder, "total.tflite"), Path(folder, "frames.npy")
        model.write_bytes(running_total())
        for command in commands:
            client, server = [], []
            with running_server() as running:
                for count in (FEW, MANY):
                    np.save(frames, np.random.default_rng(0).standard_normal((count, 4), "f"))
                    options = "--stream", "-t", running.url, "-i", frames
                    client.append(client_megabytes(command, model, *options))
                    server.append(peak_megabytes(running.process.pid))
            for who, (few, many) in (("client", client), ("server", server)):
                name = f"{command}, {who}: {MANY:,} frames / {FEW:,}"
                yield Row(name, many / few, LIMIT, f"{many:.1f} and {few:.1f} MB")


if __name__ == "__main__":
    show(measure(sys.argv[1:] or ["run", "validate", "compare"]))
