"""What the benchmarks share: the public models, peak memory, and how a result is shown."""

import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
MODELS = Path(os.environ.get("NODESTEP_TEST_DATA", ROOT.parent / "shared")) / "models"
CONVERTED_MODELS = ROOT / "build" / "benchmark_models"

sys.path.append(str(ROOT / "tests"))  # For the tests' boards, servers and graphs.


def peak_megabytes(process: int | str) -> float:
    """Of a process by its id, or from the text of its status file."""
    status = Path(f"/proc/{process}/status").read_text() if isinstance(process, int) else process
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024


class Row(NamedTuple):
    name: str
    ratio: float | None
    """None if it could not be measured. The detail then says why."""
    limit: float
    detail: str


def show(rows: Iterable[Row]) -> None:
    for name, ratio, limit, detail in rows:
        if ratio is None:
            print(f"{name:50}not measured: {detail}", flush=True)
            continue
        verdict = "at most" if ratio <= limit else "BEHIND "
        print(f"{name:50}{ratio:6.2f}  {verdict} {limit:<6g}{detail}", flush=True)
