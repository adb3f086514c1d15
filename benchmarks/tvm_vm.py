"""A whole run in the engine tvm, against TVM's own timer. Run: python benchmarks/tvm_vm.py"""

import tempfile
from collections.abc import Iterator

import numpy as np
import tvm
from rows import Row, show

import nodestep
from support.relax_models import dense_executable
from support.servers import running_server

TURNS = 101


def whole_run(url: str, path: str, batch: int, number: int) -> Row:
    x = np.ones((batch, 4), np.float32)
    machine = tvm.relax.VirtualMachine(tvm.runtime.load_module(path), tvm.cpu())
    evaluator, given = machine.time_evaluator("main", tvm.cpu(), number), tvm.runtime.tensor(x)
    with nodestep.open(path, url, shapes={"x": x.shape}) as session:
        session.set_input(0, x)
        turns = [(session.benchmark(number, 1).median, evaluator(given).mean) for _ in range(TURNS)]
    ours, theirs = map(min, zip(*turns, strict=True))  # Noise only ever adds time.
    name = f"batch {batch}, --engine tvm / time_evaluator"
    return Row(name, ours / theirs, 1.1, f"{ours * 1e6:.3g} us")


def measure() -> Iterator[Row]:
    with running_server("--allow-native-code") as server, tempfile.TemporaryDirectory() as folder:
        dense_executable().export_library(path := f"{folder}/dense.so")
        yield whole_run(server.url, path, 1, 200)
        yield whole_run(server.url, path, 4096, 4)


if __name__ == "__main__":
    show(measure())
