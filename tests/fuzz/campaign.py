"""Fuzzes one target at length: python tests/fuzz/campaign.py TARGET [SECONDS]

TARGET is image, commands, frames, importers, inputs, embedded, data-sets or recordings. Corpora and
findings stay in build/fuzz.
"""

import os
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from fuzz import file_targets, native_targets, python_targets
from support.servers import ROOT

target, seconds = sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 600
folder = ROOT / "build" / "fuzz"
if target in native_targets.TARGETS:
    if not folder.exists():
        folder.mkdir(parents=True)
        native_targets.build(folder)
    result = native_targets.run(folder, target, f"-max_total_time={seconds}", "-seed=0")
    (folder / f"{target}.log").write_text(result.stderr)  # It has the seed.
    print(result.stderr[-6000 if result.returncode else -300 :])
    sys.exit(result.returncode)

shared = Path(os.environ.get("NODESTEP_TEST_DATA", ROOT.parent / "shared"))
folder = folder.with_name("fuzz-seeds")
folder.mkdir(parents=True, exist_ok=True)
seeds, consume = {
    "importers": lambda: (python_targets.model_seeds(shared), python_targets.import_model),
    "inputs": lambda: (python_targets.input_seeds(), python_targets.read_input),
    "embedded": lambda: (python_targets.embedded_seeds(folder), python_targets.unwrap_model),
    "data-sets": lambda: ((readers := file_targets.DataSets(folder)).seeds, readers),
    "recordings": lambda: ((readers := file_targets.Recordings(folder)).seeds, readers),
}[target]()
end = time.monotonic() + seconds
count = python_targets.fuzz(seeds, consume, time.time_ns(), lambda _: time.monotonic() < end)
print(f"{count:,} inputs, no finding")
