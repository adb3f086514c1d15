"""The client's peak memory as a data set grows tenfold. Run: python benchmarks/data_sets.py"""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from rows import Row, peak_megabytes, show

from support.servers import running_server
from support.tflite_builder import ModelBuilder

SHAPE = (1, 48, 48, 3)
FEW, MANY = 60, 600
LIMIT = 1.03

# Linux starts a child's peak memory at its parent's, so the command measures its own.
MEASURED = """
import atexit, pathlib
from nodestep._cli import main
atexit.register(lambda: print(pathlib.Path("/proc/self/status").read_text()))
main()
"""


def write_model(path: Path) -> None:
    model = ModelBuilder()
    x, y = model.input("x", SHAPE, np.float32), model.tensor("y", SHAPE, np.float32)
    model.node("RELU", [x], [y])
    path.write_bytes(model.build([y]))


def write_data_sets(folder: Path, count: int) -> dict[str, Path]:
    values = np.random.default_rng(0).integers(0, 256, (count, *SHAPE[1:])).astype(np.float32)
    paths = {form: folder / f"{count}{form}" for form in (".npy", ".npz", ".csv", " folder")}
    np.save(paths[".npy"], values)
    np.savez(paths[".npz"], values)
    np.savetxt(paths[".csv"], values.reshape(count, -1), "%d", ",")
    paths[" folder"].mkdir()
    for index, sample in enumerate(values):
        np.save(paths[" folder"] / f"{index}.npy", sample)
    return paths


def client_megabytes(*arguments: object) -> float:
    command = [sys.executable, "-c", MEASURED, *map(str, arguments)]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    return peak_megabytes(printed)


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder, running_server() as server:
        write_model(model := Path(folder, "relu.tflite"))
        small, large = (write_data_sets(Path(folder), count) for count in (FEW, MANY))
        for command in ("validate", "compare"):
            for form in small:
                few, many = (
                    client_megabytes(command, model, "-t", server.url, "-i", paths[form])
                    for paths in (small, large)
                )
                name = f"{command}, {form.strip()}: {MANY:,} samples / {FEW}"
                yield Row(name, many / few, LIMIT, f"{many:.1f} and {few:.1f} MB")


if __name__ == "__main__":
    show(measure())
