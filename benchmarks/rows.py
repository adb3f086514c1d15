"""What the benchmarks share: where the public models are, and how a result is shown."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
MODELS = Path(os.environ.get("NODESTEP_TEST_DATA", ROOT.parent / "shared")) / "models"
CONVERTED_MODELS = ROOT / "build" / "benchmark_models"

sys.path.append(str(ROOT / "tests"))  # For the tests' boards, servers and graphs.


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
