"""What `validate` adds to the inferences of visual wake words. Run: python benchmarks/validation.py

Times are the CPU times of the command, its server and the worker together.
"""

import re
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from data_sets import MEASURED
from rows import MODELS, Row, show

import nodestep

MODEL = MODELS / "vww_96_int8.tflite"
FEW, MANY = 1_000, 10_000
DISTINCT = 50

_INFERENCES = """
import sys, numpy, nodestep
with nodestep.open(sys.argv[1]) as session:
    session.set_input(0, numpy.load(sys.argv[2], mmap_mode="r")[:1])
    session.benchmark(number=int(sys.argv[3]), repeat=1)
"""


def run(program: str, *arguments: object) -> tuple[float, str]:
    """Its CPU time with that of its children, and what it printed."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-c", program, *map(str, arguments)]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, printed


def measure() -> Iterator[Row]:
    images = np.random.default_rng(0).integers(-128, 128, (DISTINCT, 96, 96, 3), np.int8)
    with nodestep.open(MODEL) as session:
        outputs = np.concatenate([session.run(image[None])[0] for image in images])
    seconds, megabytes = {}, {}
    with tempfile.TemporaryDirectory() as folder:
        inputs, expected = Path(folder, "inputs.npy"), Path(folder, "expected.npy")
        for count in (FEW, MANY):
            for path, values in ((inputs, images), (expected, outputs)):
                np.save(path, np.concatenate([values] * (count // DISTINCT)))
            arguments = "validate", MODEL, "-i", inputs, "--expected", expected
            seconds[count], printed = run(MEASURED, *arguments)
            megabytes[count] = int(re.findall(r"VmHWM:\s*(\d+)", printed)[0]) / 1024
        start_up, whole = (run(_INFERENCES, MODEL, inputs, count)[0] for count in (1, MANY))
    alone = whole - start_up
    detail = f"{seconds[MANY]:.1f} s with start-up, and {alone:.1f} s"
    yield Row(f"validate, {MANY:,} samples / their inferences", seconds[MANY] / alone, 1.3, detail)
    further = (seconds[MANY] - seconds[FEW]) / (MANY - FEW)
    detail = f"{further * 1e3:.2f} and {alone / MANY * 1e3:.2f} ms"
    yield Row("validate, a further sample / its inference", further * MANY / alone, 1.3, detail)
    detail = f"{megabytes[MANY]:.1f} and {megabytes[FEW]:.1f} MB in the client"
    yield Row(f"memory, {MANY:,} samples / {FEW:,}", megabytes[MANY] / megabytes[FEW], 1.1, detail)


if __name__ == "__main__":
    show(measure())
