"""What `validate` adds to the inferences of visual wake words. Run: python benchmarks/validation.py

Each time is the least of several runs.
"""

import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from data_sets import MEASURED
from rows import MODELS, Row, peak_megabytes, show

import nodestep

MODEL = MODELS / "vww_96_int8.tflite"
FEW, MANY = 1_000, 10_000
DISTINCT = 50
RUNS = 3


def validate(inputs: Path, expected: Path) -> tuple[float, float, float]:
    """Seconds, the CPU seconds of the client, server and worker, and the client's megabytes."""
    command = [sys.executable, "-c", MEASURED, "validate", MODEL, "-i", inputs]
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    printed = subprocess.check_output([*command, "--expected", expected], text=True)
    seconds, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return seconds, cpu_seconds, peak_megabytes(printed)


def inferences(session: nodestep.Session) -> float:
    """The seconds that as many passes take in the runtime's own timing loop."""
    started = time.perf_counter()
    session.benchmark(number=MANY, repeat=1)
    return time.perf_counter() - started


def measure() -> Iterator[Row]:
    images = np.random.default_rng(0).integers(-128, 128, (DISTINCT, 96, 96, 3), np.int8)
    with nodestep.open(MODEL) as session, tempfile.TemporaryDirectory() as folder:
        outputs = np.concatenate([session.run(image[None])[0] for image in images])
        alone, least = min(inferences(session) for _ in range(RUNS)), []
        inputs, expected = Path(folder, "inputs.npy"), Path(folder, "expected.npy")
        for count in (FEW, MANY):
            for path, values in ((inputs, images), (expected, outputs)):
                np.save(path, np.concatenate([values] * (count // DISTINCT)))
            least.append(np.min([validate(inputs, expected) for _ in range(RUNS)], axis=0))
    (few_s, few_cpu_s, few_mb), (many_s, many_cpu_s, many_mb) = least
    detail = f"{many_s:.2f} s with start-up, and {alone:.2f} s"
    yield Row(f"validate, {MANY:,} samples / their inferences", many_s / alone, 1.3, detail)
    each, cpu = (many_s - few_s) / (MANY - FEW), (many_cpu_s - few_cpu_s) / (MANY - FEW)
    detail = f"{each * 1e6:.0f} and {alone / MANY * 1e6:.0f} us; {cpu * 1e6:.0f} us of CPU time"
    yield Row("validate, a further sample / its inference", each * MANY / alone, 1.3, detail)
    detail = f"{many_mb:.1f} and {few_mb:.1f} MB in the client"
    yield Row(f"memory, {MANY:,} samples / {FEW:,}", many_mb / few_mb, 1.1, detail)


if __name__ == "__main__":
    show(measure())
